import json
import os
import pickle
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import lightning_data as ld
from tests.layouts.messy import photo

NAMES = ["<script>document.title='x'</script>", '"><img src=x onerror=alert(1)>', "$a_{$ \x1b[31m猫\udcff"]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.addresses, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def oddly_named(rows):
    source = rows([photo(0)] * 3, NAMES, label=[0, 1, 2], path=NAMES)
    return ld.DataModule(train=source, val_split=0)


def test_it_prints_each_finding_with_what_becomes_of_its_rows(report):
    lines = [line.split() for line in str(report).splitlines()]
    assert " ".join(lines[0]) == "9 findings in 47 train, 9 val rows. Excluding by this report leaves out 8."
    assert ["excluded", "train/dog/0.jpg"] in [line[:2] for line in lines]
    assert ["kept", "val/dog/leak.jpg"] in [line[:2] for line in lines]


def test_json_has_a_version_and_every_finding(report):
    saved = json.loads(report.to_json())
    assert (saved["version"], saved["ok"], saved["sizes"]) == (1, False, {"train": 47, "val": 9})
    kept = {"split": "val", "row": 8, "name": "val/dog/leak.jpg", "label": "dog", "size": [90, 120], "excluded": False}
    assert saved["leaks"][0]["items"][0] == kept
    assert saved["boxes"] == []


def test_a_page_holds_its_own_pictures(report):
    page = Page(report.to_html())
    assert page.tags.count("image") == 10
    assert all(address.startswith(("data:image/", "#")) for address in page.addresses)


def test_names_stay_text_everywhere(oddly_named):
    report = oddly_named.audit()
    for text in report.to_html(NAMES[0]), report._repr_html_(), oddly_named._repr_html_():
        page = Page(text.encode().decode())
        assert not {"script", "img"} & set(page.tags)
        assert NAMES[0] in page.text
        assert NAMES[1] in page.text
    for text in str(report), str(oddly_named):
        assert "\\x1b[31m猫\\udcff" in text
    assert report.show()._repr_png_()
    assert json.loads(report.to_json().encode())["exclusions"] == {"train": NAMES}


def test_a_browser_draws_the_pictures_of_a_page(tmp_path, rows, needs):
    needs(browser := shutil.which("chromium"), "Chromium")
    image = np.zeros((64, 64, 3), np.uint8)
    image[:32], image[32:] = (255, 0, 255), (0, 255, 255)
    report = ld.DataModule(train=rows([image, image], label=[0, 0]), val_split=0).audit()
    (tmp_path / "audit.html").write_text(report.to_html(), "utf-8")
    flags = "gpu", "quic", "background-networking", "component-update", "sync"
    command = [browser, "--headless", "--no-first-run", *(f"--disable-{flag}" for flag in flags)]
    command += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command += [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"]
    subprocess.run([*command, (tmp_path / "audit.html").as_uri()], check=True, capture_output=True, timeout=180)
    pixels = np.asarray(Image.open(tmp_path / "page.png").convert("RGB"))
    assert (pixels == (255, 0, 255)).all(2).sum() == pytest.approx(2 * 140 * 70, rel=0.05)


def test_copies_are_shown_side_by_side(report, messy_folder):
    left, right = report.show("leaks").axes
    assert left.get_position().y0 == right.get_position().y0
    for axes, name in (left, "val/dog/leak.jpg"), (right, "train/dog/0.jpg"):
        assert axes.get_xlabel().startswith(name)
        assert np.abs(axes.images[0].get_array() - np.asarray(Image.open(messy_folder / name), int)).mean() < 1
    with pytest.raises(ValueError, match='Did you mean "leaks"'):
        report.show("leak")


def test_a_report_can_be_pickled(report):
    assert pickle.loads(pickle.dumps(report)) == report
