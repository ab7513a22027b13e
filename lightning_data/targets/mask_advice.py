"""What messages tell of the values in masks, and the ``label_map`` that they suggest."""

import json
from collections.abc import Sequence

import numpy as np

from lightning_data.errors import DataError
from lightning_data.targets.label_map import IGNORE, UNKNOWN, LabelMap, PlainMap
from lightning_data.targets.stored_mask import StoredMask

_MOST_SHOWN = 40
_MOST_SHADES = 8  # masks with more greys than this, up to nearly white, have soft edges
_DARK = 64  # values below this look like labels, not like greys that were chosen to be seen
_NEARLY_WHITE = 224


def _in_words(values: np.ndarray, as_colours: bool) -> str:
    """Some distinct values for a message, as in ``the values 0, 255``."""
    noun = "colour" if as_colours else "value"
    words = [str(tuple(value.to_bytes(3))) if as_colours else str(value) for value in values[:_MOST_SHOWN].tolist()]
    if len(values) <= _MOST_SHOWN:
        return f"the {noun}{'s' if len(values) > 1 else ''} {', '.join(words)}"
    greatest = "" if as_colours else f", up to {values.max()}"
    return f"{len(values):,} {noun}s ({', '.join(words[:8])} and more{greatest})"


def values_of(masks: Sequence[StoredMask], as_colours: bool = False) -> np.ndarray:
    """The distinct values of some masks, or their packed colours, in ascending order."""
    parts = [mask.colours_of(mask.runs[0]) if as_colours else mask.runs[0] for mask in masks]
    return np.unique(np.concatenate([np.zeros(0, np.int64), *parts]))


def are_soft(values: np.ndarray) -> bool:
    """Whether some distinct values look like black and white with shades between them."""
    shades = values[(values > 0) & (values < 255)]
    return len(shades) > _MOST_SHADES and shades.max() >= _NEARLY_WHITE and values.max() <= 255


def have_own_palettes(masks: Sequence[StoredMask]) -> bool:
    """Whether palette files give one index several colours, as after a program has made each file smaller."""
    pairs = {pair for mask in masks for pair in mask.used_palette().items()}
    return len(pairs) > len(dict(pairs))


def greys_contradict_indices(mask: StoredMask) -> bool:
    """Whether the greys of a palette file suggest other labels than its indices, as when white has the index 0."""
    if mask.palette is None or not mask.indexes_greys:
        return False
    palette = mask.used_palette()
    indices, greys = list(palette), [colour & 255 for colour in palette.values()]
    return greys != sorted(greys) or (max(greys) < _DARK and greys != indices)


def advice(masks: Sequence[StoredMask], classes: Sequence[str] | None) -> str:
    """Sentences that show the values of some masks, and a ``label_map`` to start from."""
    as_colours = any(mask.coloured or greys_contradict_indices(mask) for mask in masks) or have_own_palettes(masks)
    values = values_of(masks, as_colours)
    values = values[values >= 0] if as_colours else values
    found = f"The masks that were read have {_in_words(values, as_colours)}."
    is_lossy = any(mask.lossy for mask in masks)
    if not as_colours and (are_soft(values) or (is_lossy and values.max() >= _NEARLY_WHITE)):
        return f'{found} If they show one class with soft edges, pass label_map={{"0-127": 0, "128-255": 1}}.'
    if is_lossy:
        return f"{found} Compression changes values at edges. Save the masks as PNG, or give label_map ranges."
    if len(values) > _MOST_SHOWN:
        return (
            f"{found} If each is a class, pass classes or label_map. If the masks were resized smoothly, list the "
            'true ones in label_map, with "other": "ignore".'
        )
    if classes and values.tolist() == list(range(len(classes) + 1)):
        found += f' If the background is not listed, pass classes=["background", {json.dumps(classes[0])}, ...].'
    keys = [f"#{value:06x}" if as_colours else value for value in values.tolist()]
    guess: PlainMap = {key: label for label, key in enumerate(keys)}
    if keys[-1] == 255 and len(keys) > 2:
        is_spare = len(keys) == len(classes) + 1 if classes else values[-2] < _DARK
        if is_spare:
            guess[255] = IGNORE
    entries = ", ".join(f"{json.dumps(key)}: {json.dumps(label)}" for key, label in guess.items())
    return f'{found} Say which label each has, or "ignore", as in label_map={{{entries}}}.'


def unknown_values(name: str, mask: StoredMask, meaning: LabelMap) -> str:
    """The message for a mask that has values without a label."""
    strays = mask.present[meaning.lookup(mask) == UNKNOWN]
    as_colours = mask.coloured or (meaning.of_colours and mask.colours_of(strays).min() >= 0)
    found = _in_words(mask.colours_of(strays) if as_colours else strays, as_colours)
    return (
        f"{name} has {found}, which {'is' if len(strays) == 1 else 'are'} none of the {len(meaning.classes)} classes. "
        'Correct the mask, or pass a label_map that gives every value a class or "ignore".'
    )


def check_255(name: str, mask: StoredMask, meaning: LabelMap) -> None:
    """Refuse a mask of only 0 and 255, unless 255 is known not to be its object."""
    if not (meaning.doubts_255 and mask.present.tolist() == [0, 255]):
        return
    count = len(meaning.classes)
    as_stored = "{0: 0, 1: 1, " if count == 2 else f"{{n: n for n in range({count})}} | {{"
    raise DataError(
        f"{name} has only the values 0 and 255, but other masks store the numbers of their classes. If 255 is an "
        f'object here, pass label_map={as_stored}255: 1}}. If it is no class, put "ignore" in place of that last 1.'
    )


def check_palette(name: str, mask: StoredMask, meaning: LabelMap) -> None:
    """Refuse a mask whose palette is not that of the masks by which indices were taken for labels."""
    if not meaning.seen_palette:
        return
    for index, colour in mask.used_palette().items():
        if (usual := meaning.seen_palette.get(index, colour)) != colour:
            raise DataError(
                f"{name} shows the index {index} as #{colour:06x}, but other masks show it as #{usual:06x}, so it may "
                "be another class. Pass a label_map whose keys are the colours, or the indices if those are right."
            )
