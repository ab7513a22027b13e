"""`image_size`, `preprocess` and captions."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.models import Classifier
from lightning_data.sources.arrays import ArraySource
from tests.trainers import trainer


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(8):
        (folder := tmp_path / "photos" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        blocks = Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8))
        blocks.resize((300 + 40 * number, 260)).save(folder / f"{number}.{'png' if number == 0 else 'jpg'}")
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        (None, ld.recipes.imagenet(96)),
        ("vit", ld.recipes.vit(96)),
        ({"name": "simclr", "strength": 0.5}, ld.recipes.simclr(96, 0.5)),
        (ld.recipes.imagenet(), ld.recipes.imagenet(96)),
        ("plain", ld.Recipe([T.Resize((96, 96)), T.ToRange()], [T.Resize((96, 96)), T.ToRange()])),
    ],
)
def test_image_size_is_that_of_both_sides(photos, recipe, expected):
    options = {"val_split": 2, "batch_size": 4}
    data = ld.ImageFolderDataModule(photos, recipe=recipe, image_size=96, **options)
    for split in "train", "val":
        torch.testing.assert_close(
            data.batch(split), ld.ImageFolderDataModule(photos, recipe=expected, **options).batch(split)
        )


def test_image_size_resizes_small_images_and_pretrained_recipes_and_may_be_set_later():
    data = ld.CIFAR10DataModule("absent")
    data.image_size = 48
    assert data.dims == (3, 48, 48)
    data.recipe = {"name": "pretrained", "weights": "ResNet50_Weights.IMAGENET1K_V2"}
    data.image_size = 112
    assert data.preprocess(Image.new("RGB", (90, 70))).shape == data.dims == (3, 112, 112)
    with pytest.raises(ValueError, match="cannot tell how to resize"):
        data.recipe = ld.Recipe([T.Resize(40), T.RandomCrop(32)], [T.Resize(32)])


def test_a_subclass_keeps_its_own_attributes_that_are_named_like_later_options(arrays):
    class Older(ld.ArrayDataModule):
        def __init__(self):
            self.image_size = (3, 4)
            super().__init__(arrays)
            self.task = "pets"

        def setup(self, stage=None):
            self.sample_weights = [1, 2]

    data = Older()
    with pytest.warns(ld.DataWarning, match="self.sample_weights in setup.. is taken for the subclass's own"):
        data.setup()
    assert (data.image_size, data.task, data.sample_weights) == ((3, 4), "pets", [1, 2])
    torch.testing.assert_close(data.batch(), ld.ArrayDataModule(arrays).batch())


@pytest.mark.parametrize("options", [{}, {"channels": 1}, {"cache": True}, {"cache": True, "cache_max_side": 60}])
def test_preprocess_gives_the_evaluation_batch_from_a_checkpoint_without_the_data(photos, tmp_path, options):
    data = ld.ImageFolderDataModule(photos, image_size=32, batch_size=4, val_split=4, groups=np.arange(8), **options)
    (fit := trainer(max_steps=1)).fit(Classifier(2, data.dims), data)
    fit.save_checkpoint(tmp_path / "a.ckpt")
    expected, paths = data.batch("val")[0], data.paths("val")
    moved = shutil.move(photos, tmp_path / "elsewhere")

    served = ld.ImageFolderDataModule.load_from_checkpoint(tmp_path / "a.ckpt")
    assert served.classes == ["a", "b"]
    assert served.preprocess([moved / path for path in paths]).equal(expected)
    assert served.preprocess(str(moved / paths[1])).equal(expected[1])
    with pytest.raises(ValueError, match=r"Pass them again.*groups="):
        served.setup()


def test_preprocess_takes_images_in_memory_with_the_channels_of_the_data(photos):
    data = ld.ImageFolderDataModule(photos, image_size=32)
    assert data.preprocess(Image.open(photos / "a/0.png")).equal(data.preprocess(photos / "a/0.png"))
    grey = np.random.default_rng(0).integers(0, 256, (4, 8, 8), np.uint8)
    data = ld.ArrayDataModule(val=grey, returns=("image",))
    assert data.preprocess([Image.fromarray(image).convert("RGB") for image in grey]).equal(data.batch("val")[0])
    with pytest.raises(ld.DataError, match=r"none\.png"):
        data.preprocess("none.png")


def test_captions_are_the_tokenizers_ids(arrays):
    words = Tokenizer(
        models.WordLevel({word: n for n, word in enumerate(["[PAD]", "[UNK]", "a", "red", "car"])}, "[UNK]")
    )
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]", model_max_length=4)
    captions = ["a car", "a red red red car", "red bus"] * 40
    source = ArraySource(arrays[0], {"caption": captions})
    returns = {
        "pixel_values": "image",
        "input_ids": "tokens",
        "attention_mask": "attention_mask",
        "row": "source_index",
    }
    data = ld.DataModule(source, tokenizer=tokenizer, returns=returns)
    batch = data.batch()
    expected = tokenizer([captions[row] for row in batch["row"]], padding=True, truncation=True, return_tensors="pt")
    assert batch["input_ids"].equal(expected["input_ids"])
    assert batch["attention_mask"].equal(expected["attention_mask"])
    assert data.vocab_size == 5
    assert {axes.get_xlabel() for axes in data.show().axes} >= {"a car", "a red red red"}
    assert len(ld.DataModule(source, text_column="caption").batch()) == 3
