"""Settling what the values in a data set's masks mean, from the options, the format and a look at the masks."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from lightning_data.errors import DataError, listed
from lightning_data.targets.label_map import IGNORE, MAX_LABELS, UNKNOWN, LabelMap, PlainMap, named_labels
from lightning_data.targets.mask_advice import (
    are_soft,
    check_255,
    greys_contradict_indices,
    have_own_palettes,
    values_of,
)
from lightning_data.targets.mask_survey import SAMPLE, Survey
from lightning_data.targets.masks import Masks
from lightning_data.targets.stored_mask import StoredMask

VOID = 255
"""What masks store, by convention, for pixels that have no class. In masks of two values it is the object."""

_FEW_INDICES = 32  # palette indices below this are labels, even if many of them do not occur
_BINARY: PlainMap = {0: 0, VOID: 1}


def meanings(
    targets: Sequence[Masks],
    own_classes: Sequence[str] | None,
    label_map: PlainMap | None,
    classes: Sequence[str] | None,
    ignore_index: int,
) -> list[LabelMap]:
    """The meaning of the masks of each split. All have the same classes.

    Args:
        targets: The masks of each split.
        own_classes: The names that the data has for its classes.
        label_map: The option, which replaces the data's own.
        classes: The option, which renames the data's classes, or chooses among them.
        ignore_index: The option.
    """
    if label_map is not None:
        names = classes or _classes_of([label_map], own_classes, ignore_index)
        survey = Survey(targets)
        meaning = _checked(_label_map(label_map, names, ignore_index), survey)
        _check_not_binary(meaning, survey)
        return [meaning] * len(targets)

    chooses = bool(classes and own_classes and list(classes) != list(own_classes) and set(classes) <= set(own_classes))
    all_classes = own_classes if chooses else classes or own_classes
    own_maps = [target.label_map for target in targets if target.label_map is not None]
    if own_maps:
        found = _own_meanings(targets, own_maps, own_classes, all_classes, ignore_index)
    else:
        found = [_guessed(Survey(targets), all_classes, ignore_index)] * len(targets)
    return [_chosen(meaning, classes) for meaning in found] if classes and chooses else found


def _own_meanings(
    targets: Sequence[Masks],
    own_maps: Sequence[PlainMap],
    own_classes: Sequence[str] | None,
    names: Sequence[str] | None,
    ignore_index: int,
) -> list[LabelMap]:
    """The meanings that the data states, with `names` for its classes."""
    own_classes = own_classes or _classes_of(own_maps, None, ignore_index)
    names = names or own_classes
    if len(names) != len(own_classes):
        raise DataError(
            f"classes has {listed(names)}, but the data has the {len(own_classes)} classes {listed(own_classes)}. "
            "List some of these, or a new name for each, or pass label_map too."
        )
    found = []
    for target in targets:
        meaning = replace(_label_map(target.label_map or own_maps[0], own_classes, ignore_index), classes=list(names))
        survey = Survey([target])
        survey.read(SAMPLE // len(targets))
        store_numbers = not any(mask.coloured for mask in survey.masks)
        if meaning.of_colours and store_numbers and survey.misfit(meaning):  # the table only says how to draw them
            return [_guessed(Survey(targets), names, ignore_index)] * len(targets)
        found.append(_checked(meaning, survey))
    _check_not_binary(found[0], Survey(targets))
    return found


def _label_map(label_map: PlainMap, classes: Sequence[str], ignore_index: int) -> LabelMap:
    if len(classes) > MAX_LABELS:
        raise DataError(f"Masks may have up to {MAX_LABELS:,} classes, not {len(classes):,}.")
    if ignore_index == VOID < len(classes):
        raise DataError(f"There are {len(classes):,} classes, so 255 is one of them. Pass ignore_index=-100.")
    return LabelMap.of(label_map, classes, ignore_index)


def _classes_of(label_maps: Sequence[PlainMap], own_classes: Sequence[str] | None, ignore_index: int) -> Sequence[str]:
    """The classes that the labels of some maps imply."""
    labels = [label for label_map in label_maps for label in label_map.values()]
    numbers = [label for label in labels if isinstance(label, int) and label != ignore_index]
    names = list(dict.fromkeys(name for label_map in label_maps for name in named_labels(label_map)))
    if names and numbers:
        raise ValueError("label_map has both numbers and names as labels. Use one kind, or pass classes too.")
    count = len(names) or max(numbers, default=-1) + 1
    if count > MAX_LABELS:
        raise ValueError(f"label_map has the label {count - 1:,}. Masks may have up to {MAX_LABELS:,} classes.")
    if own_classes and count == len(own_classes) and set(names) <= set(own_classes):
        return own_classes
    return names or [str(number) for number in range(count)]


def _checked(meaning: LabelMap, survey: Survey) -> LabelMap:
    """A stated meaning, unless it does not fit the masks."""
    if not survey.masks:
        survey.read()
    if (misfit := survey.misfit(meaning)) is not None:
        survey.refuse(misfit, meaning.classes)
    if set(meaning.labels.tolist()) | {meaning.other} <= {0, meaning.ignore_index, UNKNOWN}:
        raise ValueError(
            f"label_map leaves nothing to learn: every pixel would be 0 or ignored ({meaning.ignore_index}). Give the "
            "background and the object a label each, as in label_map={0: 0, 255: 1}."
        )
    return meaning


def _check_not_binary(meaning: LabelMap, survey: Survey) -> None:
    """Refuse a stated meaning that ignores 255, if the masks have nothing else but 0."""
    if meaning.lookup(StoredMask(np.array([[VOID]])))[0] != meaning.ignore_index:
        return
    for some in chain([survey.masks or survey.read(1)], survey.rest()):
        if not np.isin(values_of(some), (0, VOID)).all():
            return
    if VOID in values_of(survey.masks):
        survey.refuse("255 would be ignored, but no mask marks anything else, so it must be the object.", None)


def _chosen(meaning: LabelMap, kept: Sequence[str]) -> LabelMap:
    """The meaning with only some classes, in their order. The pixels of the others are ignored."""
    if len(kept) == 1:
        raise ValueError(f"classes keeps only {listed(kept)}, which leaves nothing to learn. List the background too.")
    places = {name: place for place, name in enumerate(kept)}
    new = {old: places.get(name, meaning.ignore_index) for old, name in enumerate(meaning.classes)}
    new[meaning.ignore_index] = meaning.ignore_index
    labels = np.array([new[label] for label in meaning.labels.tolist()])
    return replace(meaning, labels=labels, other=new.get(meaning.other, UNKNOWN), classes=list(kept))


def _guessed(survey: Survey, classes: Sequence[str] | None, ignore_index: int) -> LabelMap:
    """The meaning of masks that store their labels, or 0 and 255 for two classes. Anything else is refused."""
    _check_numbers(survey, survey.read(), classes)
    if classes is None:
        classes = _counted_classes(survey, ignore_index)
    as_stored: PlainMap = {VOID: IGNORE, ignore_index: IGNORE}
    as_stored.update((label, label) for label in range(len(classes)))
    meaning = _label_map(as_stored, classes, ignore_index)

    def shows_an_object(masks: Sequence[StoredMask]) -> bool:
        labels = [meaning.lookup(mask) for mask in masks]
        return any(own.min() != UNKNOWN and ((own > 0) & (own != ignore_index)).any() for own in labels)

    # Until a mask shows some class above 0, nothing says that 255 is not the object.
    if not shows_an_object(survey.masks):
        for some in survey.rest():
            if not any(mask.values.any() for mask in some):
                continue
            seem_binary = len(classes) == 2 and any(VOID in mask.values for mask in some)
            if shows_an_object(some) or seem_binary or survey.misfit(meaning):
                break
        _check_numbers(survey, survey.masks, classes)
    if (misfit := survey.misfit(meaning)) is not None:
        survey.refuse(misfit, classes)
    if shows_an_object(survey.masks) or VOID not in values_of(survey.masks):
        is_void = len(classes) > VOID or shows_an_object([mask for mask in survey.masks if VOID in mask.values])
        palette = {index: colour for mask in survey.masks for index, colour in mask.used_palette().items()}
        meaning = replace(meaning, doubts_255=not is_void, seen_palette=palette)
        for name, mask in zip(survey.names, survey.masks, strict=True):
            check_255(name, mask, meaning)
        return meaning
    if len(classes) != 2:
        survey.refuse(
            f"255 may be an object or may be ignored: classes lists {len(classes)}, and no mask has another. Two "
            "classes, the background first, would be read as 0 and 255.",
            classes,
        )
    return _label_map(_BINARY, classes, ignore_index)


def _check_numbers(survey: Survey, masks: Sequence[StoredMask], classes: Sequence[str] | None) -> None:
    """Refuse masks whose values cannot be labels. Where the classes are known, a few such are those files' fault."""
    allowed = len(masks) // 2 if classes else 0
    if any(mask.lossy for mask in masks):
        survey.refuse("Some masks are compressed with loss, as JPEG files are, so their values are not exact.", classes)
    if sum(mask.coloured for mask in masks) > allowed:
        survey.refuse("The masks are in colour, and no table says which class a colour is.", classes)
    if have_own_palettes(masks):
        survey.refuse("The masks have different palettes, so an index may not be the same class in each.", classes)
    if any(map(greys_contradict_indices, masks)):
        survey.refuse("The masks have a palette whose greys suggest other labels than its indices.", classes)


