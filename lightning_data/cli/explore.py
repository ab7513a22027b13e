"""The commands ``info``, ``show`` and ``audit``."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lightning_data.cli.arguments import parse, parse_any, parser_for, usual_split
from lightning_data.errors import check_choice, warn
from lightning_data.files.storage import atomic
from lightning_data.split_names import SPLITS


def main(command: str, argv: Sequence[str]) -> int:
    """Run a command, and return its exit status."""
    return {"info": _info, "show": _show, "audit": _audit}[command](argv)


def _info(argv: Sequence[str]) -> int:
    _, data = parse_any(parser_for("info", "Print the splits, classes, shape and ops, and what was left out."), argv)
    print(data.info())
    return 0


def _show(argv: Sequence[str]) -> int:
    parser = parser_for("show", "Write a picture of a batch as the model gets it, with its classes, boxes or masks.")
    parser.add_argument("-o", "--output", type=Path, default="batch.png", help="the file (default: %(default)s)")
    parser.add_argument("--split", choices=SPLITS, help="by default train")
    parser.add_argument("--index", type=int, help="show this row's original beside its augmentations")
    parser.add_argument("--count", type=int, help="the most rows or augmentations")
    parser.add_argument("--epoch", type=int, default=0, help="from 0")
    parser.add_argument("--step", type=int, default=0, help="the batch within the epoch, from 0")
    given, data = parse_any(parser, argv)

    from lightning_data.datamodules.base import DataModule

    if given.index is not None and given.step:
        warn("--step is not used, since --index shows one row and not a batch. Leave out one of them.")
    if isinstance(data, DataModule):
        split = given.split or usual_split(data)
        figure = data.show(split, index=given.index, count=given.count, epoch=given.epoch, step=given.step)
    elif given.index is not None:
        raise ValueError("--index names a row of one data set, and a CombinedDataModule has several. Leave it out.")
    else:
        figure = data.show(given.split or data._first_split, count=given.count, epoch=given.epoch, step=given.step)
    with _written(given.output) as draft:
        figure.savefig(draft, dpi=150, format=given.output.suffix[1:] or "png")
    print(f"Wrote {given.output}")
    return 0


def _audit(argv: Sequence[str]) -> int:
    parser = parser_for(
        "audit",
        "Look for unreadable files, copies, leaks between splits, scarce classes, tiny or blank images, faulty "
        "boxes or masks, and labels that are not read. The exit status is 0 if there are none, 1 if there are, and 2 "
        "if the audit could not be done.",
    )
    parser.add_argument("--json", action="store_true", help="print every finding as JSON, which exclude= can read")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write one page with the pictures")
    about = "also rank images across splits that may be cropped, shifted, mirrored or recoloured copies"
    parser.add_argument("--similar", action="store_true", help=about)
    about = "with --similar, exclude one row of each pair that has at least this score, such as 0.9"
    parser.add_argument("--threshold", type=float, metavar="SCORE", help=about)
    about = "a kind of finding that does not fail the audit, such as rare_classes; may be repeated"
    parser.add_argument("--allow", action="append", default=[], metavar="KIND", help=about)
    given, data = parse(parser, argv)

    from lightning_data.explore.findings import KINDS

    for kind in given.allow:
        check_choice("--allow", kind, list(KINDS))
    report = data.audit(similar=given.similar, threshold=given.threshold)
    print(report.to_json() if given.json else report)
    if given.html is not None:
        name = str(given.target).rstrip("/").rpartition("/")[2]  # a URL may begin with credentials
        with _written(given.html) as draft:
            draft.write_text(report.to_html(f"Audit of {name.rpartition('@')[2]}"), "utf-8")
    return 1 if report.findings.keys() - given.allow else 0


@contextmanager
def _written(path: Path) -> Iterator[Path]:
    try:
        with atomic(path.expanduser()) as draft:
            yield draft
    except OSError as error:
        raise ValueError(f"{path} cannot be written: {error.strerror}.") from None
