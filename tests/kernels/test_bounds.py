"""Kernels stay inside their arrays. Each run is a process of its own, since the checks are compiled in."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import lightning_data

CHECKOUT = Path(__file__).parents[2]


def checked_run(module, *arguments, check="1"):
    command = [sys.executable, "-m", f"tests.kernels.{module}", *arguments]
    env = os.environ | {"NUMBA_BOUNDSCHECK": check, "NUMBA_OPT": "0"}  # optimising would take longer than the run
    result = subprocess.run(command, cwd=CHECKOUT, env=env, capture_output=True, text=True, timeout=500)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_no_damaged_jpeg_leads_outside_an_array():
    outcomes = checked_run("mutations", "15000", "0")
    assert min(outcomes["decoded"], outcomes["irregular"], outcomes["not baseline"]) > 1000


def test_the_check_catches_each_raw_access_that_is_one_element_outside():
    unchecked = checked_run("overreach", check="0")  # first, so that its cached code could be mistaken for checked code
    assert not any(any(caught) for caught in unchecked.values())
    for access, caught in checked_run("overreach").items():
        assert caught == [True, False, False, True], access


def test_raw_addresses_are_made_only_where_they_are_checked():
    """Any other is either inside a vector that `vector_at` has checked, or a prefetch, which touches no memory."""
    files = sorted((Path(lightning_data.__file__).parent / "kernels").glob("*.py"))
    functions = [body for file in files for body in re.split(r"^def ", file.read_text("utf-8"), flags=re.MULTILINE)]
    assert {body.split("(")[0] for body in functions if ".gep(" in body} == {"vector_at", "_places", "prefetch"}
