"""The command ``index``."""

from collections.abc import Sequence
from pathlib import Path

from lightning_data.cli.arguments import parse, parser_for
from lightning_data.errors import printable_lines, warn


def main(command: str, argv: Sequence[str]) -> int:
    """Run the command, and return its exit status."""
    parser = parser_for(
        command,
        "Read WebDataset shards once, and store their lengths, keys and labels. The target is a folder, a pattern or "
        "a glob of shards, or a config.",
    )
    about = "the file to write, which index= then names (default: the cache, where it is found by itself)"
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=about)
    about = "a further field to store for every sample, such as json.label; may be repeated"
    parser.add_argument("--field", action="append", default=[], metavar="NAME", help=about)
    given, data = parse(parser, argv, expects_shards=True)

    from lightning_data.datamodules.webdataset import WebDatasetDataModule

    if not isinstance(data, WebDatasetDataModule):
        raise ValueError(f"Only WebDataset shards are indexed, and this data is read by {type(data).__name__}.")
    output = given.output and given.output.expanduser()
    entries = data._write_index(given.field, output)
    for entry in entries:
        if entry.fault:
            warn(f"{entry.name} {entry.fault} Only its first {entry.samples:,} samples are indexed.")
    samples = sum(entry.samples for entry in entries)
    print(printable_lines(f"Indexed {samples:,} samples of {len(entries):,} shards in {output or 'the cache'}"))
    return 1 if any(entry.fault for entry in entries) else 0
