"""The keypoints of objects, with their names, skeleton and mirror pairs."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lightning_data.errors import DataError

MAX_POINTS = 1000
"""A pose in an annotation file may have this many points."""

_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")


@dataclass(frozen=True)
class Keypoints:
    """K points on each of M objects.

    Attributes:
        points: (M, K, 3) float64: x and y in pixels, and v, which is 0 for a point that is not labelled (then x and y
            are 0 too), 1 for a hidden one and 2 for a visible one.
        names: Of the K points.
        skeleton: The pairs of points, counted from 0, that a drawing joins.
        mirror: After a mirror, point i is the old point ``mirror[i]``. `None` if the pairs are unknown.
    """

    points: np.ndarray
    names: tuple[str, ...]
    skeleton: tuple[tuple[int, int], ...] = ()
    mirror: tuple[int, ...] | None = None

    @classmethod
    def of(
        cls,
        points: np.ndarray,
        names: Sequence[str] | None = None,
        skeleton: Any = None,
        mirror: Any = None,
        where: str = "The data",
    ) -> "Keypoints":
        """Check what a data set says of its points.

        Args:
            points: (M, K, 3), or (M, K, 2), in which a point is visible unless it has a NaN or a negative coordinate.
            names: By default their numbers.
            skeleton: (E, 2) pairs of points, counted from 0.
            mirror: (K,) the other side's point for each. By default it is found from left and right in the names.
            where: What a message calls the place that states these.
        """
        points = np.asarray(points, np.float64)
        count = points.shape[1]
        if points.shape[2] == 2:
            points = np.dstack([points, 2.0 * (points >= 0).all(2)])
        names = tuple(map(str, range(count) if names is None else names))
        if len(names) != count:
            raise DataError(f"{where} names {len(names)} keypoints, but each object has {count}.")
        bones = [] if skeleton is None else list(skeleton)
        if not all(np.shape(bone) == (2,) and all(end in range(count) for end in bone) for bone in bones):
            raise DataError(f"{where} has a skeleton that is not pairs of its {count} keypoints. Correct it.")
        pairs = _mirror_by_names(names) if mirror is None else _checked_mirror(mirror, count, where)
        return cls(points, names, tuple((int(start), int(end)) for start, end in bones), pairs)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, numbers: np.ndarray | slice) -> "Keypoints":
        return replace(self, points=self.points[numbers])

    @property
    def labelled(self) -> np.ndarray:
        """(M, K) whether v is above 0."""
        return self.points[..., 2] > 0

    def only(self, kept: np.ndarray) -> "Keypoints":
        """The same keypoints, with those unlabelled for which (M, K) `kept` is false."""
        return replace(self, points=np.where(kept[..., None], self.points, 0.0))

    def within(self, sizes: np.ndarray) -> np.ndarray:
        """(M, K) whether each point is labelled and lies on its image, of (M, 2) or (2,) `sizes`: height and width."""
        xy = self.points[..., :2]
        return self.labelled & ((xy >= 0) & (xy <= sizes[..., None, ::-1])).all(2)

    def checked(self, sizes: np.ndarray, describe: Callable[[int], str]) -> tuple["Keypoints", np.ndarray]:
        """Refuse what is no keypoint, and unlabel the points outside images of (M, 2) `sizes`.

        Returns:
            The keypoints, and the object of each point that was outside.
        """
        is_point = np.isin(self.points[..., 2], (0, 1, 2)) & (np.isfinite(self.points).all(2) | ~self.labelled)
        if not is_point.all():
            owner, point = np.argwhere(~is_point)[0]
            raise DataError(
                f"{describe(owner)} has the keypoint {self.points[owner, point].tolist()}. A keypoint is x, y and "
                "then 0 (not labelled), 1 (hidden) or 2 (visible)."
            )
        xy = self.points[self.labelled][:, :2]
        if np.abs(xy).max(initial=0) <= 1 and (xy % 1).any():
            raise DataError(
                f"{describe(int(self.labelled.any(1).argmax()))} has keypoints within the first pixel, as all others "
                "do. These look like shares of the image's sides. Multiply them by its width and height."
            )
        inside = self.within(sizes)
        return self.only(inside), np.nonzero(self.labelled & ~inside)[0]


def _checked_mirror(mirror: Any, count: int, where: str) -> tuple[int, ...]:
    is_points = np.shape(mirror) == (count,) and all(other in range(count) for other in mirror)
    if not is_points or any(mirror[int(other)] != point for point, other in enumerate(mirror)):
        raise DataError(
            f"{where} has the mirror pairs {mirror!r:.200}. They must give, for each of the {count} keypoints and "
            "counted from 0, the point on the other side: [0, 2, 1] for a nose and two eyes."
        )
    return tuple(map(int, mirror))


def _mirror_by_names(names: Sequence[str]) -> tuple[int, ...] | None:
    """Pair names such as ``left_eye``, ``EyeL`` and ``top-left``. `None` if none has a side, or one has no partner."""
    if len(names) == 1:
        return (0,)
    words = [tuple(word.lower() for word in _WORD.findall(name)) for name in names]
    mirrored = [tuple(_OTHER_SIDE.get(word, word) for word in own) for own in words]
    places = {own: place for place, own in enumerate(words)}
    if mirrored == words or len(places) < len(words) or not all(own in places for own in mirrored):
        return None
    return tuple(places[own] for own in mirrored)
