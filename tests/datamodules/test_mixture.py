import copy
import csv
import json
import pickle
from collections import Counter

import numpy as np
import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.utils.class_weight import compute_class_weight

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.sampling.schedule import Step
from lightning_data.sampling.shard_layout import ShardLayout
from lightning_data.sources.arrays import ArraySource
from tests import painted_objects, painted_regions, trainers
from tests.layouts import coco
from tests.released import data as generated

FLOATS = T.ToRange(0, 1)
SHADES = {"ant": 40, "bee": 90, "cat": 140, "dog": 190}
MERGED = ["bee", "cat", "dog", "ant"]


def shaded(classes, count, side=4):
    """Images whose shade tells their class."""
    names = [classes[row % len(classes)] for row in range(count)]
    return np.stack([np.full((side, side, 3), SHADES[name], np.uint8) for name in names]), names


def member(classes, count, ops=(), side=4, **options):
    options = {"val": shaded(classes, 5, side), "recipe": ld.Recipe([*ops], [])} | options
    return ld.ArrayDataModule(shaded(classes, count, side), classes=list(classes), **options)


def pair(first=(), second=(), **options):
    members = {"real": member(["bee", "cat"], 12, first), "fake": member(["dog", "cat", "ant"], 30, second)}
    return ld.MixtureDataModule(members, **{"batch_size": 10, "num_workers": 0} | options)


def test_classes_are_merged_by_name_and_members_keep_their_own():
    data = pair()
    assert data.classes == MERGED
    for split in "train", "val":
        for images, labels in data.loader(split):
            assert images[:, 0, 0, 0].tolist() == [SHADES[MERGED[label]] for label in labels]
    assert data.members["fake"].targets()[:3].tolist() == [0, 1, 2]


def test_each_sample_has_the_transforms_of_its_member():
    data = pair(second=[T.RandomErasing(1.0, value=255)], returns={"x": "image", "from": "member", "path": "path"})
    batch = data.batch()
    assert (batch["x"].flatten(1).amax(1) == 255).tolist() == (batch["from"] == 1).tolist()
    assert [path.split("/")[0] for path in batch["path"]] == [["real", "fake"][n] for n in batch["from"]]


@pytest.mark.parametrize("options", [{}, {"shuffle": False}, {"repeats": 2}])
def test_shares_are_exact_and_a_member_repeats_no_row_before_all_have_come(options):
    data = pair(weights=[3, 1], returns=("index", "member"), **options)
    loader, streams = data.loader("train"), [[], []]
    for _ in range(6):
        index, members = map(torch.cat, zip(*loader, strict=True))
        assert members.bincount().tolist() == [30, 10]  # of the 40 that fill batches
        for place, number in list(zip(index.tolist(), members.tolist(), strict=True))[:: options.get("repeats", 1)]:
            streams[number].append(place)
    for stream, rows in zip(streams, [range(12), range(12, 42)], strict=True):
        for start in range(0, len(stream) - len(rows) + 1, len(rows)):
            assert sorted(stream[start : start + len(rows)]) == list(rows)


def test_without_weights_an_epoch_has_every_row_once():
    loader = pair(returns=["index"], drop_last=False).loader("train", epoch=3)
    assert sorted(torch.cat([index for (index,) in loader]).tolist()) == list(range(42))


@pytest.mark.parametrize("ending", [[], [T.RandomChoice([T.MixUp(), T.CutMix()])]])
def test_batches_are_the_same_on_any_workers_and_devices(ending):
    ops = [T.RandomCrop(4, 1), FLOATS, *ending]
    data = pair(ops, ops, weights=[1, 1], batch_size=None, global_batch_size=12)
    whole = list(data.loader("train", epoch=2))
    data.num_workers = 2 if ending else 0
    ranks = [data.loader("train", epoch=2, rank=rank, world_size=3) for rank in range(3)]
    for batch, *parts in zip(whole, *ranks, strict=True):
        for field, pieces in zip(batch, zip(*parts, strict=True), strict=True):
            assert torch.equal(field, torch.cat(pieces))


