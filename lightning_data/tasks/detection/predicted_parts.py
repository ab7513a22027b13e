"""Check the masks and keypoints that a model has predicted for one image, and take them to its original pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from lightning_data.targets.keypoints import Keypoints
from lightning_data.tasks.detection.layouts.base import as_array
from lightning_data.tasks.detection.predictions import Frame
from lightning_data.transforms.points import with_sides_swapped


class Convention(NamedTuple):
    """Where and how the predictions for one image are given.

    Attributes:
        name: What messages call the image.
        original_size: (2,) its height and width.
        frame: The image that the predictions are on: the batch's, or the original.
        box_format: Of the boxes. If it is normalised, so are the keypoints.
        unit: (2,) the height and width of which normalised positions are shares.
        padded_sizes: The heights and widths to which a batch may pad the image. Empty if `frame` is the original.
    """

    name: str
    original_size: np.ndarray
    frame: Frame
    box_format: str
    unit: np.ndarray
    padded_sizes: Sequence[list[int]] = ()


def original_masks(masks: Any, convention: Convention) -> Iterator[np.ndarray]:
    """Each of (M, H, W) or (M, 1, H, W) masks as (height, width) bool in the original. One is made at a time."""
    height, width = convention.frame.size
    for given in masks:
        plane = given.detach() if isinstance(given, torch.Tensor) else torch.from_numpy(np.array(given))
        if plane.ndim == 3:
            plane = plane.squeeze(0)
        _check_mask_shape(list(plane.shape), convention)
        probabilities = plane[:height, :width].cpu().float().numpy()
        least, most = probabilities.min(), probabilities.max()
        if not 0 <= least <= most <= 1:
            raise ValueError(
                f"A mask of {convention.name} has values from {least:g} to {most:g}. Give bool, such as masks > 0, or "
                "probabilities, such as logits.sigmoid()."
            )
        yield convention.frame.original_mask(probabilities, convention.original_size)


def _check_mask_shape(shape: list[int], convention: Convention) -> None:
    size, name = convention.frame.size.tolist(), convention.name
    if len(shape) != 2:
        raise ValueError(f"A mask of {name} has the shape {tuple(shape)}. Give each image (M, H, W) or (M, 1, H, W).")
    if shape == size or shape in convention.padded_sizes:
        return
    found = f"The masks of {name} have the height and width {shape}"
    if not convention.padded_sizes:
        raise ValueError(
            f"{found}, but box_format= says that the predictions are on the original, which has {size}. For masks and "
            'boxes in the pixels of the batch, pass box_format="xyxy_transformed".'
        )
    if shape == convention.original_size.tolist():
        raise ValueError(
            f"{found}, as the original has, but the batch's image has {size}. If the predictions are on the original, "
            'say so with box_format="xyxy".'
        )
    if shape[0] < size[0] or shape[1] < size[1]:
        raise ValueError(f"{found}, but the batch's image has {size}. Enlarge them to the size of the model's input.")


def original_keypoints(given: Any, count: int, convention: Convention, known: Keypoints | None) -> np.ndarray:
    """(M, K, 3) keypoints in the original's pixels, with left and right as they are there.

    Args:
        given: (M, K, 2), or (M, K, 3) with a visibility or a score, which is kept. A point (0, 0, 0) stays as it is.
        count: M, the number of the image's boxes.
        convention: Where they are.
        known: The data's own, if it has any.
    """
    points, name = as_array(given), convention.name
    if not (count or points.size):
        return np.zeros((0, 0, 3))
    if points.ndim != 3 or len(points) != count or points.shape[2] not in (2, 3):
        raise ValueError(
            f"{name} has {count} boxes, but keypoints of shape {points.shape}. Give (K, 2) or (K, 3) for each box."
        )
    if known is not None and known.names and points.shape[1] != len(known.names):
        raise ValueError(f"{name} has {points.shape[1]} keypoints for each box, but the data has {len(known.names)}.")
    if points.shape[2] == 2:
        points = np.dstack([points, np.ones(points.shape[:2])])
    xy = _checked_pixels(points, convention)
    moved = np.dstack([convention.frame.original_points(xy), points[..., 2]])
    moved[~points.any(2)] = 0
    keypoints = Keypoints(moved, ()) if known is None else replace(known, points=moved)
    return with_sides_swapped(keypoints, np.full(count, convention.frame.mirrored)).points


def _checked_pixels(points: np.ndarray, convention: Convention) -> np.ndarray:
    """(M, K, 2) in the frame's pixels, unless the points cannot be in the unit of the boxes."""
    if not np.isfinite(points).all():
        raise ValueError(f"The keypoints of {convention.name} are not all finite.")
    xy = points[..., :2]
    reach = np.abs(xy).max(initial=0)
    advice = f'Give them in the unit of the boxes, which are "{convention.box_format}", or pass another box_format=.'
    if convention.box_format.endswith("normalized"):
        if np.median(np.abs(xy[xy != 0]) if reach else 0) > 2:
            raise ValueError(f"The keypoints of {convention.name} reach {reach:g}, and look like pixels. {advice}")
        return xy * convention.unit[::-1]
    if reach <= 1 and (xy % 1).any() and convention.unit.max() > 2:
        raise ValueError(f"The keypoints of {convention.name} all lie within one pixel, and look like shares. {advice}")
    return xy
