import pytest

import lightning_data as ld
from tests.layouts import messy


@pytest.fixture(scope="session")
def messy_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("messy")
    messy.write(folder)
    return folder


@pytest.fixture(scope="session")
def report(messy_folder):
    return ld.ImageFolderDataModule(messy_folder).audit()


class Rows(ld.Source):
    def __init__(self, images, classes=None, **columns):
        self.images, self.classes, self.columns = images, classes, columns

    def __len__(self):
        return len(self.images)

    def read(self, rows):
        return [self.images[row] for row in rows]


@pytest.fixture
def rows():
    """A user's source over a list of images."""
    return Rows
