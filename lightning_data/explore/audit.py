"""Find what is wrong with the data, and decide which rows to leave out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress

import numpy as np

from lightning_data.errors import DataError
from lightning_data.explore.findings import Copies, Finding, Item, ScarceClass, SimilarPair
from lightning_data.explore.instances import flaws_by_kind, mirror_doubts, without_keypoints
from lightning_data.explore.label_masks import check_masks
from lightning_data.explore.likeness import SIGNATURE, alike, signature
from lightning_data.explore.matching import groups_of_copies
from lightning_data.explore.parts import Part, in_chunks, parts_of
from lightning_data.explore.report import Report
from lightning_data.explore.scope import scope
from lightning_data.explore.similar.search import Match, Search
from lightning_data.explore.similar.thumbnails import SIDE, thumbnail
from lightning_data.explore.statistics import class_counts
from lightning_data.explore.tiles import Tile, original
from lightning_data.splits.corpus import Corpus
from lightning_data.splits.split import Split
from lightning_data.targets.target import UNLABELLED
from lightning_data.tasks.task import Task

_TINY_SIDE = 32
_RARE_SHARE = 0.1
_PRECEDENCE = "train", "predict", "val", "test"  # a copy gives way to one in a later split


def audit(corpus: Corpus, task: Task, threads: int, search: Search | None = None) -> Report:
    """Read every row once, and suspected copies again. With `search`, also rank similar images across splits."""
    parts, classes = parts_of(corpus, _audited_splits(corpus), task), corpus.classes
    if search is not None:
        search.check(parts)
    doubts = dict.fromkeys(doubt for source in corpus.sources.values() for doubt in source.doubts)
    rows = _Rows(parts, classes, threads, with_thumbnails=search is not None)
    readable = np.ones(len(rows.row), bool)
    readable[[*rows.errors, *rows.unusable_masks]] = False
    blank, tiny = rows.signatures["blank"], _tiny(rows.signatures["size"].min(1))
    groups = rows.copies(np.flatnonzero(readable & ~blank))

    excluded = blank | tiny
    for group in groups:
        excluded[np.setdiff1d(group, rows.keeper(group))] = True
    matches = []
    if search is not None:
        matches = rows.similar(np.flatnonzero(readable & ~excluded), search)
        if search.threshold is not None:
            excluded[[match.first for match in matches if match.score >= search.threshold]] = True
    excluded = ~readable | (excluded & (rows.split != "predict"))  # every row that can be read gets its prediction

    def item(place: int) -> Item:
        return rows.item(place, bool(excluded[place]))

    def each(chosen: np.ndarray, reason: str) -> list[Finding]:
        return [Finding(reason, (item(place),)) for place in np.flatnonzero(chosen).tolist()]

    copies = [_copies(tuple(map(item, group)), rows.are_equal(group)) for group in groups]
    leaked = [len(set(rows.split[group])) > 1 for group in groups]
    disputed = [rows.disagree(group) for group in groups]
    counts = rows.masks_by_class or class_counts(parts, len(classes))
    placeholders = {label for part in parts for label in part.source.row_targets.placeholder_classes()}
    flawed = _flawed_objects(parts, item, threads)
    gravest_first = sorted(rows.mask_flaws, key=lambda place: readable[place])
    flawed["masks"] += [Finding(rows.mask_flaws[place], (item(place),)) for place in gravest_first]
    looked_for, not_looked_for = scope(
        parts, search, has_labels=bool((rows.labels != UNLABELLED).any()), counted=counts
    )
    return Report(
        sizes={part.name: len(part.rows) for part in parts},
        unreadable=[Finding(reason, (item(place),)) for place, reason in rows.errors.items()],
        leaks=list(compress(copies, leaked)),
        conflicts=list(compress(copies, disputed)),
        duplicates=list(compress(copies, ~np.logical_or(leaked, disputed))),
        missing_classes=list(_missing_classes(counts, classes, placeholders)),
        rare_classes=list(_rare_classes(counts.get("train", np.zeros(0)), classes)),
        tiny=each(tiny, "far smaller than most"),
        blank=each(blank, "no words" if parts[0].reader is None else "one colour all over"),
        boxes=flawed["boxes"],
        masks=flawed["masks"],
        keypoints=flawed["keypoints"],
        exclusions=rows.names(excluded),
        _picture=partial(_picture, {part.name: part for part in parts}, classes),
        layout=[Finding(doubt, ()) for doubt in doubts],
        similar=[_similar_pair(match, item) for match in matches],
        looked_for=looked_for,
        not_looked_for=not_looked_for,
    )


def _audited_splits(corpus: Corpus) -> dict[str, Split]:
    """The splits; and the training rows, if no split serves them for want of labels."""
    splits = corpus.listed_splits
    train = corpus.unserved_sources().get("train")
    if train is None:
        return splits
    return {"train": Split.of(train), **splits}


class _Rows:
    """The rows of all parts, end to end. A place is a row's number among them all.

    Attributes:
        part: (N,) the number of each row's part.
        split: (N,) its name.
        row: (N,) the source row.
        labels: (N,) the class number.
        signatures: (N,) zeros for an unreadable row.
        thumbnails: (N, 3, SIDE, SIDE) for the search for similar images, or `None` without it.
        errors: Why, by place.
        mask_flaws: What is wrong with label masks, by place.
        unusable_masks: The places of those that do not load, or have only ignored pixels.
        masks_by_class: For each part with label masks, (classes,) how many of them have each class.
    """

    def __init__(self, parts: Sequence[Part], classes: Sequence[str], threads: int, with_thumbnails: bool) -> None:
        self.parts, self.classes, self.threads = parts, classes, threads
        self.part = np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts])
        self.split = np.array([part.name for part in parts])[self.part]
        self.row = np.concatenate([part.rows for part in parts])
        self.labels = np.full(len(self.row), UNLABELLED)
        self.signatures = np.zeros(len(self.row), SIGNATURE)
        self.thumbnails = np.zeros((len(self.row), 3, SIDE, SIDE), np.uint8) if with_thumbnails else None
        self.errors: dict[int, str] = {}
        self.mask_flaws: dict[int, str] = {}
        self.unusable_masks: list[int] = []
        self.masks_by_class: dict[str, np.ndarray] = {}
        for number, part in enumerate(parts):
            places = np.flatnonzero(self.part == number)
            self.labels[places] = part.source.row_targets.codes(part.rows)
            for errors in in_chunks(partial(self._sign, part), places, threads, f"Reading {part.name}"):
                self.errors |= errors
            self._check_masks(part, places)

    def _check_masks(self, part: Part, places: np.ndarray) -> None:
        counts = np.zeros(len(self.classes), np.int64)
        checks = check_masks(part, self.signatures["size"][places], self.threads)
        for place, check in zip(places.tolist(), checks, strict=False):
            counts[list(check.present)] += 1
            if check.flaw is not None:
                self.mask_flaws[place] = part.relative(check.flaw, int(self.row[place]))
            if not check.usable:
                self.unusable_masks.append(place)
                if self.errors.get(place) == self.mask_flaws[place]:  # as for a mask without an image
                    del self.errors[place]
        if counts.any():
            self.masks_by_class[part.name] = counts

    def _sign(self, part: Part, places: np.ndarray) -> dict[int, str]:
        errors = {}
        for place, content in zip(places.tolist(), part.contents(self.row[places]), strict=True):
            if isinstance(content, DataError):
                errors[place] = part.relative(str(content), int(self.row[place]))
                continue
            self.signatures[place] = signature(content)
            if self.thumbnails is not None and not isinstance(content, str):
                self.thumbnails[place] = thumbnail(content)
        return errors

    def copies(self, places: np.ndarray) -> list[np.ndarray]:
        """The groups of copies among some places."""

        def compare(pairs: np.ndarray) -> list[bool]:
            contents = ([self.parts[self.part[n]].content(self.row[n]) for n in pair] for pair in pairs)
            return [not (isinstance(a, DataError) or isinstance(b, DataError)) and alike(a, b) for a, b in contents]

        def verify(pairs: np.ndarray) -> np.ndarray:
            return np.concatenate(list(in_chunks(compare, places[pairs], self.threads, "Comparing")))

        groups = groups_of_copies(self.signatures["digest"][places], self.signatures["hash"][places], verify)
        return [places[group] for group in groups]

    def similar(self, places: np.ndarray, search: Search) -> list[Match]:
        """The similar images among some places. The first of a match is the one that would give way."""
        assert self.thumbnails is not None
        precedence = np.array([_PRECEDENCE.index(part.name) for part in self.parts])
        matches = search.matches(self.thumbnails[places], precedence[self.part[places]])
        return [match._replace(first=int(places[match.first]), second=int(places[match.second])) for match in matches]

    def are_equal(self, group: np.ndarray) -> bool:
        """Whether some rows are equal in every pixel or letter."""
        return len(set(self.signatures["digest"][group])) == 1

    def disagree(self, group: np.ndarray) -> bool:
        """Whether some rows have more than one label."""
        return len(set(self.labels[group].tolist()) - {UNLABELLED}) > 1

    def keeper(self, group: np.ndarray) -> np.ndarray:
        """The largest of the copies that are evaluated last, or none if these have different labels."""
        splits = set(self.split[group].tolist())
        rivals = group[self.split[group] == max(splits, key=_PRECEDENCE.index)]
        pixels = self.signatures["size"][rivals].prod(1)
        return rivals[:0] if self.disagree(rivals) else rivals[[pixels.argmax()]]

    def item(self, place: int, excluded: bool) -> Item:
        """A row as a report tells of it."""
        part, row = self.parts[self.part[place]], int(self.row[place])
        height, width = self.signatures["size"][place].tolist()
        label = part.source.row_targets.caption(row, self.classes)
        return Item(part.name, row, part.name_of(row), label, (height, width) if height else None, excluded)

    def names(self, chosen: np.ndarray) -> dict[str, list[str | int]]:
        """What ``exclude`` calls some rows: their paths, which outlast added files, unless another row shares one."""
        names: dict[str, list[str | int]] = defaultdict(list)
        for number, part in enumerate(self.parts):
            rows, identities = self.row[chosen & (self.part == number)], part.source.row_identities
            distinct, counts = np.unique(identities, return_counts=True)
            by_path = np.isin(identities[rows], distinct[counts == 1]) & ("path" in part.source.checked_columns)
            for row, has_path in zip(rows.tolist(), by_path, strict=True):
                names[part.origin].append(part.name_of(row) if has_path else row)
        return dict(names)


def _flawed_objects(parts: Sequence[Part], item: Callable[[int], Item], threads: int) -> dict[str, list[Finding]]:
    """The findings about boxes, masks and keypoints. `item` takes a row's place among the rows of all parts."""
    doubts = dict.fromkeys(doubt for part in parts for doubt in mirror_doubts(part))
    findings = {"boxes": [], "masks": [], "keypoints": [Finding(doubt, ()) for doubt in doubts]}
    first = 0
    for part in parts:
        bare = without_keypoints(part)
        if len(bare):  # one finding for all, since COCO itself has them on every other image
            reason = f"{len(bare):,} object(s) in {part.name} have no labelled keypoint"
            findings["keypoints"].append(Finding(reason, tuple(map(item, (first + np.unique(bare)).tolist()))))
        for kind, flaws in flaws_by_kind(part, threads).items():
            findings[kind] += [Finding(reason, (item(first + place),)) for place, reason in flaws]
        first += len(part.rows)
    return findings


