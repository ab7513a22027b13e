"""Grey images whose value is their label, and a model that reads it off."""

import lightning as L
import numpy as np
import torch

import lightning_data as ld
from tests.results.fixed import AS_THEY_ARE


def blocks(size, count, seed):
    """(H, W) labels below `count`, in blocks of 4 x 4."""
    labels = np.random.default_rng(seed).integers(0, count, (size[0] // 4, size[1] // 4), np.uint8)
    return labels.repeat(4, 0).repeat(4, 1)


class Pairs(ld.Source):
    def __init__(self, images, masks, paths=None):
        self.images, self.masks = images, masks
        self.mask_annotations = ld.Masks(self.read_masks, len(masks))
        if paths is not None:
            self.columns = {"path": paths}

    def __len__(self):
        return len(self.images)

    def read(self, rows):
        return [self.images[row] for row in rows]

    def read_masks(self, rows):
        return [self.masks[row] for row in rows]


def flawed(count, classes=4):
    """Images of several sizes, and masks that differ from them more and more. The last class is in neither."""
    images = [blocks((8 + 4 * (row % 3), 16 + 8 * (row % 2)), classes - 1, row) for row in range(count)]
    masks = [image.copy() for image in images]
    for row, mask in enumerate(masks):
        mask[: len(mask) * row // count] += 1
        mask %= classes - 1
        mask[:, 0] = 255
    return images, masks


def served(images, masks, classes=4, paths=None, **options):
    names = [f"kind {label}" for label in range(classes)]
    options = {"recipe": AS_THEY_ARE, "batch_size": 2, "num_workers": 0, "channels": 1} | options
    return ld.DataModule(val=Pairs(images, masks, paths), classes=names, **options)


class Levels(torch.nn.Module):
    """Its logits choose the class whose label is a pixel's value, plus `offset`."""

    def __init__(self, count, offset=0):
        super().__init__()
        self.count, self.offset = count, offset

    def forward(self, images):
        values = images[:, :1].float() if images.dtype == torch.uint8 else (images[:, :1] * 255).round()
        return (values + self.offset == torch.arange(self.count)[:, None, None]).float()


class Painter(L.LightningModule):
    def __init__(self, count=4, finish=lambda logits: logits, offset=0):
        super().__init__()
        self.levels, self.finish = Levels(count, offset), finish

    def validation_step(self, batch):
        pass

    def predict_step(self, batch):
        return self.finish(self.levels(batch[0]))
