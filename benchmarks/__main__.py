"""Measure everything, and rewrite the figures of docs/performance.md.

The page is written once, at the end, so that all its figures come from one run.
``python -m benchmarks workloads resume`` only prints those sections.
"""

import re
import shutil
import sys
import tempfile
import time
import traceback
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from pathlib import Path

from benchmarks import inputs, report
from lightning_data.files.storage import atomic

_PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
_SECTION = re.compile(r"<!-- figures: (\w+) -->\n.*?<!-- end -->", re.DOTALL)


def _measured(name: str, chart: Path) -> str:
    """The figures of one section, from a fresh process, so that no benchmark inherits another's heap."""
    start = time.monotonic()
    # The initializer lets that process start its own workers in the usual way.
    with ProcessPoolExecutor(1, get_context("spawn"), set_start_method, (None, True)) as process:
        figures = process.submit(report.section, name, chart).result()
    print(f"\n{name}, in {time.monotonic() - start:.0f} s:\n{figures}", flush=True)
    return figures


def _write(figures: dict[str, str], chart: Path) -> None:
    def filled(section: re.Match[str]) -> str:
        return f"<!-- figures: {section[1]} -->\n{figures[section[1]]}\n<!-- end -->"

    with atomic(_PAGE) as page, atomic(_PAGE.with_suffix(".png")) as picture:
        page.write_text(_SECTION.sub(filled, _PAGE.read_text("utf-8")), "utf-8")
        shutil.copyfile(chart, picture)


def main(chosen: list[str]) -> None:
    sections = _SECTION.findall(_PAGE.read_text("utf-8"))
    if unknown := set(chosen) - set(sections):
        sys.exit(f"There is no section {min(unknown)}. The sections are: {', '.join(sections)}.")
    if not inputs.SAMPLES.is_dir():
        sys.exit(f"The sample data is not in {inputs.SAMPLES}. Set LIGHTNING_DATA_SAMPLES to its folder.")
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(folder, "chart.png")
        figures, failed = {}, []
        for name in chosen or sections:
            try:
                figures[name] = _measured(name, chart)
            except Exception:  # a long run should show every fault, not only its first
                traceback.print_exc()
                failed.append(name)
        if failed:
            sys.exit(f"The page is unchanged, because these sections failed: {', '.join(failed)}.")
        if not chosen:
            _write(figures, chart)


if __name__ == "__main__":
    main(sys.argv[1:])