def test_mixup_pairs_rows_across_members_and_is_shown():
    ops = [FLOATS, T.MixUp(8.0)]
    data = pair(ops, ops, weights=[1, 1], returns=("image", "label", "member"), substeps=2)
    images, labels, members = data.batch()
    assert labels.shape == (2, 10, 4)
    assert (members[:, ::2] != members[:, 1::2]).any()
    shades = torch.tensor([SHADES[name] / 255 for name in MERGED])
    torch.testing.assert_close(images[..., 0, 0, 0], labels @ shades)
    assert data.show(count=4).axes


def test_labels_that_come_with_their_images_are_renumbered():
    images, _ = shaded(["dog", "bee"], 8)
    items = [(image, row % 2) for row, image in enumerate(images)]
    own = ld.TorchDatasetDataModule(items, items, classes=["dog", "bee"], recipe=ld.Recipe([], []))
    images, labels = ld.MixtureDataModule([member(["bee", "cat"], 8), own], batch_size=16).batch()
    assert images[:, 0, 0, 0].tolist() == [SHADES[MERGED[label]] for label in labels]


def test_tags_are_merged_and_scores_are_joined():
    images = np.zeros((4, 2, 2, 3), np.uint8)

    def of(task, *members):
        members = [ld.ArrayDataModule((images, own), task=task, val_split=0, classes=names) for own, names in members]
        return ld.MixtureDataModule(members, batch_size=8, shuffle=False)

    tags = of("multilabel", (np.tile([1, 1], (4, 1)), ["a", "b"]), (np.tile([1, 0], (4, 1)), ["c", "a"]))
    assert tags.batch()[1][:2].tolist() == [[1, 1, 0], [0, 0, 1]]
    tags.weights = [3, 1]
    assert tags.class_weights().tolist() == pytest.approx([1 / 3, 1 / 3, 3])
    scores = of("regression", (np.full(4, 0.5), ["age"]), (np.full(4, 2.5), ["age"]))
    assert scores.batch()[1].tolist() == [0.5, 2.5] * 4
    with pytest.raises(ld.DataError, match=r"the values .*age.*height"):
        of("regression", (np.full(4, 0.5), ["age"]), (np.full(4, 2.5), ["height"])).batch()


def test_class_weights_are_those_of_the_stream():
    data = pair(weights=[6, 1], batch_size=14)
    stream = torch.cat([labels for epoch in range(5) for _, labels in data.loader("train", epoch=epoch)]).numpy()
    assert data.class_weights().tolist() == pytest.approx(
        compute_class_weight("balanced", classes=np.arange(4), y=stream)
    )


def test_texts_need_one_vocabulary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generated.write_reviews()
    (tmp_path / "words.json").write_text(json.dumps({"film": 1, "good": 2}))

    def reviews(**options):
        return ld.IMDBDataModule("reviews", download=False, sequence_length=None, **options)

    members = [reviews(word_index="words.json"), reviews(word_index="words.json", eval_subset=2)]
    data = ld.MixtureDataModule(members, batch_size=100)
    assert data.decode(data.batch("test")[0]) == [
        text for own in members for batch in own.loader("test") for text in own.decode(batch[0])
    ]
    with pytest.raises(ValueError, match="same tokenizer=, or word_index="):
        ld.MixtureDataModule([reviews(), reviews(word_index="words.json")], batch_size=4).batch()


def test_captions_come_with_their_images(tmp_path):
    (tmp_path / "words.json").write_text(json.dumps({name: rank for rank, name in enumerate(SHADES, 1)}))

    def captioned(classes):
        images, names = shaded(classes, 6)
        options = {"text_column": "caption", "word_index": tmp_path / "words.json", "val_split": 0}
        return ld.DataModule(ArraySource(images, {"caption": names}), recipe=ld.Recipe([], []), **options)

    data = ld.MixtureDataModule([captioned(["ant", "bee"]), captioned(["dog"])], batch_size=12)
    images, tokens, _ = data.batch()
    assert images[:, 0, 0, 0].tolist() == [SHADES[text.split()[-1]] for text in data.decode(tokens)]


@pytest.fixture(scope="module")
def cocos(tmp_path_factory):
    """Two data sets with the same image ids, in which one category id is of different classes."""
    root = tmp_path_factory.mktemp("cocos")
    for name, categories in ("a", {1: "red", 2: "green"}), ("b", {1: "blue", 2: "red"}):
        for split, first_id in ("train2017", 1), ("val2017", 100):
            file = coco.painted(root / name / split, 5, first_id, categories)
            coco.save(file, root / name / "annotations" / f"instances_{split}.json")
    return root


