import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from torchvision.datasets import imagenet as peer

from lightning_data import DataError, ImageNetDataModule
from tests.copies import NAMED, labels_by_path, packed, put
from tests.layouts import imagenet
from tests.layouts.imagenet import VAL_LABELS, WNIDS


@pytest.fixture
def root(tmp_path):
    imagenet.write(tmp_path / "imagenet", None)
    return tmp_path / "imagenet"


def write_devkit(root):
    """The devkit numbers the classes in an order of its own, and lists their ancestors after them."""
    (root / "LOC_val_solution.csv").unlink()
    data = put(root, "ILSVRC2012_devkit_t12/data/") / "ILSVRC2012_devkit_t12" / "data"
    synsets = [(1, WNIDS[1], "a", "", 0), (2, WNIDS[2], "b", "", 0), (3, WNIDS[0], "c", "", 0), (4, "n0", "d", "", 3)]
    fields = [(name, object) for name in ("ILSVRC2012_ID", "WNID", "words", "gloss", "num_children")]
    savemat(data / "meta.mat", {"synsets": np.array(synsets, fields)[:, None]})
    (data / "ILSVRC2012_validation_ground_truth.txt").write_text("".join(f"{[3, 1, 2][n]}\n" for n in VAL_LABELS))
    shutil.make_archive(str(data.parent), "gztar", root, data.parent.name)


def test_without_data_it_describes_the_whole_and_says_where_to_get_it(tmp_path):
    data = ImageNetDataModule(tmp_path)
    assert (data.num_classes, data.classes[1], data.dims) == (1000, "goldfish", (3, 224, 224))
    assert ImageNetDataModule(tmp_path / "nowhere", channels=1).dims == (1, 224, 224)
    with pytest.raises(DataError, match="does not hold ImageNet"):
        data.setup()


def test_kaggles_download_is_read_as_it_is_even_zipped(root):
    put(root, "ILSVRC/Data/CLS-LOC/test/ILSVRC2012_test_00000001.JPEG", "ILSVRC/Annotations/1.xml")
    for split in "train", "val":
        (root / split).rename(root / "ILSVRC/Data/CLS-LOC" / split)
    for place in root, packed(root, "zip", wrapped=False):
        data = ImageNetDataModule(place)
        assert (data.classes, data.targets("val").tolist(), len(data.indices("predict"))) == (WNIDS, VAL_LABELS, 1)


def test_the_devkit_labels_val_as_torchvision_reads_it(root, monkeypatch):
    write_devkit(root)
    monkeypatch.setattr(peer, "_verify_archive", lambda *_: None)
    peer.parse_devkit_archive(root)
    expected = peer.load_meta_file(root)[1]
    assert list(labels_by_path(ImageNetDataModule(root, **NAMED), "val").values()) == expected
    shutil.rmtree(root / "ILSVRC2012_devkit_t12")
    assert list(labels_by_path(ImageNetDataModule(root, **NAMED), "val").values()) == expected


def test_a_subset_on_disk_or_in_classes_takes_its_own_validation_images(root):
    named = ImageNetDataModule(root, classes=[WNIDS[2], WNIDS[0]])
    assert named.targets("val").tolist() == [0, 1, 0, 1] * 3
    assert "images of other classes: 24" in str(named.info())
    shutil.rmtree(root / "train" / WNIDS[1])
    assert ImageNetDataModule(root).targets("val").tolist() == [1, 0, 1, 0] * 3


def test_val_alone_can_be_evaluated(root):
    shutil.rmtree(root / "train")
    assert ImageNetDataModule(root).targets("val").tolist() == VAL_LABELS


def test_the_list_of_all_classes_gives_a_subset_the_classifiers_labels(samples):
    wnids = (samples / "imagenet" / "classes.txt").read_text().split()
    data = ImageNetDataModule(samples / "imagenet", classes=samples / "imagenet" / "classes.txt", val_split=0)
    assert data.targets().tolist() == sorted(wnids.index(path.name) for path in (samples / "imagenet").glob("n*"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "val has no class folders. Put LOC_val_solution.csv"),
        ("<html>\nSign in\n", "LOC_val_solution.csv is damaged"),
        ("ImageId,PredictionString\nILSVRC2012_val_00000001,n01440764\n", "no class for 17 validation images"),
    ],
)
def test_a_flat_val_without_all_its_labels_is_refused(root, content, message):
    (root / "LOC_val_solution.csv").unlink()
    if content:
        (root / "LOC_val_solution.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        ImageNetDataModule(root).setup()


@pytest.mark.parametrize(("options", "size"), [({}, (10, 20)), ({"apply_exif": True}, (20, 10))])
def test_exif_orientation_is_ignored_unless_asked_for(tmp_path, options, size):
    exif = Image.Exif()
    exif[274] = 6
    Image.new("RGB", (20, 10)).save(put(tmp_path, "train/n01440764/") / "train/n01440764/1.JPEG", exif=exif)
    data = ImageNetDataModule(tmp_path, recipe="plain", val_split=0, batch_size=1, **options)
    assert data.batch()[0].shape[2:] == size
