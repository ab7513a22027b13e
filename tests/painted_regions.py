"""Images whose colours tell the class of each pixel, so that a mask can be checked against its image alone."""

import io

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import max_pool2d

import lightning_data as ld

COLOURS = np.array([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0], [0, 255, 255]], np.uint8)
SIZES = (48, 60), (57, 41), (36, 70), (64, 64), (45, 53), (70, 38)


def regions(height, width, seed=0, cell=11):
    """(H, W) squares of random classes."""
    cells = np.random.default_rng(seed).integers(0, len(COLOURS), (height // cell + 1, width // cell + 1), np.uint8)
    return cells.repeat(cell, 0).repeat(cell, 1)[:height, :width].copy()


def encoded(array, file_format="PNG"):
    file = io.BytesIO()
    Image.fromarray(array).save(file, file_format, quality=98, subsampling=0)
    return file.getvalue()


class Painted(ld.Source):
    """Files of these sizes, in memory. `images` and `masks` may be changed before a DataModule reads them."""

    classes = "red", "green", "blue", "yellow", "cyan"

    def __init__(self, sizes=SIZES, file_format="PNG", cell=11, labelled=None):
        self.labels = [regions(*size, seed, cell) for seed, size in enumerate(sizes)]
        self.images = [encoded(COLOURS[labels], file_format) for labels in self.labels]
        self.masks = [encoded(labels) for labels in self.labels]
        self.columns = {"path": [f"images/{row}.png" for row in range(len(sizes))]}
        self.mask_annotations = ld.Masks(self.read_masks, len(sizes), labelled=labelled, describe=self.mask_name)

    def __len__(self):
        return len(self.images)

    def read(self, rows):
        return [self.images[row] for row in rows]

    def read_masks(self, rows):
        return [self.masks[row] for row in rows]

    def mask_name(self, row):
        return f"masks/{row}.png"


def painted(train=(), evaluation=None, source=None, **options):
    """A DataModule with one source for training and validation. By default both have the same ops."""
    train = list(train) if isinstance(train, tuple) else train
    options.setdefault("recipe", ld.Recipe(train, train if evaluation is None else evaluation))
    source = source or Painted()
    return ld.DataModule(source, source, **{"batch_size": len(source), "num_workers": 0} | options)


def assert_on_their_regions(images, masks, ignore_index=255, least_checked=0.15):
    """Wherever a pixel of uint8 `images` has a pure colour all around it, `masks` have its class. Black is ignored."""
    palette = torch.from_numpy(np.vstack([COLOURS, [0, 0, 0]])).float()
    distances, nearest = (images.float()[:, None] - palette[:, :, None, None]).abs().amax(2).min(1)
    shown = torch.where(distances < 25, nearest, -1).float()
    is_clear = (max_pool2d(shown, 3, 1, 1) == -max_pool2d(-shown, 3, 1, 1)) & (shown >= 0)
    expected = torch.where(nearest == len(COLOURS), ignore_index, nearest)
    assert masks.dtype == torch.int64
    assert is_clear.float().mean() >= least_checked
    assert torch.equal(masks[is_clear], expected[is_clear])
    assert set(masks.unique().tolist()) <= {*range(len(COLOURS)), ignore_index}
