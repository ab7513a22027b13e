"""Rank the pairs of images in different splits by how well one can be laid over the other."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from lightning_data.explore.parts import Part
from lightning_data.explore.similar.agreement import agreement
from lightning_data.explore.similar.alignment import aligned
from lightning_data.explore.similar.descriptors import CROPS, LENGTH, Describer
from lightning_data.explore.similar.filters import grey
from lightning_data.explore.similar.shortlist import shortlist

_LEAST_SCORE = 0.8  # that is reported, unless the threshold is lower
_MOST_ROWS = 2_000_000
_MOST_PAIRS = {"cpu": 2 * 10**10, "cuda": 10**12}
_BLOCK = {"cpu": 128, "cuda": 4096}  # images that are described, or pairs that are aligned, at once
_SAMPLE = 1000  # images that the describer is fitted to


class Match(NamedTuple):
    """Two images, by their numbers, that may show the same picture."""

    first: int
    second: int
    score: float
    mirrored: bool


@dataclass(frozen=True)
class Search:
    """How to search.

    Attributes:
        threshold: The score from which one row of a pair is excluded, if the user has set one.
        device: Where to compute. Thumbnails and descriptors stay in main memory, and go there in blocks.
    """

    threshold: float | None
    device: torch.device

    @classmethod
    def asked(cls, similar: bool, threshold: float | None) -> "Search | None":
        """The search that the arguments of `DataModule.audit` ask for, if any. It uses a GPU if there is one."""
        if not isinstance(similar, bool):
            raise ValueError(f"similar={similar!r} must be True or False. A score to exclude from is threshold=.")
        if threshold is not None:
            if isinstance(threshold, bool) or not isinstance(threshold, Real) or not 0 < threshold <= 1:
                raise ValueError(f"threshold={threshold!r} must be a score above 0 and at most 1, such as 0.9.")
            if not similar:
                raise ValueError("threshold applies to the search for similar images. Pass similar=True (--similar).")
        if not similar:
            return None
        return cls(threshold, torch.device("cuda" if torch.cuda.is_available() else "cpu"))

    @property
    def least(self) -> float:
        """The lowest score that is reported."""
        return min(_LEAST_SCORE, self.threshold or 1)

    def check(self, parts: Sequence[Part]) -> None:
        """Raise a `ValueError` unless these splits can be searched."""
        if parts[0].reader is None:
            raise ValueError(
                "similar=True compares images, and this data is text. Without it, audit() finds the texts that are "
                "equal but for case and spacing."
            )
        if len(parts) < 2:
            raise ValueError(f"similar=True compares splits, and the data has only {parts[0].name}. Set val_split.")
        sizes = [len(part.rows) for part in parts]
        rows, pairs = sum(sizes), sum(one * other for one, other in combinations(sizes, 2))
        if rows > _MOST_ROWS or pairs > _MOST_PAIRS[self.device.type]:
            raise ValueError(
                f"similar=True takes up to {_MOST_ROWS:,} rows, and up to {_MOST_PAIRS['cpu']:,} pairs across splits "
                f"on a CPU or {_MOST_PAIRS['cuda']:,} on a GPU. The data has {rows:,} rows and {pairs:,} pairs. "
                "Search a part of it with train_subset or eval_subset."
            )

    def matches(self, thumbnails: np.ndarray, splits: np.ndarray) -> list[Match]:
        """Each image's best match in each other split, if it scores enough. The highest score comes first.

        Args:
            thumbnails: (N, 3, SIDE, SIDE) uint8.
            splits: (N,) the rank of each one's split. The first image of a match has the lower rank.
        """
        found = [
            match for match in _matches(torch.from_numpy(thumbnails), splits, self.device) if match.score >= self.least
        ]
        return sorted(found, key=lambda match: -match.score)


def _matches(pictures: Tensor, splits: np.ndarray, device: torch.device) -> Iterator[Match]:
    members = [torch.from_numpy(np.flatnonzero(splits == split)) for split in np.unique(splits)]
    if len(members) < 2:
        return
    describer = Describer.fitted(pictures[:: max(1, len(pictures) // _SAMPLE)].to(device))
    described = [_described(pictures[numbers], describer, device) for numbers in members]
    for (one, first), (other, second) in combinations(zip(members, described, strict=True), 2):
        rows = shortlist(first, second, device).cpu().unique(dim=0)
        pairs = torch.stack([one[rows[:, 0]], other[rows[:, 1]]], 1)
        scores, mirrored = torch.empty(len(pairs)), torch.empty(len(pairs), dtype=torch.bool)
        for block in _blocks(len(pairs), device, "Aligning"):
            descriptors = torch.stack([first[rows[block, 0]], second[rows[block, 1]]], 1)
            compared = _compare(pictures[pairs[block]].to(device), descriptors.to(device))
            scores[block], mirrored[block] = (values.cpu() for values in compared)
        chosen = _best_of_each_row(pairs.numpy(), scores.numpy())
        found = zip(pairs[chosen].tolist(), scores[chosen].tolist(), mirrored[chosen].tolist(), strict=True)
        for (earlier, later), score, mirror in found:
            yield Match(earlier, later, round(score, 3), mirror)


def _blocks(count: int, device: torch.device, title: str) -> Iterable[slice]:
    size = _BLOCK[device.type]
    return tqdm([slice(start, start + size) for start in range(0, count, size)], title, delay=1, leave=False)


def _described(pictures: Tensor, describer: Describer, device: torch.device) -> Tensor:
    descriptors = torch.empty((len(pictures), len(CROPS), LENGTH), dtype=torch.float16)
    for block in _blocks(len(pictures), device, "Describing"):
        descriptors[block] = describer(pictures[block].to(device)).cpu()
    return descriptors


def _compare(pictures: Tensor, descriptors: Tensor) -> tuple[Tensor, Tensor]:
    """(P,) the score of each pair, and whether one picture is mirrored.

    The descriptors say which picture is the crop, whether it is mirrored, and roughly where it lies in the other.

    Args:
        pictures: (P, 2, 3, SIDE, SIDE).
        descriptors: (P, 2, crops, LENGTH).
    """
    pictures, descriptors = pictures.float(), descriptors.float()
    products = descriptors[:, :, :1] * descriptors.flip(1)  # of each whole picture and each crop of the other
    kept, negated = (half.sum(3).flatten(1) for half in products.chunk(2, 3))
    best = (kept + negated.abs()).argmax(1)
    every = torch.arange(len(pictures), device=pictures.device)
    part, crop, mirrored = best // len(CROPS), best % len(CROPS), negated[every, best] < 0
    wholes, parts = pictures[every, 1 - part], pictures[every, part]
    parts = torch.where(mirrored.view(-1, 1, 1, 1), parts.flip(3), parts)
    windows = pictures.new_tensor([[[scale, scale], [x, y]] for scale, x, y in CROPS])[crop]
    return agreement(wholes, parts, aligned(grey(wholes), grey(parts), windows)), mirrored


def _best_of_each_row(pairs: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The numbers of the pairs that are the best for either of their rows, so that look-alikes make few pairs."""
    order = np.argsort(-scores, kind="stable")
    firsts = [np.unique(rows, return_index=True)[1] for rows in pairs[order].T]
    return order[np.union1d(*firsts)]
