import datasets
import pytest

import lightning_data as ld


@pytest.mark.parametrize("folder", ["/home/me/photos/", "C:\\Users\\me\\photos\\", "\\\\server\\photos\\"])
def test_paths_lose_their_common_folder_on_any_system(folder):
    paths = [folder + folder[-1].join(parts) for parts in [("cat", "1.png"), ("dog", "1.png")]]
    dataset = datasets.Dataset.from_dict({"image": paths, "label": [0, 1]})
    data = ld.HuggingFaceDataModule({"test": dataset}, image_column="image", returns=("path",), num_workers=0)
    assert list(data.loader("test").dataset.batcher.source.columns["path"]) == ["cat/1.png", "dog/1.png"]
