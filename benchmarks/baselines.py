"""What users write today, with torchvision, timm, albumentations and webdataset. Each function gives a loader."""

import os
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageFilter
from torch.utils.data import DataLoader, Dataset
from torchvision import datasets, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import v2

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_DETR_SIDES = list(range(480, 801, 32))


class Arrays(Dataset[Any]):
    """As torchvision's CIFAR10 serves its rows."""

    def __init__(self, file: Path, transform: Callable[..., Any]) -> None:
        with np.load(file) as arrays:
            self.images, self.labels = arrays["images"], arrays["labels"].tolist()
        self.transform = transform

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, row: int) -> Any:
        return self.transform(Image.fromarray(self.images[row])), self.labels[row]


def small(file: Path) -> Iterable[Any]:
    ops = [v1.RandomCrop(32, padding=4), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    return DataLoader(Arrays(file, v1.Compose(ops)), 256, shuffle=True, drop_last=True)


def folder(root: Path) -> Iterable[Any]:
    ops = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    images = datasets.ImageFolder(root, v1.Compose(ops))
    return DataLoader(images, 64, shuffle=True)


def folder_v2(root: Path) -> Iterable[Any]:
    ops = [v2.ToImage(), v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()]
    ops += [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    return DataLoader(datasets.ImageFolder(root, v2.Compose(ops)), 64, shuffle=True)


def with_webdataset(shards: list[str]) -> Iterable[Any]:
    import webdataset

    ops = [v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    samples = webdataset.WebDataset(shards, shardshuffle=len(shards)).shuffle(1000).decode("pil").to_tuple("jpg", "cls")
    return DataLoader(samples.map_tuple(v1.Compose(ops), int), 64)


def vit(root: Path) -> Iterable[Any]:
    ops = [v1.RandomResizedCrop(224, (0.05, 1), interpolation=v1.InterpolationMode.BICUBIC)]
    ops += [v1.AutoAugment(fill=[128] * 3), v1.ToTensor(), v1.Normalize(MEAN, STD)]
    ops += [v1.RandomErasing(0.25, (0.02, 1 / 3), value="random")]
    return DataLoader(datasets.ImageFolder(root, v1.Compose(ops)), 64, shuffle=True)


def multicrop(root: Path) -> Iterable[Any]:
    """DINO's ten views, with Pillow's blur."""

    def blur(image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    def view(size: int, scale: tuple[float, float], blurred: float, solarized: float = 0) -> Callable[..., Any]:
        ops = [v1.RandomResizedCrop(size, scale, interpolation=v1.InterpolationMode.BICUBIC), v1.RandomHorizontalFlip()]
        ops += [v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8), v1.RandomGrayscale(0.2)]
        ops += [v1.RandomApply([blur], blurred), *([v1.RandomSolarize(128, solarized)] if solarized else [])]
        return v1.Compose([*ops, v1.ToTensor(), v1.Normalize(MEAN, STD)])

    views = [view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, 0.2), *[view(96, (0.05, 0.4), 0.5)] * 8]
    return DataLoader(datasets.ImageFolder(root, lambda image: [own(image) for own in views]), 16, shuffle=True)


def with_timm(root: Path, as_vit: bool = False) -> Iterable[Any]:
    """timm's loader, which collates bytes and normalises whole batches."""
    from timm.data import create_dataset, create_loader

    options: dict[str, Any] = {"interpolation": "bilinear", "color_jitter": None}
    if as_vit:
        options = {"interpolation": "bicubic", "scale": (0.05, 1), "hflip": 0, "auto_augment": "original"}
        options |= {"re_prob": 0.25, "re_mode": "pixel"}
    images, cpu = create_dataset("", str(root)), torch.device("cpu")
    return create_loader(
        images, (3, 224, 224), 64, is_training=True, num_workers=0, persistent_workers=False, device=cpu, **options
    )


class _RandomSizeCrop(torch.nn.Module):
    def forward(self, image: Any, target: Any) -> Any:
        size = [int(torch.randint(min(side, 384), min(side, 600) + 1, ())) for side in v2.functional.get_size(image)]
        return v2.RandomCrop(size)(image, target)


def detr(root: Path, on_tensors: bool = False) -> Iterable[Any]:
    """DETR's pipeline on PIL images, or on uint8 tensors, padded as transformers' model takes it."""
    resize = v2.RandomShortestSize(_DETR_SIDES, 1333)
    crop = v2.Compose([v2.RandomShortestSize([400, 500, 600]), _RandomSizeCrop(), resize])
    ops = [v2.ToImage()] if on_tensors else []
    ops += [v2.RandomHorizontalFlip(), v2.RandomChoice([resize, crop]), v2.SanitizeBoundingBoxes()]
    ops += [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    ops += [v2.ConvertBoundingBoxFormat("CXCYWH")]
    file = root / "annotations" / "instances_train2017.json"
    images = datasets.CocoDetection(root / "train2017", str(file), transforms=v2.Compose(ops))
    images.ids = [number for number in images.ids if images.coco.getAnnIds(number)]  # the wrapper needs boxes
    return DataLoader(datasets.wrap_dataset_for_transforms_v2(images), 2, True, collate_fn=_padded, drop_last=True)


def instances(root: Path) -> Iterable[Any]:
    """Large-scale jitter with masks on uint8 tensors, as lists for torchvision's Mask R-CNN."""
    ops = [v2.ToImage(), v2.ScaleJitter((1024, 1024)), _FixedSizeCrop(), v2.RandomHorizontalFlip()]
    ops += [v2.SanitizeBoundingBoxes(), v2.ToDtype(torch.float32, scale=True)]
    file = root / "annotations" / "instances_train2017.json"
    images = datasets.CocoDetection(root / "train2017", str(file), transforms=v2.Compose(ops))
    images.ids = [number for number in images.ids if images.coco.getAnnIds(number)]
    wrapped = datasets.wrap_dataset_for_transforms_v2(images, target_keys=("boxes", "labels", "masks"))
    return DataLoader(wrapped, 2, True, collate_fn=lambda samples: tuple(zip(*samples, strict=True)), drop_last=True)


class _FixedSizeCrop(torch.nn.Module):
    """Crop to at most 1024 pixels, and pad below and to the right."""

    def forward(self, image: Any, target: Any) -> Any:
        height, width = (min(side, 1024) for side in v2.functional.get_size(image))
        image, target = v2.RandomCrop((height, width))(image, target)
        return v2.Pad([0, 0, 1024 - width, 1024 - height])(image, target)


class _MaskFolder(Dataset[Any]):
    """Calls ``load(image_file, mask_file)`` for each pair."""

    def __init__(self, root: Path, load: Callable[[Path, Path], Any]) -> None:
        self.pairs = [(file, root / "masks" / f"{file.stem}.png") for file in sorted(root.glob("images/*"))]
        self.load = load

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, row: int) -> Any:
        return self.load(*self.pairs[row])


class _PadIfSmaller(torch.nn.Module):
    """Pad below and to the right, to 480 pixels."""

    def forward(self, image: Any, mask: Any) -> Any:
        below, right = (max(0, 480 - side) for side in v2.functional.get_size(image))
        return v2.Pad([0, 0, right, below], {tv_tensors.Mask: 255, "others": 0})(image, mask)


def segment(root: Path) -> Iterable[Any]:
    """torchvision's reference for segmentation, with v2 transforms on Pillow images."""
    ops = [v2.RandomResize(260, 1041), v2.RandomHorizontalFlip(), _PadIfSmaller(), v2.RandomCrop(480), v2.ToImage()]
    ops += [v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int64}, scale=True)]
    pipeline = v2.Compose([*ops, v2.Normalize(MEAN, STD), v2.ToPureTensor()])

    def load(image: Path, mask: Path) -> Any:
        pixels, labels = pipeline(Image.open(image).convert("RGB"), tv_tensors.Mask(Image.open(mask)))
        return pixels, labels[0]

    return DataLoader(_MaskFolder(root, load), 8, shuffle=True)


