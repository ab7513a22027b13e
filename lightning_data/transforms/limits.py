"""The largest sizes and counts that ops take. Beyond them, a slip of the finger would exhaust memory or time."""

SIDE = 2**16
PIXELS_OF_IMAGE = 2**28  # 16,384 x 16,384
VALUES_OF_BATCH = 2**33
BLUR_KERNEL = 2001
MAGNIFICATION = 100
REPEATS = 100  # erased rectangles, edits of RandAugment, and views
MAGNITUDE_BINS = 10**6
CLASSES = 10**7
OPS = 1000
PHASES = 1000  # epochs that a ByEpoch names
ROWS_OF_SAMPLE = 64  # a sample's own row and its companions


def check_output(count: int, channels: int, height: int, width: int) -> None:
    """Raise a `ValueError` if `count` images of this shape are more than an op may make."""
    if height * width > PIXELS_OF_IMAGE:
        raise ValueError(
            f"The transforms would make an image of {height:,} x {width:,} pixels, and the limit is "
            f"{PIXELS_OF_IMAGE:,} in all. Use a smaller size, or cap the long side with max_size."
        )
    if count * channels * height * width > VALUES_OF_BATCH:
        raise ValueError(
            f"The transforms would make a batch of {count:,} x {channels} x {height:,} x {width:,} values, and the "
            f"limit is {VALUES_OF_BATCH:,}. Use a smaller size or batch size."
        )
