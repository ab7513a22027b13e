import numpy as np

from lightning_data.columns import Strings
from lightning_data.files.trees import open_tree
from lightning_data.formats.masks.source import MaskFiles


def test_a_batch_that_was_read_ahead_is_served_in_parts_without_reading_again(tmp_path):
    for name in "abcde":
        (tmp_path / name).write_text(name)
    files = MaskFiles(open_tree(tmp_path), Strings.of("abcde"))
    files.prefetch(np.array([3, 0, 1]))
    files.prefetch(np.array([4]))
    assert files.read(np.array([3])) == [b"d"]
    for name in "ab":
        (tmp_path / name).unlink()
    assert files.read(np.array([0, 1])) == [b"a", b"b"]
    assert (files.read(np.array([2])), files.read(np.array([4]))) == ([b"c"], [b"e"])
