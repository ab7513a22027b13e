"""The code in the README and the docs runs, and their links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.layouts import cifar10, cifar100, coco, imagefolder, imdb, kaggle, mnist, segmentation, voc, webdataset, yolo

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
HOW_DO_I = ROOT / "docs" / "how-do-i.md"  # its code has tests of its own
BLOCK = re.compile(r"(<!-- not run: .* -->\n)?```python\n((?s:.*?))```")


def code_of(page):
    return [code for skipped, code in BLOCK.findall(page.read_text("utf-8")) if not skipped]


@pytest.mark.filterwarnings("default::lightning_data.errors.DataWarning")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if code_of(page) and page != HOW_DO_I], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, samples, tmp_path, monkeypatch):
    for folder, layouts in {
        "data": [cifar10, cifar100, mnist, imdb],
        "photos": [imagefolder],
        "coco": [coco],
        "kaggle": [kaggle],
        "export": [yolo],
        "VOCdevkit": [voc],
        "shards": [webdataset],
        "roads": [segmentation],
    }.items():
        (tmp_path / folder).mkdir()
        for layout in layouts:
            layout.write(tmp_path / folder, samples)
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code in code_of(page):
        exec(compile(code, page.name, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text("utf-8"))):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text("utf-8")))
    assert listed == {page.name for page in PAGES[1:]}