def boxes(root, target_format, **options):
    common = {"target_format": target_format} | ({"pad_to": 96} if target_format == "padded" else {})
    members = [
        ld.CocoDataModule(root / name, recipe=ld.Recipe([ops, FLOATS], [ops, FLOATS]), **common)
        for name, ops in [("a", T.Resize((48, 64))), ("b", T.Resize((96, 80)))]
    ]
    return ld.MixtureDataModule(members, **{"batch_size": 4, "num_workers": 0} | options)


@pytest.mark.parametrize("target_format", ["torchvision", "huggingface", "padded", "yolo"])
def test_boxes_have_merged_labels_and_go_back_through_their_own_members_transforms(cocos, target_format):
    data, records = boxes(cocos, target_format), []
    for batch in data.loader("val"):
        samples = data.samples(batch)
        for sample in (sample for sample in samples if len(sample.xyxy)):
            x, y = sample.xyxy[-1].reshape(2, 2).mean(0).astype(int)
            assert ["red", "green", "blue"][sample.pixels[:, y, x].argmax()] == data.classes[sample.labels[-1]]
        ids, xyxy, labels = ([getattr(one, name) for one in samples] for name in ("image_id", "xyxy", "labels"))
        records += data.to_coco(ids, xyxy, [np.ones(len(own)) for own in xyxy], labels, box_format="xyxy_transformed")
    truth = COCO()
    truth.dataset = data.coco_ground_truth()
    truth.createIndex()
    scorer = COCOeval(truth, truth.loadRes(records), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert len(truth.imgs) == 10
    assert scorer.stats[0] == pytest.approx(1)


def test_padded_batches_are_filled_up_and_tell_the_member(cocos):
    data = boxes(cocos, "padded", eval_batch_size=6)
    assert [batch["label"]["member"].tolist() for batch in data.loader("val")] == [[0] * 5 + [1], [1] * 4 + [-1] * 2]
    data.substeps = 2
    assert data.batch()["inputs"].shape == (2, 4, 3, 96, 96)
    assert data.audit().sizes == {"train": 10, "val": 10}
    assert data.show().axes
    assert data.statistics().class_counts["train"].all()


@pytest.mark.parametrize("target_format", ["torchvision", "huggingface", "padded", "yolo"])
def test_masks_and_keypoints_are_those_that_each_member_serves_alone(target_format):
    options = {"target_format": target_format, "batch_size": 8} | ({"pad_to": 128} if target_format == "padded" else {})
    plain = painted_objects.served([FLOATS], **options)
    ops = [T.RandomHorizontalFlip(1.0), T.Resize((96, 112)), FLOATS]
    flipped = painted_objects.served(ops, painted_objects.Painted(1), **options)
    data = ld.MixtureDataModule([plain, flipped], batch_size=8, num_workers=0)
    alone = [sample for own in (plain, flipped) for sample in own.samples(own.batch("val"))[:4]]
    for sample, expected in zip(data.samples(data.batch("val")), alone, strict=True):
        for name in "pixels", "xyxy", "labels", "masks", "keypoints":
            assert np.shape(getattr(sample, name)) == np.shape(getattr(expected, name))
            assert np.allclose(getattr(sample, name), getattr(expected, name), atol=1e-3)


def masked(order, **options):
    """Painted regions whose labels are in some order of their colours."""
    names = [painted_regions.Painted.classes[value] for value in order]
    source = painted_regions.Painted()
    label_map = {value: label for label, value in enumerate(order)}
    return ld.DataModule(source, source, classes=names, label_map=label_map, recipe=ld.Recipe([], []), **options)


def test_masks_are_renumbered_and_padded_with_the_ignore_index():
    members = [masked([0, 1, 2, 3, 4], ignore_index=-100), masked([3, 0, 4, 1, 2], ignore_index=-100)]
    data = ld.MixtureDataModule(members, batch_size=8, returns=("image", "mask", "original_mask", "placement"))
    painted_regions.assert_on_their_regions(*data.batch()[:2], ignore_index=-100)
    _, masks, originals, placement = data.batch("val")
    scores = torch.nn.functional.one_hot(masks.clamp(min=0)).permute(0, 3, 1, 2).float()
    assert all(map(torch.equal, [own.argmax(0) for own in data.original_scores(scores, placement)], originals))
    assert torch.equal(
        data.val_dataloader().dataset.batcher.placement(data.indices("val")[:8], Step.of(np.arange(8))), placement
    )
    assert (
        data.statistics().class_counts["train"].tolist() == (2 * members[0].statistics().class_counts["train"]).tolist()
    )
    torch.testing.assert_close(data.class_weights(), members[0].class_weights())
    assert data.info().ignore_index == -100
    assert data.show().axes
    with pytest.raises(ValueError, match=r"ignore_index=-100, but member 1 has ignore_index=255"):
        ld.MixtureDataModule([members[0], masked(range(5))], batch_size=2).batch()


def test_an_audit_finds_a_leak_between_members_and_its_report_excludes_it():
    images = generated.noise(20, 16, 16, 3)
    first = ld.ArrayDataModule((images[:8], np.arange(8) % 2), (images[8:10], [0, 1]))
    second = ld.ArrayDataModule((images[9:17], np.arange(1, 9) % 2), (images[17:], [0, 1, 0]))
    data = ld.MixtureDataModule({"real": first, "fake": second}, batch_size=4)
    report = data.audit()
    assert [[item.name for item in leak.items] for leak in report.leaks] == [["real/val/1", "fake/train/0"]]
    assert data.statistics().mean == pytest.approx(images[[*range(8), *range(9, 17)]].mean((0, 1, 2)) / 255)
    data.exclude = report
    assert len(data.paths()) == 15
    assert not data.audit().leaks


def test_an_unreadable_file_is_skipped(tmp_path):
    recipe = ld.Recipe([T.Resize((4, 4))], [T.Resize((4, 4))])
    generated.write_photos(tmp_path)
    broken = sorted(tmp_path.rglob("*.png"))[0]
    broken.write_bytes(b"no image")
    photos = ld.ImageFolderDataModule(tmp_path, recipe=recipe, on_error="skip", val_split=0)
    data = ld.MixtureDataModule(
        [photos, member(["dog"], 4)], batch_size=4, drop_last=False, returns=["path"], num_workers=0
    )
    with pytest.warns(ld.DataWarning, match=broken.name):
        paths = [path for (own,) in data.loader("train") for path in own]
    assert set(data.paths()) - set(paths) == {f"0/{broken.relative_to(tmp_path).as_posix()}"}


def test_info_tells_the_shares_and_a_change_in_a_member_counts():
    data = pair(weights={"fake": 1, "real": 3})
    assert "member real: 12 rows, 75.0% of an epoch" in str(data.info())
    other = copy.deepcopy(data)
    data.members["fake"].train_subset = 9
    assert data.info().sizes["train"] == 21
    assert other.info().sizes["train"] == 42
    assert torch.equal(pickle.loads(pickle.dumps(data)).batch()[0], data.batch()[0])


def test_a_member_that_was_changed_wrongly_stays_refused():
    data = pair()
    data.members["real"].balance_classes = True
    for _ in range(2):
        with pytest.raises(ValueError, match="Member real has balance_classes"):
            data.batch()
    data.members["real"].balance_classes = False
    assert len(data.batch()[0]) == 10


def test_classes_cannot_be_set_on_a_mixture():
    data = pair()
    with pytest.warns(ld.DataWarning, match="no option classes"):
        data.classes = ["other"]
    assert data.classes == MERGED


def test_rows_without_labels_are_told_of():
    images, _ = shaded(["ant"], 8)
    plain = {"recipe": ld.Recipe([], []), "val_split": 0}
    members = {"real": member(["bee"], 8), "raw": ld.ArrayDataModule(images, **plain)}
    with pytest.warns(ld.DataWarning, match="Member raw has no training rows"):
        ld.MixtureDataModule(members, batch_size=4).batch()
    members["raw"] = ld.ArrayDataModule(shaded(["ant"], 8), test=images, predict=images[:2], **plain)
    notes = ld.MixtureDataModule(members, batch_size=4).info().notes
    assert notes["test"] == {"raw: rows left out for want of labels": 8}


def test_a_shown_sample_names_its_member():
    figure = pair(shuffle=False, weights=[1, 1]).show(count=2)
    texts = [text.get_text() for text in figure.findobj(lambda artist: hasattr(artist, "get_text"))]
    assert {"real: bee", "fake: dog"} <= set(texts)


def test_a_plain_data_set_has_each_row_once():
    samples = pair(returns=("image", "label", "member")).dataset()
    assert Counter(samples.collate_fn([samples[n] for n in range(42)])[2].tolist()) == {0: 12, 1: 30}


def test_predictions_name_the_member_and_the_merged_class(tmp_path):
    class Shade(trainers.L.LightningModule):
        def predict_step(self, batch):
            return (batch[0][:, 0, 0, :1] == torch.tensor([SHADES[name] for name in MERGED])).float()

    trainers.trainer(callbacks=[ld.PredictionFile(tmp_path / "out.csv")]).predict(Shade(), pair())
    lines = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))
    assert [(line["path"], line["prediction"]) for line in lines[4:6]] == [("real/val/4", "bee"), ("fake/val/0", "dog")]


