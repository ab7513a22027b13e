"""Run the notebooks, and store their outputs in a form that a repository browser shows: ``make notebooks``.

Paths of notebooks may be given, to refresh only those.
"""

import base64
import io
import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode
from PIL import Image

NOTEBOOKS = sorted(Path(__file__).resolve().parent.glob("*.ipynb"))

_SCRATCH = re.compile(re.escape(str(Path(tempfile.gettempdir(), "tmp"))) + r"\w+")  # where a notebook draws its data


def executed(path: Path, working_folder: Path) -> NotebookNode:
    """The notebook after a run from top to bottom, with its outputs as they are to be stored."""
    notebook = nbformat.read(path, as_version=4)
    if not code_cells(notebook)[0].source.startswith("DATA_DIR = None"):
        raise ValueError(f"{path.name} would store pictures of your own data. Set its DATA_DIR back to None.")

    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    client.execute(cwd=working_folder)

    notebook.metadata.language_info = {"name": "python"}
    for cell in code_cells(notebook):
        # Logs and warnings describe the machine, not the data.
        cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
        for output in cell.outputs:
            if "data" in output:
                output.data, output.metadata = _picture_or_text(output.data), {}
    return notebook


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    """The cells that can have outputs."""
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def _picture_or_text(forms: dict[str, str]) -> dict[str, str]:
    """One form of an output. It is never HTML, whose styles and drawings a repository browser may strip."""
    if "image/png" in forms:
        return {"image/png": _with_a_palette(forms["image/png"])}
    return {"text/plain": _SCRATCH.sub("<folder>", forms["text/plain"])}


def _with_a_palette(png: str) -> str:
    """A base64 PNG file in 256 colours, which makes it several times smaller."""
    picture = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
    file = io.BytesIO()
    picture.quantize(256).save(file, "png", optimize=True)
    return base64.b64encode(file.getvalue()).decode()


if __name__ == "__main__":
    for path in [Path(argument) for argument in sys.argv[1:]] or NOTEBOOKS:
        with tempfile.TemporaryDirectory() as folder:
            nbformat.write(executed(path, Path(folder)), path)
        print(f"{path.name}: {path.stat().st_size // 1000} kB")
