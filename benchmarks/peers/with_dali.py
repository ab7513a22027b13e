"""NVIDIA DALI on the CPU."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from nvidia.dali import Pipeline, fn, types

from benchmarks.peers import serve


class Epochs:
    def __init__(self, workload: str, data: Path) -> None:
        size = 256 if workload == "small" else 64
        self.pipeline = Pipeline(size, num_threads=1, device_id=None, exec_async=False, exec_pipelined=False)
        with self.pipeline:
            if workload == "small":
                arrays = dict(np.load(data))
                rows, rng = len(arrays["labels"]), np.random.default_rng()

                def draw() -> Any:
                    chosen = rng.integers(rows, size=size)
                    return arrays["images"][chosen], arrays["labels"][chosen]

                images, labels = fn.external_source(draw, num_outputs=2, layout=["HWC", ""])
                corner = fn.random.uniform(values=list(range(-4, 5)), shape=[2], dtype=types.INT32)
                images = fn.slice(images, start=corner, shape=[32, 32], axes=[0, 1], out_of_bounds_policy="pad")
            else:
                rows = len(list(data.glob("*/*")))
                files, labels = fn.readers.file(file_root=str(data), shuffle_after_epoch=True)
                images = fn.decoders.image_random_crop(files, random_area=[0.08, 1.0], num_attempts=10)
                images = fn.resize(images, size=[224, 224], antialias=True)
            mean, std = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
            self.pipeline.set_outputs(
                fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=fn.random.coin_flip()), labels
            )
        self.steps = rows // size

    def __iter__(self) -> Iterator[Any]:
        return (self.pipeline.run() for _ in range(self.steps))


if __name__ == "__main__":
    serve(Epochs)