def _tiny(sides: np.ndarray) -> np.ndarray:
    """(N,) whether each image is tiny, from its short side. That is 0 where there is no image."""
    usual = np.median(sides[sides > 0]) if sides.any() else 0
    return (sides > 0) & (sides < min(_TINY_SIDE, usual / 2))


def _copies(items: tuple[Item, ...], exact: bool) -> Copies:
    splits = " and ".join(dict.fromkeys(item.split for item in items))
    kept_first = tuple(sorted(items, key=lambda item: item.excluded))
    return Copies(f"{len(items):,} {'exact' if exact else 'near'} copies in {splits}", kept_first, exact)


def _similar_pair(match: Match, item: Callable[[int], Item]) -> SimilarPair:
    earlier, later = item(match.first), item(match.second)
    reason = f"score {match.score:.3f} between {later.split} and {earlier.split}"
    if match.mirrored:
        reason += ", mirrored"
    return SimilarPair(reason, (later, earlier), match.score, match.mirrored)


def _missing_classes(
    counts: dict[str, np.ndarray], classes: Sequence[str], placeholders: set[int]
) -> Iterator[ScarceClass]:
    for split, count in counts.items():
        for label in np.flatnonzero(count == 0).tolist():
            if label not in placeholders:
                yield ScarceClass(f'{split} has no "{classes[label]}"', (), classes[label], split, 0)


def _rare_classes(count: np.ndarray, classes: Sequence[str]) -> Iterator[ScarceClass]:
    usual = np.median(count[count > 0]) if count.any() else 0
    for label in np.flatnonzero((count > 0) & (count <= _RARE_SHARE * usual)).tolist():
        reason = f'train has {count[label]:,} of "{classes[label]}", and {usual:,.0f} of the median class'
        yield ScarceClass(reason, (), classes[label], "train", int(count[label]))


def _picture(parts: dict[str, Part], classes: Sequence[str], item: Item) -> Tile:
    caption = [item.name, ", ".join(item.facts[:2]), ", ".join([*item.facts[2:], item.fate])]
    return original(parts[item.split], item.row, classes, caption)