def segment_with_albumentations(root: Path) -> Iterable[Any]:
    """The same steps in OpenCV, whose resize is not antialiased."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)
    ops = [A.SmallestMaxSize(list(range(260, 1041))), A.HorizontalFlip()]
    ops += [A.PadIfNeeded(480, 480, position="top_left", fill_mask=255), A.RandomCrop(480, 480)]
    pipeline = A.Compose([*ops, A.Normalize(MEAN, STD), A.ToTensorV2()])

    def load(image: Path, mask: Path) -> Any:
        result = pipeline(image=cv2.imread(str(image), cv2.IMREAD_COLOR_RGB), mask=np.array(Image.open(mask)))
        return result["image"], result["mask"].long()

    return DataLoader(_MaskFolder(root, load), 8, shuffle=True)


def _padded(samples: list[Any]) -> Any:
    height, width = (max(image.shape[axis] for image, _ in samples) for axis in (1, 2))
    pixels = torch.zeros(len(samples), 3, height, width)
    mask = torch.zeros(len(samples), height, width, dtype=torch.int64)
    for place, (image, _) in enumerate(samples):
        pixels[place, :, : image.shape[1], : image.shape[2]] = image
        mask[place, : image.shape[1], : image.shape[2]] = 1
    return pixels, mask, [target for _, target in samples]
