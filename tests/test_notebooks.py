"""The notebooks run from top to bottom, and are stored with outputs that a repository browser shows."""

import base64
import io
import re

import nbformat
import pytest
from PIL import Image

from notebooks.refresh import NOTEBOOKS, code_cells, executed

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)

OF_THE_MACHINE = {
    "an absolute path": r"""(^|[\s'"=(])(/|~/|[A-Z]:\\)\w""",
    "a progress bar": r"\r|it/s|%\|",
    "a terminal's colours": r"\x1b",
    "a warning": r"Warning",
    "an address in memory": r"at 0x",
}


def forms(cell):
    """The kind and the content of each output of a cell."""
    for output in cell.outputs:
        if output.output_type == "stream":
            yield output.name, output.text
        else:
            yield from output.data.items()


def kinds(notebook):
    return [[kind for kind, _ in forms(cell)] for cell in code_cells(notebook)]


def check_is_fit_to_store(notebook):
    pictures = 0
    for cell in code_cells(notebook):
        for kind, content in forms(cell):
            assert kind in ("image/png", "text/plain", "stdout")
            if kind == "image/png":
                pictures += 1
                assert len(Image.open(io.BytesIO(base64.b64decode(content))).getcolors()) > 1
            else:
                assert [what for what, pattern in OF_THE_MACHINE.items() if re.search(pattern, content)] == [], content
    assert pictures >= 2
    assert len(nbformat.writes(notebook).encode()) < 200_000


@each_notebook
def test_a_notebook_is_stored_small_with_its_pictures_and_nothing_of_the_machine(path):
    notebook = nbformat.read(path, as_version=4)
    check_is_fit_to_store(notebook)
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1))


@each_notebook
def test_a_notebook_runs_to_outputs_like_the_stored_ones_and_leaves_no_file_behind(path, tmp_path):
    notebook = executed(path, tmp_path)
    check_is_fit_to_store(notebook)
    assert kinds(notebook) == kinds(nbformat.read(path, as_version=4)), "run `make notebooks`"
    assert not list(tmp_path.iterdir())


def test_a_notebook_that_points_at_other_data_is_not_refreshed(tmp_path):
    notebook = nbformat.read(NOTEBOOKS[0], as_version=4)
    code_cells(notebook)[0].source = 'DATA_DIR = "private"'
    nbformat.write(notebook, tmp_path / "mine.ipynb")
    with pytest.raises(ValueError, match="your own data"):
        executed(tmp_path / "mine.ipynb", tmp_path)
