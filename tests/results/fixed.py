"""A model whose predictions can be read off its images, and data for it."""

from pathlib import Path

import lightning as L
import numpy as np
import torch
from PIL import Image

import lightning_data as ld

AS_THEY_ARE = ld.Recipe([], [])


class Reader(L.LightningModule):
    """Its logits are the first pixels of the image. `finish` turns them into what it predicts."""

    def __init__(self, width, finish="softmax"):
        super().__init__()
        self.width, self.finish = width, finish

    def validation_step(self, batch):
        pass

    def test_step(self, batch):
        pass

    def predict_step(self, batch):
        logits = batch[0].flatten(1)[:, : self.width] / 32 - 4
        if callable(self.finish):
            return self.finish(logits)
        return {"softmax": logits.softmax(1), "sigmoid": logits.sigmoid(), "values": logits}[self.finish]


def noise(count, side=4, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, side, side), np.uint8)


def logits_of(images, width):
    return torch.tensor(images.reshape(len(images), -1)[:, :width] / 32 - 4)


def write_images(folder, names):
    images = noise(len(names))
    for name, pixels in zip(names, images, strict=True):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(Path(folder, name))
    return images
