"""Measure everything, and rewrite the figures of docs/performance.md.

``python -m benchmarks workloads resume`` rewrites only those sections.
"""

import re
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context, set_start_method
from pathlib import Path

from benchmarks import report
from lightning_data.files.storage import atomic

_PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
_SECTION = r"(<!-- figures: {} -->\n).*?(<!-- end -->)"


def main() -> None:
    for name in sys.argv[1:] or re.findall(r"<!-- figures: (\w+) -->", _PAGE.read_text("utf-8")):
        # A fresh process, so that no benchmark inherits another's heap. Its workers start in the usual way.
        with ProcessPoolExecutor(1, get_context("spawn"), set_start_method, (None, True)) as process:
            figures = process.submit(report.section, name, _PAGE.with_suffix(".png")).result()
        print(figures, flush=True)
        before, start, end, after = re.split(_SECTION.format(name), _PAGE.read_text("utf-8"), flags=re.DOTALL)
        with atomic(_PAGE) as draft:
            draft.write_text(f"{before}{start}{figures}\n{end}{after}", "utf-8")


if __name__ == "__main__":
    main()
