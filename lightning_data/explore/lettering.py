"""Users' names in a matplotlib figure: never read as mathematics, and never drawn as empty boxes."""

from functools import cache
from typing import Any

from matplotlib import font_manager

_FAMILY = "DejaVu Sans"  # comes with matplotlib
_PLACEHOLDERS = "Last Resort", "LastResort"


def lettered(text: str, width: int | None = None) -> dict[str, Any]:
    """The properties of a `Text` that shows `text` as it is.

    Args:
        text: A character that no installed font has is written as its Python escape.
        width: A line that has more characters loses its middle.
    """
    lines = ["".join(c if _family(c) else ascii(c)[1:-1] for c in line) for line in text.split("\n")]
    if width is not None:
        keep = max(width - 1, 2)
        lines = [line if len(line) <= width else f"{line[: keep - keep // 2]}…{line[-(keep // 2) :]}" for line in lines]
    families = dict.fromkeys([_FAMILY, *filter(None, map(_family, text))])
    return {"text": "\n".join(lines), "fontfamily": list(families), "parse_math": False, "usetex": False}


@cache
def _family(character: str) -> str | None:
    if not character.isprintable():
        return None
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != _FAMILY, font.name))
    for font in fonts:
        upright = font.style == "normal" and font.weight in (400, "normal") and not font.name.startswith(_PLACEHOLDERS)
        if upright and _has(font.fname, character):
            return font.name
    return None


def _has(font: str, character: str) -> bool:
    try:
        return bool(font_manager.get_font(font).get_char_index(ord(character)))
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives them
        return False
