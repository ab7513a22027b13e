"""Each part runs in a process of its own and has a deadline, so that a crash or a hang costs only that part."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Part:
    """A Python command whose output is its result.

    Attributes:
        title: Heads the result.
        seconds: How long it may take. It also gets the time that the parts before it have left.
        arguments: Of ``python``.
        is_test: It is pytest, of whose output only the summary is kept. Other parts print Markdown.
    """

    title: str
    seconds: float
    arguments: Sequence[str]
    is_test: bool = False


class Outcome(NamedTuple):
    passed: bool
    markdown: str


def run_all(
    parts: Mapping[str, Part], variables: Mapping[str, str], timed: bool = True
) -> Iterator[tuple[str, Outcome]]:
    """Run the parts in turn, with some more environment variables. A part that fails does not stop the next."""
    deadline = time.monotonic()
    for name, part in parts.items():
        deadline += part.seconds
        print(f"== {part.title}", file=sys.stderr, flush=True)
        yield name, _run(part, variables, deadline - time.monotonic() if timed else None)


def _run(part: Part, variables: Mapping[str, str], seconds: float | None) -> Outcome:
    start = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:  # which also takes the files of a part that is killed
        output = Path(folder, "output")
        environment = {**os.environ, **variables, "TMPDIR": folder, "LIGHTNING_DATA_CACHE": f"{folder}/cache"}
        with output.open("w") as file:
            command = [sys.executable, "-u", *part.arguments]
            process = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=file, start_new_session=True)
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its workers
            process.wait()
        printed = output.read_text("utf-8").strip()
    if part.is_test:
        print(printed, file=sys.stderr, flush=True)
        printed = _summary(printed)
    verdict = {0: "done in", None: "stopped at its deadline, after"}.get(status, f"failed with status {status} after")
    return Outcome(status == 0, f"**{part.title}**: {verdict} {time.monotonic() - start:.0f} s.\n\n{printed}".strip())


def _summary(printed: str) -> str:
    """pytest's last line, and the tests that failed."""
    lines = printed.splitlines()
    kept = [line for line in lines[:-1] if line.startswith(("FAILED", "ERROR"))] + lines[-1:]
    return "\n".join(["```text", *kept, "```"])
