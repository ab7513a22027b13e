import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torch._subclasses.fake_tensor import FakeTensorMode
from torchvision.transforms import v2

import lightning_data as ld
from lightning_data.cli import main
from lightning_data.explore.similar import search
from lightning_data.explore.similar.descriptors import Describer
from lightning_data.explore.similar.shortlist import shortlist
from tests.layouts import coco, imdb, segmentation


def scene(seed, size=(120, 90)):
    coarse = np.random.default_rng(seed).integers(0, 256, (12, 12, 3), np.uint8)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)


def cropped(image):
    return image.crop((image.width // 10, 0, image.width, image.height * 6 // 7))


def unlabelled(rows, **splits):
    sources = {name: rows([np.asarray(image) for image in images]) for name, images in splits.items()}
    return ld.DataModule(**sources, returns=("image",), val_split=None if "val" in splits else 0)


def pairs(report):
    return [tuple((item.split, item.row) for item in found.items) for found in report.similar]


@pytest.fixture
def folder(tmp_path):
    images = {f"train/a/{n}.png": scene(n) for n in range(5)}
    images |= {
        "val/a/0.png": scene(5),
        "val/a/copy.png": ImageOps.mirror(cropped(scene(3))),
        "val/a/same.png": scene(1),
    }
    for name, image in images.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(tmp_path / name)
    return tmp_path


def test_85_of_100_cropped_mirrored_and_recoloured_images_are_among_the_first_100_suspects(samples):
    with np.load(samples / "cifar" / "cifar100.npz") as sample:
        train, test = sample["images"][sample["is_train"]], sample["images"][~sample["is_train"]]
    change = v2.Compose(
        [v2.RandomCrop(27), v2.Resize(32), v2.RandomHorizontalFlip(1), v2.ColorJitter(0.4, 0.4, 0.4, 0.1)]
    )
    with torch.random.fork_rng([]):
        torch.manual_seed(2020)
        chosen = torch.randperm(len(train))[:100].tolist()
        planted = [np.asarray(change(Image.fromarray(train[row]))) for row in chosen]
    data = ld.ArrayDataModule(train=train, test=np.concatenate([planted, test]), returns=("image",), val_split=0)
    report = data.audit(similar=True)
    expected = {(("test", place), ("train", row)) for place, row in enumerate(chosen)}
    assert len(expected & set(pairs(report)[:100])) >= 85
    scores = [found.score for found in report.similar]
    assert scores == sorted(scores, reverse=True)
    assert not any(item.excluded for found in report.similar for item in found.items)


def test_crops_of_photographs_of_any_size_come_first(samples, rows):
    photos = [Image.open(file).convert("RGB") for file in sorted(samples.glob("imagenet/*/*.JPEG"))[:30]]
    copies = [cropped(photo).reduce(2) for photo in photos[:5]]
    copies += [ImageOps.pad(cropped(photo), (200, 200)) for photo in photos[5:10]]
    report = unlabelled(rows, train=photos[:20], test=copies + photos[20:]).audit(similar=True)
    assert sorted(pairs(report)[:10]) == [(("test", row), ("train", row)) for row in range(10)]


def test_a_crop_that_was_enlarged_by_the_nearest_neighbour_scores_as_a_copy(rows):
    image = scene(0, (32, 32))
    copy = image.crop((2, 3, 29, 30)).resize((32, 32), Image.Resampling.NEAREST)
    assert unlabelled(rows, train=[image], test=[copy]).audit(similar=True).similar[0].score > 0.99


def test_any_two_splits_are_compared_and_either_may_hold_the_crop(rows):
    grey = np.asarray(cropped(scene(1)).convert("L"))[..., None].repeat(3, 2)
    splits = {"train": [cropped(scene(0)), scene(1), scene(7)], "val": [grey, scene(2)]}
    report = unlabelled(rows, **splits, test=[scene(0), cropped(scene(2))]).audit(similar=True, threshold=0.9)
    assert sorted(pairs(report)) == [(("test", 0), ("train", 0)), (("test", 1), ("val", 1)), (("val", 0), ("train", 1))]
    assert report.exclusions == {"train": [0, 1], "val": [1]}
    assert not any(found.mirrored for found in report.similar)


def test_every_training_copy_of_a_test_image_is_listed_and_no_prediction_row_is_excluded(rows):
    crops = [scene(0).crop((n, n % 4 * 3, 100 + n, 90)) for n in range(20)]
    data = unlabelled(rows, train=crops, test=[scene(0), scene(1)], predict=[cropped(scene(1))])
    report = data.audit(similar=True, threshold=0.9)
    assert report.exclusions == {"train": list(range(20))}
    assert (("test", 1), ("predict", 0)) in pairs(report)


def test_a_pair_is_excluded_only_from_the_threshold_on_and_a_leak_is_not_listed_again(folder):
    data = ld.ImageFolderDataModule(folder)
    report = data.audit(similar=True)
    (found,) = report.similar
    assert [item.name for item in found.items] == ["val/a/copy.png", "train/a/3.png"]
    assert found.mirrored
    assert report.exclusions == data.audit(similar=True, threshold=1).exclusions == {"train": ["train/a/1.png"]}
    strict = data.audit(similar=True, threshold=found.score)
    assert ld.ImageFolderDataModule(folder, exclude=strict).indices().tolist() == [0, 2, 4]
    left, right = report.show("similar").axes
    assert left.get_position().y0 == right.get_position().y0


def test_the_command_writes_the_pairs_as_json_and_on_a_page(folder, tmp_path_factory, capsys):
    page = tmp_path_factory.mktemp("out") / "audit.html"
    command = ["audit", str(folder), "--allow", "leaks", "--similar"]
    assert main([*command, "--threshold", "0.9", "--json", "--html", str(page)]) == 1
    saved = json.loads(capsys.readouterr().out)
    assert [item["excluded"] for item in saved["similar"][0]["items"]] == [False, True]
    assert "excluded from 0.9" in saved["looked_for"]["similar"]
    assert "val/a/copy.png" in page.read_text("utf-8")
    assert main([*command, "--allow", "similar"]) == 0


def test_a_report_says_what_it_looked_for_and_what_not(report):
    assert {"leaks", "conflicts", "tiny"} <= report.looked_for.keys()
    assert "boxes" not in report.looked_for
    assert json.loads(report.to_json())["not_looked_for"] == report.not_looked_for
    for text in " ".join(str(report).split()), report.to_html():
        looked, not_looked = text.split("Not looked for:")
        assert report.looked_for["leaks"] in looked
        assert "similar=True" in not_looked


def test_it_claims_no_search_that_the_data_does_not_allow(rows):
    report = unlabelled(rows, train=[scene(0)]).audit()
    assert {"leaks", "conflicts"} <= report.not_looked_for.keys() - report.looked_for.keys()


@pytest.mark.parametrize(
    ("layout", "module", "kind"), [(coco, "CocoDataModule", "boxes"), (segmentation, "SegmentationDataModule", "masks")]
)
def test_other_image_tasks_are_searched(layout, module, kind, samples, tmp_path):
    layout.write(tmp_path, samples)
    assert {"similar", kind} <= getattr(ld, module)(tmp_path).audit(similar=True).looked_for.keys()


def test_odd_and_blank_images_are_no_suspects(rows):
    ramp = np.arange(200, dtype=np.uint8)[:, None, None].repeat(3, 2)
    blank = np.zeros((9, 9, 3), np.uint8)
    for train in [blank], [ramp, ramp.transpose(1, 0, 2), blank]:
        assert unlabelled(rows, train=train, test=[scene(0, (2, 3)), blank]).audit(similar=True).similar == []


def test_what_cannot_be_searched_is_refused_before_it_is_read(rows, samples, tmp_path):
    imdb.write(tmp_path, samples)
    with pytest.raises(ValueError, match="this data is text"):
        ld.IMDBDataModule(tmp_path, returns=("text",)).audit(similar=True)
    with pytest.raises(ValueError, match="has only train"):
        unlabelled(rows, train=[scene(0)]).audit(similar=True)
    many = np.zeros((1_000_001, 1, 1), np.uint8)
    with pytest.raises(ValueError, match="The data has 2,000,002 rows"):
        ld.ArrayDataModule(train=many, test=many, returns=("image",), val_split=0).audit(similar=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"threshold": 0.9}, "Pass similar=True"),
        ({"similar": 0.9}, "must be True or False"),
        *(({"similar": True, "threshold": bad}, "must be a score") for bad in (0, 90, "0.9", True, float("nan"))),
    ],
)
def test_wrong_arguments_are_refused(arrays, arguments, message):
    with pytest.raises(ValueError, match=message):
        ld.ArrayDataModule(train=arrays).audit(**arguments)


def test_each_step_stays_on_a_fake_gpu():
    device = torch.device("cuda:0")
    with FakeTensorMode():
        pictures = torch.empty((4, 3, 32, 32), dtype=torch.uint8, device=device)
        descriptors = Describer.fitted(pictures)(pictures)
        listed = shortlist(descriptors.cpu(), descriptors.cpu(), device)
        scores, _ = search._compare(pictures.unflatten(0, (2, 2)), descriptors.unflatten(0, (2, 2)))
    assert listed.device == scores.device == device
