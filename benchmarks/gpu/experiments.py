"""Two other ways to feed a GPU, written only to be measured. Their random numbers are not keyed, as ours are."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate, pad
from torchvision import datasets
from torchvision.io import ImageReadMode, decode_jpeg
from torchvision.transforms import RandomResizedCrop

from benchmarks.baselines import MEAN, STD
from benchmarks.gpu.loaders import Batches, Job, epochs, plain_loader

_PADDING = 4


def kept_on_the_device(job: Job) -> Batches:
    """All images lie on the device, padded. One gather picks, crops and mirrors a batch."""
    with np.load(job.path) as arrays:
        images, labels = (torch.from_numpy(arrays[name]).to(job.device) for name in ("images", "labels"))
    padded = pad(images, (0, 0, *[_PADDING] * 4))
    mean, std = _normalisation(job.device)
    steps = torch.arange(job.side, device=job.device)
    while True:
        order = torch.randperm(len(images), device=job.device)
        for rows in order[: len(order) - len(order) % job.batch_size].split(job.batch_size):
            top, left = torch.randint(2 * _PADDING + 1, (2, len(rows), 1), device=job.device)
            mirrored = torch.rand(len(rows), 1, device=job.device) < 0.5
            ys, xs = top + steps, left + torch.where(mirrored, job.side - 1 - steps, steps)
            crops = padded[rows[:, None, None], ys[:, :, None], xs[:, None, :]].permute(0, 3, 1, 2)
            yield (crops - mean).div_(std), labels[rows]


def decoded_on_the_device(job: Job) -> Batches:
    """Workers only read the files. torchvision decodes a batch, with nvJPEG on CUDA, and each crop is resized there."""
    files = datasets.ImageFolder(job.path, loader=_read)
    mean, std = _normalisation(job.device)
    for contents, lengths, labels in epochs(plain_loader(files, job, collate_fn=_end_to_end)):
        images = decode_jpeg(list(contents.split(lengths)), ImageReadMode.RGB, device=job.device)
        crops = torch.cat([_random_crop(image, job.side) for image in images])
        yield crops.sub_(mean).div_(std), labels.to(job.device, non_blocking=True)


def decoder_difference(job: Job) -> str:
    """A sentence on how far the device's decoder is from Pillow, whose pixels ours gives."""
    files = sorted(job.path.glob("*/*"))[:16]
    contents = [torch.from_numpy(_read(file)) for file in files]
    decoded = torch.stack(decode_jpeg(contents, ImageReadMode.RGB, device=job.device)).permute(0, 2, 3, 1)
    differences = np.abs(decoded.numpy(force=True).astype(int) - np.stack([Image.open(file) for file in files]))
    mean, most = differences.mean(), differences.max()
    return f"The device's pixels differ from Pillow's by {mean:.2f} levels on average, and by {most} at most."


def _normalisation(device: torch.device) -> Tensor:
    """(2, 3, 1, 1) the mean and the deviation, on a scale of 0..255."""
    return 255 * torch.tensor([MEAN, STD], device=device)[..., None, None]


def _read(file: str | Path) -> np.ndarray:
    return np.fromfile(file, np.uint8)


def _end_to_end(samples: list[tuple[np.ndarray, int]]) -> tuple[Tensor, list[int], Tensor]:
    """The files as one tensor, since each tensor that leaves a worker costs a file of shared memory."""
    contents, labels = zip(*samples, strict=True)
    return torch.from_numpy(np.concatenate(contents)), list(map(len, contents)), torch.tensor(labels)


def _random_crop(image: Tensor, side: int) -> Tensor:
    top, left, height, width = RandomResizedCrop.get_params(image, [0.08, 1.0], [3 / 4, 4 / 3])
    crop = image[None, :, top : top + height, left : left + width].float()
    resized = interpolate(crop, (side, side), mode="bilinear", antialias=True)
    return resized.flip(3) if torch.rand(()) < 0.5 else resized
