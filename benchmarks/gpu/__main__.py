"""Run the tests and measurements that need a GPU, within 8 minutes and without a network. See docs/gpu.md."""

import argparse
import re
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

from benchmarks.gpu.parts import ROOT, Part, run_all

_PAGE = ROOT / "docs" / "gpu.md"
_RESULTS = re.compile(r"(<!-- make gpu -->\n).*?(<!-- end -->)", re.DOTALL)
_PACKAGES = "braceexpand", "lightning", "msgspec", "numba", "platformdirs", "pycocotools", "timm", "torch", "xdist"
_TEST_PROCESSES = 8


def parts_for(device: str) -> dict[str, Part]:
    """The parts in their order. Their seconds add up to 465, and the first pays for compiling the kernels."""
    pytest = ["-m", "pytest", "-q", "--tb=short", "--disable-warnings", "-p", "no:cacheprovider"]
    if device == "cuda":
        pytest += ["--numprocesses", str(_TEST_PROCESSES), "--dist", "worksteal"]
    waits = "tests/gpu/test_waits.py"

    def measuring(name: str) -> list[str]:
        return ["-m", "benchmarks.gpu.feeding", name, device]

    return {
        "tests": Part("Batches, Trainers and strategies", 150, [*pytest, "tests/gpu", "--ignore", waits], is_test=True),
        "waits": Part("No batch makes the host wait", 45, [*pytest, waits], is_test=True),
        "resnet": Part("JPEGs into ResNet-50", 115, measuring("resnet")),
        "cifar": Part("Small images into a small network", 60, measuring("cifar")),
        "resident": Part("Experiment: a small data set on the device", 35, measuring("resident")),
        "decoding": Part("Experiment: decoding JPEGs on the device", 60, measuring("decoding")),
    }


def main() -> None:
    names = list(parts_for("cuda"))
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="run only these parts")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses, at tiny sizes")
    parser.add_argument("--output", type=Path, help="also write the results to this Markdown file")
    arguments = parser.parse_args()
    if missing := [name for name in _PACKAGES if find_spec(name) is None]:
        sys.exit(f"{sys.executable} cannot import {', '.join(missing)}: install this project with '.[dev]'.")
    heading = _heading(arguments.device)

    from lightning_data.files.storage import atomic

    def write(file: Path, text: str) -> None:
        with atomic(file) as draft:
            draft.write_text(text, "utf-8")

    sections, failures = [heading], []
    if arguments.output:
        write(arguments.output, f"{heading}\n")
    parts = {name: part for name, part in parts_for(arguments.device).items() if name in arguments.only}
    is_rehearsal = arguments.device == "cpu"
    for name, outcome in run_all(parts, {"LIGHTNING_DATA_TEST_DEVICE": arguments.device}, timed=not is_rehearsal):
        sections.append(outcome.markdown)
        if not outcome.passed:
            failures.append(name)
        if arguments.output:  # after each part, in case the machine goes away
            write(arguments.output, "\n\n".join(sections) + "\n")
    results = "\n\n".join(sections)
    print(f"\n{results}", flush=True)
    if failures:
        sys.exit(f"These parts failed: {', '.join(failures)}.")
    if not is_rehearsal and len(parts) == len(names):
        write(_PAGE, _RESULTS.sub(lambda found: f"{found[1]}{results}\n{found[2]}", _PAGE.read_text("utf-8")))


def _heading(device: str) -> str:
    """Name the machine, or stop if it has no GPU."""
    import torch

    if device == "cpu":
        return "A rehearsal on the CPU at tiny sizes. Its figures say nothing about a GPU."
    if not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device here, so nothing was run; --device cpu rehearses without one.")

    from benchmarks import report

    return f"Run on an {torch.cuda.get_device_name()} and {report.machine()}, with {report.software()}."


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the running part is stopped too
    main()
