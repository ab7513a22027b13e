"""How many changed copies ``audit(similar=True)`` ranks first, and what the search costs."""

import time
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import lightning_data as ld
from benchmarks.inputs import SAMPLES

PLANTED = 100

Recolour = Callable[[Image.Image, np.random.Generator], Image.Image]
Change = tuple[float, str | None, Recolour]
"""The share of a side that a crop keeps, NumPy's mode of padding it back (else it is resized), and a new colour."""


def jitter(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Brightness, contrast and saturation by up to 40%, and hue by up to a tenth of a turn."""
    for enhancer in ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color:
        image = enhancer(image).enhance(rng.uniform(0.6, 1.4))
    hue, saturation, value = image.convert("HSV").split()
    turn = int(rng.integers(-25, 26))
    return Image.merge("HSV", (hue.point(lambda level: (level + turn) % 256), saturation, value)).convert("RGB")


def gains(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Each channel by up to 30%."""
    return Image.fromarray((np.asarray(image) * rng.uniform(0.7, 1.3, 3)).clip(0, 255).astype(np.uint8))


def gamma(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """An exponent between 0.5 and 2."""
    return Image.fromarray((255 * (np.asarray(image) / 255) ** 2 ** rng.uniform(-1, 1)).astype(np.uint8))


def grey(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """No colour at all."""
    return image.convert("L").convert("RGB")


CHANGES: dict[str, Change] = {
    "15% of each side cut, colours jittered": (0.85, None, jitter),
    "15% of the area cut, channel gains": (0.85**0.5, None, gains),
    "30% of each side cut, gamma": (0.7, None, gamma),
    "15% of each side cut and padded with black, grey": (0.85, "constant", grey),
    "15% of each side cut and padded by reflection, colours jittered": (0.85, "reflect", jitter),
}


def changed(pixels: np.ndarray, change: Change, rng: np.random.Generator) -> np.ndarray:
    """A copy of (H, W, 3) pixels at their own size: cropped at a random place, mirrored and recoloured."""
    kept, padding, recolour = change
    size = np.array(pixels.shape[:2])
    cut = size - np.round(size * kept).astype(int)
    start, before = rng.integers(cut + 1), rng.integers(cut + 1)
    stop = start + size - cut
    crop = pixels[start[0] : stop[0], start[1] : stop[1]]
    if padding is not None:
        crop = np.pad(crop, [*zip(before, cut - before, strict=True), (0, 0)], padding)
    image = Image.fromarray(crop).resize(pixels.shape[1::-1], Image.Resampling.BILINEAR)
    return np.asarray(recolour(ImageOps.mirror(image), rng))


def found(train: np.ndarray, test: np.ndarray, change: Change, seed: int, *, changed_in: str = "test") -> int:
    """Plant 100 training images among the test images, and count those that are among the first 100 suspects."""
    rng = np.random.default_rng(seed)
    rows = rng.choice(len(train), PLANTED, replace=False)
    planted = np.stack([changed(train[row], change, rng) for row in rows])
    if changed_in == "train":
        train = train.copy()
        train[rows], planted = planted, train[rows]
    data = ld.ArrayDataModule(train=train, test=np.concatenate([planted, test]), returns=("image",), val_split=0)
    suspects = {tuple(item.row for item in pair.items) for pair in data.audit(similar=True).similar[:PLANTED]}
    return len(suspects & set(enumerate(rows.tolist())))


def measure() -> list[tuple[str, str]]:
    with np.load(SAMPLES / "cifar" / "cifar100.npz") as sample:
        train, test = sample["images"][sample["is_train"]], sample["images"][~sample["is_train"]]
    figures, seconds = [], []
    for seed, (name, change) in enumerate(CHANGES.items()):
        start = time.process_time()
        count = found(train, test, change, seed)
        seconds.append(time.process_time() - start)
        figures.append((f"Mirrored, {name}", f"{count} of {PLANTED} among the first {PLANTED} suspects"))

    start = time.process_time()
    ld.ArrayDataModule(
        train=train, test=np.concatenate([test, test[:PLANTED, ::-1]]), returns=("image",), val_split=0
    ).audit()
    plain = time.process_time() - start
    cost = f"{min(seconds):.1f} CPU-seconds, {min(seconds) / plain:.1f} times as long as without `similar`"
    return [*figures, (f"The audit of {len(train):,} x {len(test) + PLANTED} images", cost)]


if __name__ == "__main__":
    for what, figure in measure():
        print(f"{what}: {figure}")
