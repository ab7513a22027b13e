"""tf.data, batched where its ops allow."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from benchmarks.peers import serve


def normalized(images: Any) -> Any:
    return (tf.cast(images, tf.float32) - [123.7, 116.3, 103.5]) / [58.4, 57.1, 57.4]


def small(file: Path) -> Any:
    padded = tf.constant(np.pad(np.load(file)["images"], ((0, 0), (4, 4), (4, 4), (0, 0))))

    def augment(rows: Any) -> Any:
        ys, xs = (tf.random.uniform([256, 1], 0, 9, tf.int32) + tf.range(32) for _ in range(2))
        xs = tf.where(tf.random.uniform([256, 1]) < 0.5, xs, xs[:, ::-1])
        images = tf.gather(tf.gather(tf.gather(padded, rows), ys, axis=1, batch_dims=1), xs, axis=2, batch_dims=1)
        return normalized(images), rows

    return tf.data.Dataset.range(len(padded)).shuffle(len(padded)).batch(256, drop_remainder=True).map(augment)


def folder(root: Path) -> Any:
    def augment(path: Any) -> Any:
        content = tf.io.read_file(path)
        corner, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(content),
            tf.zeros([0, 0, 4]),
            min_object_covered=0,
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.image.decode_and_crop_jpeg(content, tf.concat([corner[:2], size[:2]], 0), channels=3)
        return normalized(tf.image.random_flip_left_right(tf.image.resize(image, [224, 224], antialias=True))), 0

    return tf.data.Dataset.list_files(str(root / "*" / "*")).map(augment).batch(64)


if __name__ == "__main__":
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    serve(lambda workload, data: small(data) if workload == "small" else folder(data))
