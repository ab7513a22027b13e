"""Small folders, their archives, and the comparison of what loaders make of them."""

import io
import shutil

import torch
from PIL import Image

from lightning_data import transforms as T
from lightning_data.recipes import Recipe

NAMED = {"returns": ("path", "label"), "num_workers": 0, "recipe": Recipe([T.Resize((4, 4))], [T.Resize((4, 4))])}


def put(root, *paths):
    """A tiny image at each path; or a folder, if it ends in a slash."""
    content = io.BytesIO()
    Image.new("RGB", (8, 6), "teal").save(content, "PNG")
    for path in paths:
        (root / path if path.endswith("/") else (root / path).parent).mkdir(parents=True, exist_ok=True)
        if not path.endswith("/"):
            (root / path).write_bytes(content.getvalue())
    return root


def labels_by_path(data, split="train"):
    """In the order served. `data` must return paths and labels."""
    rows = (row for paths, labels in data.loader(split, mode="eval") for row in zip(paths, labels, strict=True))
    return {path: data.classes[label] if label >= 0 else None for path, label in rows}


def packed(folder, kind, wrapped=True):
    root, base = (folder.parent, folder.name) if wrapped else (folder, ".")
    return shutil.make_archive(str(folder.parent / ("wrapped" if wrapped else "bare")), kind, root, base)


def assert_same_batches(data, expected, splits=("train", "val")):
    for split in splits:
        batches, wanted = list(data.loader(split)), list(expected.loader(split))
        assert len(batches) == len(wanted) > 0
        assert_same(batches, wanted)


def assert_same(batches, wanted):
    (leaves, shape), (others, other_shape) = map(torch.utils._pytree.tree_flatten, (batches, wanted))
    assert shape == other_shape
    for leaf, other in zip(leaves, others, strict=True):
        assert torch.equal(leaf, other) if isinstance(leaf, torch.Tensor) else leaf == other