def _counted_classes(survey: Survey, ignore_index: int) -> list[str]:
    """The classes of masks that come without names, from the values in all of them."""
    unclear = "It is not clear which classes the values of the masks stand for."
    if are_soft(values_of(survey.masks)):
        survey.refuse(unclear, None)
    for some in survey.rest():
        _check_numbers(survey, some, None)
    if not survey.masks:
        if survey.fault is not None:
            raise survey.fault
        return []  # the images are only for prediction
    found = values_of(survey.masks)
    labels = found[(found != VOID) & ((found != ignore_index) | (found == 0))]
    if set(found.tolist()) <= {0, VOID}:
        return ["0", "1"]
    count = int(labels.max(initial=0)) + 1
    are_indices = count <= _FEW_INDICES and all(mask.palette is not None for mask in survey.masks)
    has_wide_gaps = count > 2 * len(labels) and not are_indices
    if not len(labels) or labels[0] != 0 or has_wide_gaps or are_soft(found):
        owners = [name for name, mask in zip(survey.names, survey.masks, strict=True) if count - 1 in mask.values]
        if len(owners) == 1 < len(survey.masks):
            unclear += f" Only {owners[0]} has the value {count - 1}."
        survey.refuse(f"{unclear} If they are the labels themselves, pass classes.", None)
    return [str(label) for label in range(count)]
