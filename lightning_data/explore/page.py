"""A report as HTML that holds its own pictures and styles, for a browser or a notebook."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from lightning_data.explore.findings import KINDS, Finding, Item
from lightning_data.explore.regions import HATCHES, STRAY
from lightning_data.explore.summaries import NO_MATH, html
from lightning_data.explore.tiles import Tile

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ITEMS = 6  # of a finding
_SIDE = 240
_MOST_LETTERS = 300
_MOST_REGIONS = 6  # in the legend of a picture
_STRIPES = "repeating-linear-gradient(135deg, {} 0 2px, {} 2px 4px)"

# Colours are translucent or inherited, so that they suit a dark notebook as well as a light one.
STYLE = """
.ld-audit { font: 14px/1.45 system-ui, sans-serif; }
.ld-audit h2 { font-size: 17px; margin: 1.5em 0 .5em; }
.ld-audit nav a { display: inline-block; margin: 0 6px 6px 0; padding: 2px 11px; border-radius: 99px;
  background: #8882; color: inherit; text-decoration: none; }
.ld-audit .scope { font-size: 13px; opacity: .8; }
.ld-audit .sections { display: flex; flex-wrap: wrap; column-gap: 28px; }
.ld-audit #unreadable + .findings figure { width: 350px; }
.ld-audit #unreadable + .findings .picture { display: none; }
.ld-audit .findings, .ld-audit .items { display: flex; flex-wrap: wrap; gap: 10px; }
.ld-audit .finding { border: 1px solid #8884; border-radius: 8px; padding: 10px; min-width: 0; }
.ld-audit .finding p { margin: 0; overflow-wrap: anywhere; }
.ld-audit .finding p:not(:last-child) { margin-bottom: 8px; width: 0; min-width: 100%; font-size: 13px; }
.ld-audit figure { width: 170px; margin: 0; font-size: 12px; overflow-wrap: anywhere; }
.ld-audit .picture { display: block; box-sizing: border-box; width: 170px; height: 140px; margin-bottom: 5px;
  background: #8882; border-radius: 4px; overflow: hidden; }
.ld-audit div.picture { padding: 6px; }
.ld-audit .legend span { display: inline-block; margin-right: 7px; }
.ld-audit .legend i { display: inline-block; width: 9px; height: 9px; margin-right: 3px; border: 1px solid #8888; }
.ld-audit .facts { opacity: .7; }
.ld-audit .excluded { color: #dc4437; font-weight: 600; }
.ld-audit .kept { color: #2a9455; font-weight: 600; }
"""


def page(title: str, body: str) -> str:
    """A whole document around some HTML."""
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
        f"<title>{html(title)}</title></head>"
        '<body style="max-width: 1200px; margin: 2em auto; padding: 0 1em; font-family: system-ui, sans-serif">'
        f'<h1 style="font-size: 24px; overflow-wrap: anywhere">{html(title)}</h1>'
        f"{body}</body></html>\n"
    )


def fragment(
    verdict: str,
    scope: Mapping[str, Sequence[str]],
    found: Mapping[str, Sequence[Finding]],
    picture: Callable[[Item], Tile],
    most: int,
) -> str:
    """The verdict, what was and was not looked for, and up to `most` findings of each kind with their pictures."""
    notes = [
        f'<p class="scope"><b>{heading}:</b> {html("; ".join(phrases))}.</p>' for heading, phrases in scope.items()
    ]
    links, sections = [], []
    for kind, findings in found.items():
        cards = "".join(_card(finding, picture) for finding in findings[:most])
        links.append(f'<a href="#{kind}">{KINDS[kind]} <b>{len(findings):,}</b></a>')
        body = f'<div class="findings">{cards}</div>{_more(findings, most)}'
        sections.append(f'<section><h2 id="{kind}">{KINDS[kind]}</h2>{body}</section>')
    return (
        f'<div class="ld-audit {NO_MATH}"><style>{STYLE}</style><p>{html(verdict)}</p>{"".join(notes)}'
        f'<nav>{"".join(links)}</nav><div class="sections">{"".join(sections)}</div></div>'
    )


def figure_tag(figure: "Figure") -> str:
    """A figure as an element."""
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return f'<img alt="plots" style="max-width: 100%" src="{_address(file, "png")}">'


def _card(finding: Finding, picture: Callable[[Item], Tile]) -> str:
    items = "".join(_figure(item, picture(item)) for item in finding.items[:_MOST_ITEMS])
    body = f'<div class="items">{items}{_more(finding.items, _MOST_ITEMS)}</div>' if items else ""
    return f'<div class="finding"><p>{html(finding.reason)}</p>{body}</div>'


def _figure(item: Item, tile: Tile) -> str:
    facts = f'<span class="facts">{html(" · ".join(item.facts))}</span> <span class="{item.fate}">{item.fate}</span>'
    caption = f"{html(item.name)}<br>{facts}{legend_tag(tile)}"
    return f"<figure>{picture_tag(tile)}<figcaption>{caption}</figcaption></figure>"


def legend_tag(tile: Tile) -> str:
    """The largest classes of a tile's label mask with their colours, as an element; "" if it has no mask."""
    if not tile.regions:
        return ""
    entries = []
    for region in sorted(tile.regions, key=lambda region: (region.label != STRAY, -region.share))[:_MOST_REGIONS]:
        swatch = _STRIPES.format(*HATCHES[region.label]) if region.label in HATCHES else region.colour or "none"
        entries.append(f'<span><i style="background: {swatch}"></i>{html(region.name)}</span>')
    return f'<div class="legend">{"".join(entries)}{_more(tile.regions, _MOST_REGIONS)}</div>'


def picture_tag(tile: Tile) -> str:
    """A tile's picture with its objects, or its text, as an element."""
    if isinstance(tile.content, str):
        return f'<div class="picture">{html(" ".join(tile.content[:_MOST_LETTERS].split()))}</div>'
    (width, height), image, file = tile.content.size, tile.content.copy(), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    small = max(image.size) < _SIDE / 3  # each pixel is seen, so JPEG's noise would be too
    image.save(file, kind := "png" if small else "jpeg")
    boxes = "".join(
        f'<path d="M{box.xyxy[0]:.1f} {box.xyxy[1]:.1f}H{box.xyxy[2]:.1f}V{box.xyxy[3]:.1f}H{box.xyxy[0]:.1f}Z" '
        f'fill="none" stroke="{box.colour}" stroke-width="1.5" vector-effect="non-scaling-stroke">'
        f"<title>{html(box.name)}</title></path>"
        for box in tile.boxes
    )
    skeletons = "".join(_line(bone.start, bone.end, bone.colour, 1) for bone in tile.bones)
    skeletons += "".join(_line(joint.xy, joint.xy, joint.colour, 3) for joint in tile.joints)
    style = f"image-rendering: {'pixelated' if small else 'auto'}"
    picture = f'<image width="{width}" height="{height}" style="{style}" href="{_address(file, kind)}"/>'
    return f'<svg class="picture" role="img" viewBox="0 0 {width} {height}">{picture}{boxes}{skeletons}</svg>'


def _line(start: Sequence[float], end: Sequence[float], colour: str, thickness: float) -> str:
    """An SVG line with round ends, which is a dot if it has no length."""
    return (
        f'<path d="M{start[0]:.1f} {start[1]:.1f}L{end[0]:.1f} {end[1]:.1f}" stroke="{colour}" '
        f'stroke-width="{thickness}" stroke-linecap="round" vector-effect="non-scaling-stroke"/>'
    )


def _address(file: io.BytesIO, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _more(shown: Sequence[object], most: int) -> str:
    return f'<p class="facts">and {len(shown) - most:,} more</p>' if len(shown) > most else ""
