"""The pieces of a report's page. Each takes plain text, and escapes it."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from lightning_data.explore import page
from lightning_data.explore.summaries import NO_MATH, html
from lightning_data.explore.tiles import Tile

_STYLE = """
.ld-audit .headline { display: flex; flex-wrap: wrap; gap: 10px; }
.ld-audit .headline b { display: block; font-size: 22px; }
.ld-audit .sections { column-gap: 48px; }
.ld-audit section { max-width: 100%; }
.ld-audit section > p { margin: 0 0 8px; width: 0; min-width: max(100%, 20em); opacity: .7; }
.ld-audit .scroll { max-height: 720px; overflow: auto; }
.ld-audit table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
.ld-audit th, .ld-audit td { padding: 2px 9px; text-align: right; }
.ld-audit .name { text-align: left; font-weight: normal; max-width: 20em; overflow-wrap: anywhere; }
.ld-audit thead th { position: sticky; top: 0; background: Canvas; font-weight: 600; vertical-align: bottom; }
.ld-audit tbody tr { border-top: 1px solid #8882; }
.ld-audit .matrix td { text-align: center; padding: 2px 4px; min-width: 1.8em; }
.ld-audit .matrix thead th { padding: 4px 0; text-align: center; font-weight: normal; }
.ld-audit .matrix thead span { writing-mode: vertical-rl; rotate: 180deg; max-height: 10em; overflow: hidden;
  white-space: nowrap; text-overflow: ellipsis; }
.ld-audit .pairs { display: flex; flex-wrap: wrap; gap: 16px 40px; }
.ld-audit .pairs figure, .ld-audit .pairs .picture { width: 260px; }
.ld-audit .pairs .picture { height: 200px; }
.ld-audit figure:has(div.picture), .ld-audit div.picture { width: 290px; }
"""
_RIGHT, _WRONG = "42 148 85", "220 68 55"


def whole_page(title: str, summary: str, figures: Mapping[str, float], sections: Iterable[str]) -> str:
    """A document with a sentence, its main figures, and sections."""
    cards = "".join(
        f'<div class="finding"><b>{_number(value)}</b>{html(name)}</div>' for name, value in figures.items()
    )
    body = (
        f'<div class="ld-audit {NO_MATH}"><style>{page.STYLE}{_STYLE}</style><p>{html(summary)}</p>'
        f'<div class="headline">{cards}</div><div class="sections">{"".join(sections)}</div></div>'
    )
    return page.page(title, body)


def section(heading: str, remark: str, body: str) -> str:
    """A heading and a sentence above `body`, which is markup."""
    return f"<section><h2>{html(heading)}</h2><p>{html(remark)}</p>{body}</section>"


def table(columns: Mapping[str, Sequence[str] | np.ndarray], order: np.ndarray) -> str:
    """The rows `order` of some columns. Numbers are in arrays, and names in lists."""
    head = ""
    for heading, column in columns.items():
        head += f"<th>{html(heading)}</th>" if isinstance(column, np.ndarray) else _name(heading, "th")
    lines = []
    for row in order.tolist():
        values = [column[row] for column in columns.values()]
        cells = [_name(value, "td") if isinstance(value, str) else f"<td>{_number(value)}</td>" for value in values]
        lines.append(f"<tr>{''.join(cells)}</tr>")
    return f'<div class="scroll"><table><thead><tr>{head}</tr></thead><tbody>{"".join(lines)}</tbody></table></div>'


def confusion_table(names: Sequence[str], counts: np.ndarray, totals: np.ndarray) -> str:
    """(C, C) counts by true and predicted class, shaded by their share of the true class's (C,) `totals`."""
    head = "".join(f'<th title="{html(name)}"><span>{html(name)}</span></th>' for name in names)
    lines = []
    for true, name in enumerate(names):
        cells = [_name(name, "td")]
        for predicted, count in enumerate(counts[true].tolist()):
            colour = _RIGHT if predicted == true else _WRONG
            if count:
                shade = 0.1 + 0.65 * count / totals[true]
                cells.append(f'<td style="background: rgb({colour} / {shade:.2f})">{count:,}</td>')
            else:
                cells.append("<td></td>")
        lines.append(f"<tr>{''.join(cells)}</tr>")
    head, body = f"<thead><tr><th></th>{head}</tr></thead>", f"<tbody>{''.join(lines)}</tbody>"
    return f'<div style="overflow-x: auto"><table class="matrix">{head}{body}</table></div>'


def gallery(tiles: Iterable[Tile]) -> str:
    """Pictures or texts with their captions, whose last line is the row's name."""
    figures = []
    for tile in tiles:
        *lines, name = map(html, tile.caption)
        caption = "<br>".join([*lines, f'<span class="facts">{name}</span>'])
        figures.append(
            f"<figure>{page.picture_tag(tile)}<figcaption>{caption}{page.legend_tag(tile)}</figcaption></figure>"
        )
    return f'<div class="items">{"".join(figures)}</div>'


def side_by_side(galleries: Iterable[str]) -> str:
    """Small galleries in lines, none of which is split between two lines."""
    return f'<div class="pairs">{"".join(galleries)}</div>'


def _name(text: str, tag: str) -> str:
    return f'<{tag} class="name">{html(text)}</{tag}>'


def _number(value: float) -> str:
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if np.isnan(value):
        return "n/a"
    if 0 < abs(value) < 0.001:
        return f"{value:.2e}"
    return f"{value:,.4f}"
