"""Masks and keypoints in each target format, and in the models that the formats are for."""

import numpy as np
import pytest
import torch
import transformers
from torchvision.models.detection import KeypointRCNN, MaskRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import MultiScaleRoIAlign

from lightning_data import transforms as T
from tests.painted_objects import Painted, served

OPS = [T.RandomHorizontalFlip(), T.Resize(60, max_size=70), T.ToRange(0, 1)]


@pytest.mark.parametrize("target_format", ["huggingface", "padded"])
def test_every_format_holds_the_same_masks_and_keypoints(target_format):
    plain, other = served(OPS), served(OPS, target_format=target_format)
    for expected, sample in zip(plain.samples(plain.batch()), other.samples(other.batch()), strict=True):
        assert np.array_equal(sample.masks, expected.masks)
        np.testing.assert_allclose(sample.keypoints, expected.keypoints, atol=1e-4)


def test_a_sample_still_unpacks_into_five():
    data = served(OPS, masks=False, keypoints=False)
    sample = data.samples(batch := data.batch())[0]
    pixels, *_, image_id = sample
    assert len(sample) == 5
    assert pixels is sample.pixels
    assert image_id == sample.image_id
    assert sample.masks is None
    assert sample.keypoints is None
    assert not {"masks", "keypoints"} & set(batch[1][0])


def test_workers_give_the_same_masks_and_keypoints():
    source = Painted(count=8)
    alone, shared = (list(served(OPS, source, batch_size=4, num_workers=n).loader("train")) for n in (0, 1))
    torch.testing.assert_close(alone, shared, rtol=0, atol=0)


@pytest.mark.parametrize("target_format", ["torchvision", "huggingface", "padded", "yolo"])
def test_the_samples_of_a_plain_data_set_collate_to_the_batch(target_format):
    data = served(OPS, Painted(count=8), target_format=target_format)
    rows = data.dataset("val")
    torch.testing.assert_close(rows.collate_fn([rows[n] for n in range(8)]), data.batch("val"))


def test_padded_masks_that_would_fill_the_memory_are_refused():
    with pytest.raises(ValueError, match="169 MiB for each image"):
        served(OPS, target_format="padded", pad_to=1333)


def test_yolo_batches_have_shares_of_the_padded_image_and_small_masks_on_top():
    ops = [T.RandomCrop((50, 60)), T.ToRange(0, 1)]
    plain, yolo = served(ops), served(ops, target_format="yolo")
    batch = yolo.batch()
    assert batch["img"].shape == (4, 3, 64, 64)
    assert batch["masks"].shape == (4, 16, 16)
    for place, (expected, sample) in enumerate(zip(plain.samples(plain.batch()), yolo.samples(batch), strict=True)):
        order, own = np.argsort(-expected.masks.sum((1, 2)), kind="stable"), batch["batch_idx"] == place
        low, high = np.hsplit(expected.xyxy[order], 2)
        np.testing.assert_allclose(batch["bboxes"][own], np.hstack([(low + high) / 2, high - low]) / 64, atol=1e-6)
        np.testing.assert_allclose(batch["keypoints"][own], expected.keypoints[order] / [64, 64, 1], atol=1e-6)
        assert batch["cls"][own, 0].tolist() == (expected.labels[order] - 1).tolist()
        numbers, classes = np.zeros((2, 64, 64))
        for number, which in enumerate(order, 1):
            numbers[:50, :60][expected.masks[which]] = number
            classes[:50, :60][expected.masks[which]] = expected.labels[which] - 1
        assert np.array_equal(batch["masks"][place], numbers[2::4, 2::4])
        assert np.array_equal(batch["sem_masks"][place], classes[2::4, 2::4])
        np.testing.assert_allclose(sample.xyxy, expected.xyxy[order], atol=1e-4)
        assert np.array_equal(sample.masks[-1, 2::4, 2::4], expected.masks[order[-1], 2::4, 2::4])


def test_yolo_boxes_go_back_to_the_original_pixels():
    source = Painted()
    data = served(OPS, source, target_format="yolo", masks=False)
    batch = data.batch("val")
    boxes = [batch["bboxes"][batch["batch_idx"] == place] for place in range(4)]
    original = torch.cat(data.original_boxes(batch["image_id"], boxes, split="val"))
    np.testing.assert_allclose(original, source.box_annotations.xyxy, atol=1e-3)


def assert_learns(model, loss):
    loss.backward()
    assert loss.isfinite()
    assert any(p.grad is not None and p.grad.any() for p in model.parameters())


@pytest.mark.parametrize("part", ["mask", "keypoint"])
def test_torchvisions_models_take_the_batches(part):
    backbone = torch.nn.Conv2d(3, 8, 8, stride=8)
    backbone.out_channels = 8
    pool = MultiScaleRoIAlign(["0"], 7, 1)
    options = {
        "num_classes": 4,
        "min_size": 64,
        "max_size": 96,
        "rpn_anchor_generator": AnchorGenerator(((32,),), ((1.0,),)),
        "box_roi_pool": pool,
        "box_batch_size_per_image": 8,
        f"{part}_roi_pool": pool,
    }
    model = MaskRCNN(backbone, **options) if part == "mask" else KeypointRCNN(backbone, num_keypoints=3, **options)
    losses = model(*served(OPS, batch_size=2).batch())
    assert losses[f"loss_{part}"] > 0
    assert_learns(model, sum(losses.values()))


def test_mask2former_takes_the_batches():
    stages = ["stage1", "stage2", "stage3", "stage4"]
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=stages)
    widths = dict.fromkeys(["feature_size", "mask_feature_size", "hidden_dim", "encoder_feedforward_dim"], 32)
    config = transformers.Mask2FormerConfig(
        backbone_config=backbone, **widths, dim_feedforward=32, encoder_layers=1, decoder_layers=2, num_queries=5
    )
    config.num_labels, config.train_num_points = 3, 64
    model = transformers.Mask2FormerForUniversalSegmentation(config)
    batch = served(OPS, target_format="huggingface", batch_size=2).batch()
    assert not any(side % 32 for side in batch["pixel_values"].shape[2:])
    assert batch["mask_labels"][0].shape == (3, *batch["pixel_values"].shape[2:])
    assert_learns(model, model(**batch).loss)


def test_rt_detr_takes_the_batches():
    backbone = transformers.RTDetrResNetConfig(
        embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, layer_type="basic", out_indices=[2, 3, 4]
    )
    widths = dict.fromkeys(["encoder_hidden_dim", "encoder_ffn_dim", "d_model", "decoder_ffn_dim"], 32)
    channels = {"encoder_in_channels": [8] * 3, "decoder_in_channels": [32] * 3}
    config = transformers.RTDetrConfig(
        backbone_config=backbone, **widths, **channels, decoder_layers=2, num_queries=5, num_denoising=6, num_labels=3
    )
    model = transformers.RTDetrForObjectDetection(config)
    ops = [T.Resize((64, 64)), T.ToRange(0, 1)]
    batch = served(ops, target_format="huggingface", masks=False, keypoints=False, batch_size=2).batch()
    assert_learns(model, model(**batch).loss)
