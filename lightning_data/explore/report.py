"""What an audit has found."""

import json
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from lightning_data.errors import check_choice, check_count, printable
from lightning_data.explore.findings import KINDS, Copies, Finding, Item, ScarceClass, SimilarPair
from lightning_data.explore.page import fragment, page
from lightning_data.explore.tiles import Tile
from lightning_data.splits.exclusions import REPORT_VERSION

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_PRINTED = 5  # findings of a kind, and rows of a finding
_WIDTH = 120  # letters
_COLUMNS = 6
_MOST_ON_PAGE, _MOST_IN_NOTEBOOK = 100, 8  # findings of a kind


@dataclass(frozen=True, repr=False)
class Report:
    """What `DataModule.audit` returns. Pass it as ``exclude=`` to leave out the items that are marked `excluded`.

    Attributes:
        sizes: The rows that were read in each split.
        unreadable: Rows that cannot be read or decoded.
        leaks: Groups of copies that lie in more than one split.
        similar: With ``similar=True``, pairs of images in different splits of which one may be a cropped, shifted,
            mirrored or recoloured copy of the other. The likeliest comes first.
        conflicts: Groups of copies that have more than one label. One may be a leak as well.
        duplicates: Groups of copies with one label, within one split.
        missing_classes: Classes that a labelled split lacks, apart from mere parents of other classes.
        rare_classes: Classes with at most a tenth of the training rows of the median class.
        tiny: Images with a side that is under 32 pixels, and under half of the median short side.
        blank: Images of one colour, and empty texts.
        boxes: Images with boxes that stuck out by a pixel or more, were dropped, are repeated, or are under a pixel
            wide or high.
        masks: Images with objects that have no mask, an empty one, or one that reaches far outside its box. For
            segmentation, masks that are missing, unreadable, empty or of another size, or have values of no class.
        keypoints: Mirror pairs that are unknown or doubtful, objects with no labelled point, and images with points
            outside the image or far outside their box.
        layout: Signs that the data is not read as it was meant, such as a table of labels that is not used.
        exclusions: For each of the data set's own splits, the paths or source rows to leave out.
        looked_for: What the audit has looked for, in words, by the attribute that holds such findings.
        not_looked_for: What it has not looked for, in words, by a short name.
    """

    sizes: Mapping[str, int]
    unreadable: Sequence[Finding]
    leaks: Sequence[Copies]
    conflicts: Sequence[Copies]
    duplicates: Sequence[Copies]
    missing_classes: Sequence[ScarceClass]
    rare_classes: Sequence[ScarceClass]
    tiny: Sequence[Finding]
    blank: Sequence[Finding]
    boxes: Sequence[Finding]
    exclusions: Mapping[str, list[str | int]]
    _picture: Callable[[Item], Tile] = field(compare=False)
    layout: Sequence[Finding] = ()
    masks: Sequence[Finding] = ()
    keypoints: Sequence[Finding] = ()
    similar: Sequence[SimilarPair] = ()
    looked_for: Mapping[str, str] = field(default_factory=dict)
    not_looked_for: Mapping[str, str] = field(default_factory=dict)

    @property
    def findings(self) -> dict[str, Sequence[Finding]]:
        """The kinds that have any, by attribute name."""
        return {kind: getattr(self, kind) for kind in KINDS if getattr(self, kind)}

    @property
    def ok(self) -> bool:
        """Whether nothing was found."""
        return not self.findings

    def show(self, kind: str | None = None, *, count: int = 6) -> "Figure":
        """A matplotlib figure with a row of pictures for each group of copies, and for each other kind of finding.

        Args:
            kind: Only that attribute's findings, such as ``"leaks"``.
            count: The most findings of each kind.
        """
        from lightning_data.explore.figures import strips

        if kind is not None:
            check_choice("kind", kind, list(KINDS))
        check_count("count", count)
        rows: list[tuple[str, Sequence[Item]]] = []
        for name, findings in self.findings.items():
            if kind in (None, name):
                rows += _strips(f"{KINDS[name]} ({len(findings):,})", findings[:count])
        return strips([(heading, list(map(self._picture, items))) for heading, items in rows], self._verdict, _COLUMNS)

    def to_json(self) -> str:
        """Every finding. ``exclude=`` also takes a ``.json`` file that holds this."""
        findings = {kind: [asdict(finding) for finding in getattr(self, kind)] for kind in KINDS}
        head = {"version": REPORT_VERSION, "ok": self.ok, "sizes": self.sizes}
        scope = {"looked_for": self.looked_for, "not_looked_for": self.not_looked_for}
        return json.dumps({**head, **scope, **findings, "exclusions": self.exclusions}, indent=2)

    def to_html(self, title: str = "Audit") -> str:
        """One page that holds its pictures, and needs no script or network."""
        return page(title, self._fragment(_MOST_ON_PAGE))

    @property
    def _verdict(self) -> str:
        rows = ", ".join(f"{size:,} {split}" for split, size in self.sizes.items())
        if self.ok:
            return f"Nothing found in {rows} rows."
        found, excluded = (sum(map(len, by_name.values())) for by_name in (self.findings, self.exclusions))
        return f"{found:,} finding{'s' * (found > 1)} in {rows} rows. Excluding by this report leaves out {excluded:,}."

    @property
    def _scope(self) -> dict[str, list[str]]:
        return {"Looked for": list(self.looked_for.values()), "Not looked for": list(self.not_looked_for.values())}

    def __repr__(self) -> str:
        lines = [self._verdict]
        for kind, findings in self.findings.items():
            lines += ["", f"{KINDS[kind]} ({len(findings):,})"]
            for finding in findings[:_PRINTED]:
                lines.append(f"  {finding.reason}")
                lines += [f"    {i.fate:<9} {i.name}  ({', '.join(i.facts)})" for i in finding.items[:_PRINTED]]
                lines += _more(finding.items, "    ")
            lines += _more(findings, "  ")
        lines.append("")
        for heading, phrases in self._scope.items():
            lines += textwrap.wrap(f"{heading}: {'; '.join(phrases)}.", _WIDTH, subsequent_indent="  ")
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        return self._fragment(_MOST_IN_NOTEBOOK)

    def _fragment(self, most: int) -> str:
        return fragment(self._verdict, self._scope, self.findings, self._picture, most)


def _more(printed: Sequence[Any], indent: str) -> list[str]:
    return [f"{indent}and {len(printed) - _PRINTED:,} more"] if len(printed) > _PRINTED else []


def _strips(title: str, findings: Sequence[Finding]) -> list[tuple[str, Sequence[Item]]]:
    """A row of pictures for each finding, except that the findings about single rows share theirs."""
    strips: list[tuple[str, Sequence[Item]]] = []
    singles = []
    for finding in findings:
        if len(finding.items) == 1:
            singles.append(finding.items[0])
        else:
            strips.append((f"{title}: {finding.reason}", finding.items[:_COLUMNS]))
    for start in range(0, len(singles), _COLUMNS):
        strips.append(("" if start else title, singles[start : start + _COLUMNS]))
    return strips
