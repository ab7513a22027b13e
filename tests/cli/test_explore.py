import json
import re
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from lightning_data.cli import main
from lightning_data.cli.bench import enough_workers
from tests.copies import put
from tests.layouts import ade20k, cityscapes, coco, imagefolder, messy, segmentation, vocsegmentation


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("layout", "name"),
    [
        (imagefolder, "ImageFolderDataModule"),
        (coco, "CocoDataModule"),
        (segmentation, "SegmentationDataModule"),
        (cityscapes, "CityscapesDataModule"),
        (ade20k, "ADE20KDataModule"),
        (vocsegmentation, "VOCSegmentationDataModule"),
    ],
)
def test_a_folder_or_archive_is_told_apart_by_its_content(tmp_path, run, layout, name, packed):
    layout.write(tmp_path / "set", None)
    (tmp_path / "set/a_note.json").write_text('{"images": 3}')
    status, out, _ = run(f"info {shutil.make_archive('set', 'zip', '.', 'set') if packed else 'set'}")
    assert (status, out.split()[0]) == (0, name)


def test_voc_gives_its_boxes_unless_its_masks_are_asked_for(tmp_path, run):
    vocsegmentation.write(tmp_path / "set")
    (xml := tmp_path / "set/VOCdevkit/VOC2012/Annotations").mkdir()
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    for name in map(vocsegmentation.name_of, range(15)):
        (xml / f"{name}.xml").write_text(f"<annotation><object><name>cat</name>{box}</object></annotation>")
    assert run("info set")[1].split()[0] == "VOCDataModule"
    for option in "task=segmentation", "ignore_index=-1", "augmented=true":
        assert run(f"info set --data.{option}")[1].split()[0] == "VOCSegmentationDataModule"


def test_the_commands_take_a_label_map_and_the_folders_of_masks(tmp_path, run):
    for number in range(4):
        image, mask = (tmp_path / f"set/{folder}/{number}.png" for folder in ("a", "b"))
        segmentation.write_pair(image, mask, number, stored=[0, 80, 160, 240])
    target = "set --data.images=a --data.masks=b --data.val_split=0 --data.image_size=32"
    status, _, error = run(f"info {target}")
    assert (status, "0, 80, 160, 240" in error) == (2, True)
    target += ' --data.label_map={"0":"floor","80-160":"box","other":"ignore"}'
    assert "0 -> 0, 80-160 -> 1, other -> ignore" in run(f"info {target}")[1]
    assert run(f"show {target}")[0] == run(f"audit {target}")[0] == 0
    (tmp_path / "set/b/2.png").unlink()
    status, out, _ = run(f"audit {target}")
    assert (status, "a/2.png has no mask" in out) == (1, True)


def test_a_coco_file_is_not_taken_for_a_config(tmp_path, run):
    coco.write(tmp_path, None)
    assert re.search(r"train +6 rows", run("info annotations/instances_val2017.json --data.val_split=0")[1])


@pytest.mark.parametrize("line", ["digits --data.train_subset=100", "--data.train_subset 100 --config digits"])
def test_a_config_takes_overrides(run, line):
    assert re.search(r"train +100 of", run(f"info {line}")[1])


def test_show_writes_one_png(tmp_path, run):
    assert run("show digits --index 3 -o out/digit.png")[0] == 0
    assert [Image.open(path).format for path in (tmp_path / "out").iterdir()] == ["PNG"]


def test_audit_fails_on_findings_and_its_json_can_be_excluded(tmp_path, run):
    messy.write(tmp_path / "messy")
    status, out, _ = run("audit --json messy --html audit.html")
    assert (status, len(json.loads(out)["leaks"])) == (1, 1)
    assert "val/dog/leak.jpg" in (tmp_path / "audit.html").read_text("utf-8")
    (tmp_path / "audit.json").write_text(out)
    assert re.search(r"train +39 of 47", run("info messy --data.exclude=audit.json")[1])
    assert run("audit messy --data.exclude=audit.json --allow rare_classes")[0] == 1
    assert run("audit messy --data.exclude=audit.json --allow rare_classes --allow missing_classes")[0] == 0


def test_audit_passes_clean_data(run):
    status, out, _ = run("audit digits")
    assert (status, out.split()[:2]) == (0, ["Nothing", "found"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("audit digist", 'Did you mean "digits"'),
        ("info digits --data.batch_size=0", "batch_size=0"),
        ("show digits --step 9999", "step=9999"),
        ("show digits --count 1 -o file/batch.png", "file/batch.png cannot be written"),
        ("audit file", "file"),
        ("audit empty", "empty"),
    ],
)
def test_a_mistake_is_one_message_and_status_2(tmp_path, run, line, message):
    (tmp_path / "file").write_text("text")
    (tmp_path / "empty").mkdir()
    status, _, err = run(line)
    assert status == 2
    assert message in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "file"]


def test_help_imports_nothing_heavy():
    code = """if True:
        import contextlib, sys
        from lightning_data.cli import main
        for command in "info", "show", "audit", "bench":
            with contextlib.suppress(SystemExit):
                main([command, "--help"])
        assert not {"torch", "numpy", "matplotlib"} & sys.modules.keys()
    """
    out = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    assert re.findall(r"usage: lightning-data (\w+)", out) == ["info", "show", "audit", "bench"]


def test_bench_gives_a_rate_for_each_number_of_workers_and_shares_that_add_up(tmp_path, run):
    imagefolder.write(tmp_path / "photos", None)
    status, out, _ = run("bench photos --workers 0 1 --seconds 0.05")
    assert status == 0
    assert re.findall(r"^ +(\d) +[\d,]+$", out, re.MULTILINE) == ["0", "1"]
    shares = dict(re.findall(r"(\w+ing) +(\d+)%", out))
    assert list(shares) == ["reading", "decoding", "transforming", "finishing"]
    assert sum(map(int, shares.values())) == pytest.approx(100, abs=2)
    assert re.search(r"Use num_workers=[01] ", out)


def test_the_advice_is_the_fewest_workers_that_are_nearly_the_fastest():
    assert enough_workers({0: 100, 2: 190, 4: 370, 8: 400, 16: 350}) == 4


def test_storage_options_are_used_to_tell_what_a_url_holds(tmp_path, run):
    coco.write(tmp_path / "set", None)
    shutil.make_archive("packed", "zip", ".", "set")
    status, out, _ = run("info zip://set --data.storage_options.fo packed.zip")
    assert (status, out.split()[0]) == (0, "CocoDataModule")


def test_a_labels_file_outranks_a_coco_file_beside_it(tmp_path, run):
    put(tmp_path / "set", "a.png", "b.png")
    (tmp_path / "set/boxes.json").write_text('{"images": [{"file_name": "a.png"}]}')
    (tmp_path / "set/labels.csv").write_text("a,cat\nb,dog\n")
    assert '"cat", "dog"' in run("info set --data.labels_file labels.csv --data.val_split=0")[1]


def test_a_table_of_texts_is_a_target(run, tmp_path):
    (tmp_path / "reviews.csv").write_text("review,stars\n" + "".join(f"film {n},{n % 2 + 4}\n" for n in range(50)))
    status, out, _ = run("info reviews.csv --data.val_split=0.2")
    assert status == 0
    assert re.search(r'train +40 .*val +10 .*"4", "5"', out, re.DOTALL)
