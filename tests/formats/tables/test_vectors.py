import pytest
from PIL import Image

import lightning_data as ld


@pytest.mark.parametrize(
    ("cells", "task", "expected"),
    [
        (["[1, 0, 1]", "[0,0,1]"], None, [[1, 0, 1], [0, 0, 1]]),
        (["[0.5, 2]", "[3, -1]"], "regression", [[0.5, 2], [3, -1]]),
    ],
)
def test_a_vector_in_a_cell_is_flags_or_values_and_not_tags(tmp_path, cells, task, expected):
    for name in "ab":
        Image.new("RGB", (8, 8)).save(tmp_path / f"{name}.png")
    (tmp_path / "t.csv").write_text(f'id,y\na,"{cells[0]}"\nb,"{cells[1]}"\n')
    data = ld.ImageFolderDataModule(tmp_path, labels_file="t.csv", label_column="y", task=task, val_split=0)
    assert data.targets().tolist() == expected
