"""What the tests of colour ops, erasing and mixing share."""

import numpy as np
import torch
from PIL import Image

from lightning_data.sampling.keyed import Draws, keyed
from lightning_data.transforms.images import Images
from lightning_data.transforms.sequence import expanded, run, staged


def draws(count, seed=0):
    return Draws.of(keyed(np.arange(count), "test", seed))


def applied(ops, pixels, given=None, **rest):
    """The `Images` that some ops make of a copy of (N, C, H, W) pixels."""
    stages = staged(expanded(ops if isinstance(ops, list) else [ops]))
    return run(stages, Images(pixels.clone(), **rest), draws(len(pixels)) if given is None else given)


def pictures(count, channels=3, height=36, width=44, seed=0):
    """Bytes with a smooth part, a noisy part and a narrowed range, so that every edit has something to do."""
    rng = np.random.default_rng(seed)
    ramps = (
        np.linspace(0, 1, height)[:, None] * np.linspace(0.2, 1, width) * rng.uniform(40, 150, (count, channels, 1, 1))
    )
    noise = rng.uniform(0, 70, (count, channels, height, width)) + rng.uniform(0, 35, (count, channels, 1, 1))
    return torch.from_numpy((ramps + noise).astype(np.uint8))


def on_pillow(function, image):
    """What a function of PIL images makes of (C, H, W) bytes."""
    result = function(Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy()))
    return torch.from_numpy(np.atleast_3d(np.array(result))).permute(2, 0, 1)


def gap(ours, theirs):
    return (ours.double() - theirs.double()).abs()


def alike(ours, theirs):
    """Whether two samples pass for the same distribution. Seeds are fixed, so the outcome is too."""
    from scipy.stats import ks_2samp

    return ks_2samp(np.ravel(ours), np.ravel(theirs), method="asymp").pvalue > 1e-3


def uniform(values, low, high):
    return alike(values, np.linspace(low, high, 20_000))
