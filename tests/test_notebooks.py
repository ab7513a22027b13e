"""The notebooks run from top to bottom, and are stored clean."""

from pathlib import Path

import nbclient
import nbformat
import pytest

NOTEBOOKS = sorted((Path(__file__).resolve().parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_draws_pictures_and_leaves_no_file_behind(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert code[0].source.startswith("DATA_DIR = None")
    assert not any(cell.outputs or cell.execution_count for cell in code)

    nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    assert sum("image/png" in output.get("data", {}) for cell in code for output in cell.outputs) >= 2
    assert not list(tmp_path.iterdir())
