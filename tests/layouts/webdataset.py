"""Tar shards, written by the webdataset library."""

import io

import numpy as np
import webdataset
from PIL import Image


def png(value, side=8):
    """A picture whose pixels all have one value."""
    Image.fromarray(np.full((side, side, 3), value % 256, np.uint8)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def sample(number, classes=3):
    return {
        "__key__": f"{number:05d}",
        "png": png(number),
        "cls": number % classes,
        "txt": f"a picture of {number}",
        "json": {"number": number, "kind": "abc"[number % 3], "of": {"patient": number // 4}},
    }


def write_shard(path, samples):
    path.parent.mkdir(parents=True, exist_ok=True)
    with webdataset.TarWriter(str(path)) as writer:
        for one in samples:
            writer.write(one)
    return path


def write_shards(folder, lengths, name="train-{:03d}.tar", first=0):
    """Shards of these lengths, whose samples are numbered on from `first`."""
    starts = np.cumsum([first, *lengths]).tolist()
    return [
        write_shard(folder / name.format(shard), map(sample, range(starts[shard], starts[shard + 1])))
        for shard in range(len(lengths))
    ]


def write(folder, samples):
    write_shards(folder, [12] * 4)
    write_shards(folder, [12], "val-{:03d}.tar", 48)
    write_shards(folder, [12], "test-{:03d}.tar", 60)