class Doubling(ld.ArrayDataModule):
    def on_after_batch_transfer(self, batch, dataloader_idx):
        return 2 * batch[0], batch[1]


def sharded():
    source = ArraySource(shaded(["ant"], 8)[0], {"label": np.zeros(8, int)})
    source.shard_layout = ShardLayout(np.array([4, 4]))
    return ld.DataModule(source, val_split=0, classes=["ant"])


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (lambda: masked(range(5)), {}, "images with a label each, but member 1 has images with masks"),
        (lambda: member(["ant"], 8, side=6), {}, "3 x 4 x 4 uint8, but member 1 has train images of 3 x 6 x 6"),
        (lambda: member(["ant"], 8, [FLOATS]), {}, "uint8, but .* float32"),
        (lambda: member(["ant"], 8, [T.MixUp()]), {}, "end all with the same ops"),
        (lambda: member(["ant"], 8, [T.MixUp(), FLOATS]), {}, "only in the last ops"),
        (lambda: member(["ant"], 8, balance_classes=True), {}, "Member 1 has balance_classes"),
        (lambda: member(["ant"], 8, returns=["image"]), {}, "Pass returns to the mixture"),
        (lambda: member(["ant"], 8, task="multilabel"), {}, "multiclass labels, but member 1 has multilabel"),
        (lambda: ld.ArrayDataModule((shaded(["ant"], 8)[0], [0] * 8), val_split=0), {}, "name the numbers"),
        (lambda: member(["ant"], 8), {"val_split": 0.2}, "Pass it to each member"),
        (lambda: member(["ant"], 8), {"weights": [1]}, "a number for each of the 2"),
        (lambda: member(["ant"], 8), {"weights": [1, float("nan")]}, "a number for each of the 2"),
        (lambda: member(["ant"], 8), {"weights": [1, 1e-4]}, "Member 1 would get none"),
        (lambda: [1, 2], {}, r"members\[1\] must be a DataModule"),
        (pair, {}, "list those"),
        (lambda: Doubling(shaded(["ant"], 8)), {}, r"its own on_after_batch_transfer\(\)"),
        (lambda: member(["ant"], 8, [T.Views([], [])]), {}, "no Views in train_transforms, but member 1 has 2 Views"),
        (lambda: member(["ant"], 8), {"returns": ["age"]}, '^Member 0: returns names "age"'),
        (sharded, {}, "Member 1 is in shards"),
    ],
)
def test_what_cannot_be_mixed_is_refused_with_the_cause(other, options, message):
    with pytest.raises((ValueError, ld.DataError), match=message):
        ld.MixtureDataModule([member(["bee"], 8), other()], batch_size=4, **options).batch()


def test_a_members_own_batch_size_and_another_scaling_are_warned_of():
    with pytest.warns(ld.DataWarning, match="batch_size=8 of member 0 has no effect"):
        ld.MixtureDataModule([member(["bee"], 8, batch_size=8)], batch_size=4)
    members = [member(["bee"], 8, recipe=ld.Recipe([op], [op])) for op in (FLOATS, T.ToRange(-1, 1))]
    with pytest.warns(ld.DataWarning, match="in different units"):
        ld.MixtureDataModule(members, batch_size=4).batch()
