"""`dataset(split)` in plain DataLoaders and in transformers' Trainer."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_flatten
from torch.utils.data import DataLoader

import lightning_data as ld
from lightning_data import transforms as T
from tests.sources.test_own_tasks import Boxed, Reviews
from tests.trainers import alone, rows, tiny


def assert_equal(actual, expected):
    (ours, our_nesting), (theirs, their_nesting) = tree_flatten(actual), tree_flatten(expected)
    assert our_nesting == their_nesting
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def pixels_of_pass(loader):
    return torch.cat([batch[0] for batch in loader])


@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 1, "multiprocessing_context": "spawn"}])
def test_evaluation_samples_collate_to_the_evaluation_batch(workers):
    data = tiny(train_transforms=None, recipe=ld.Recipe([T.ToRange()], [T.Resize((6, 6)), T.ToRange()]))
    (batch,) = DataLoader(data.dataset("val"), 8, **workers)
    assert_equal(tuple(batch), data.batch("val"))


def test_it_is_a_sequence_that_pickles():
    data = tiny()
    dataset = pickle.loads(pickle.dumps(data.dataset("train", mode="eval")))
    images, labels = rows(40)
    assert [int(label) for _, label, _ in dataset] == labels.tolist()
    torch.testing.assert_close(dataset[np.int64(-1)][0], torch.from_numpy(images[-1]).permute(2, 0, 1) / 255)
    with pytest.raises(IndexError, match="40 samples"):
        dataset[40]


@pytest.mark.parametrize("workers", [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}])
def test_each_epoch_is_augmented_anew_and_a_seed_repeats_the_run(workers):
    def two_epochs(seed):
        torch.manual_seed(0)
        loader = DataLoader(tiny(seed=seed).dataset("train"), 8, **workers)
        return pixels_of_pass(loader), pixels_of_pass(loader)

    first, second = two_epochs(seed=0)
    assert (first != second).flatten(1).any(1).sum() > 30  # of 40, with 18 ways to crop and flip
    assert_equal(two_epochs(seed=0), (first, second))
    assert not torch.equal(two_epochs(seed=1)[0], first)


def test_mixup_blends_each_sample_with_another_row():
    labels = np.arange(40) % 2
    images = np.broadcast_to(labels[:, None, None, None] * 255, (40, 4, 4, 3)).astype(np.uint8)
    data = ld.ArrayDataModule((images, labels), val_split=0, train_transforms=[T.ToRange(0, 1), T.MixUp()])
    torch.manual_seed(0)
    ((pixels, mixed),) = DataLoader(data.dataset("train"), 40)
    torch.testing.assert_close(pixels.mean((1, 2, 3)), mixed[:, 1])
    assert 10 < (mixed.min(1).values > 0).sum() < 30  # half of all partners have the other class


@pytest.mark.parametrize(
    "option", [{"balance_classes": True}, {"sample_weights": np.ones(40)}, {"repeats": 2}, {"substeps": 2}]
)
def test_an_option_that_needs_the_loader_gets_a_warning(option):
    data = tiny(**option)
    assert len(data.dataset("val")) == 7
    with pytest.warns(ld.DataWarning, match=f"{next(iter(option))} has no effect on dataset"):
        assert len(data.dataset("train")) == 40


class Damaged(ld.Source):
    def __len__(self):
        return 12

    def read(self, rows):
        if 3 in rows:
            raise ld.DataError("row 3 is damaged")
        return np.zeros((len(rows), 4, 4, 3), np.uint8)


def test_an_unreadable_row_is_left_out_of_evaluation_and_replaced_in_training():
    data = ld.DataModule(Damaged(), Damaged(), returns=["index"], on_error="skip")
    with pytest.warns(ld.DataWarning, match="val split: row 3"):
        assert [int(index) for (index,) in data.dataset("val")] == [0, 1, 2, *range(4, 12)]
    with pytest.warns(ld.DataWarning, match="train split: row 3"):
        assert data.dataset("train")[3][0] != 3


class Unequal(Boxed):
    SIZES = ((20, 30), (25, 22), (20, 30), (18, 12))

    def __init__(self):
        super().__init__(sizes=self.SIZES)

    def read(self, rows):
        return [np.full((*self.SIZES[row], 3), 50 * row, np.uint8) for row in rows]


@pytest.mark.parametrize("layout", ["torchvision", "huggingface", "padded"])
def test_collate_fn_gives_the_usual_batch_of_boxes(layout):
    ops = [T.Resize(30, max_size=40), T.ToRange(0, 1)]
    data = ld.DataModule(val=Unequal(), target_format=layout, recipe=ld.Recipe(ops, ops), batch_size=4)
    dataset = data.dataset("val")
    assert_equal(next(iter(DataLoader(dataset, 4, collate_fn=dataset.collate_fn))), data.batch("val"))


TEXT_KEYS = {"input_ids": "tokens", "attention_mask": "attention_mask", "labels": "label"}


@pytest.mark.parametrize("returns", [TEXT_KEYS, ("label", "tokens")])
def test_collate_fn_pads_tokens_as_the_loader_does(returns):
    data = ld.DataModule(Reviews(), Reviews(), sequence_length=None, returns=returns, batch_size=4)
    dataset = data.dataset("val")
    assert_equal(next(iter(DataLoader(dataset, 4, collate_fn=dataset.collate_fn))), data.batch("val"))


def test_a_loaders_own_dataset_works_in_a_dataloader_and_warns_for_training():
    data = tiny()
    assert_equal(tuple(next(iter(DataLoader(data.loader("val").dataset, 8)))), data.batch("val"))
    with pytest.warns(ld.DataWarning, match=r'data.dataset\("train"\)'):
        next(iter(DataLoader(data.loader("train").dataset, 8)))


def test_a_subclass_keeps_its_own_attribute_or_field_called_dataset():
    class Own(ld.ArrayDataModule):
        def __init__(self, dataset):
            super().__init__(dataset, val_split=0)
            self.dataset = dataset

    @dataclass(eq=False, repr=False)
    class Declared(ld.DataModule):
        dataset: str
        side: int

    own = Own(given := rows(8))
    assert own.dataset is given
    assert len(ld.DataModule.dataset(own, "train")) == 8
    assert Declared("stripes", 4).dataset == "stripes"


def arguments(folder, **options):
    from transformers import TrainingArguments

    quiet = {"report_to": [], "disable_tqdm": True, "use_cpu": True, "save_strategy": "no"}
    return TrainingArguments(folder, **quiet | {"num_train_epochs": 2} | options)


def recording_vit():
    """A tiny ViT, and the list of the pixels that it trains on."""
    from transformers import ViTConfig, ViTForImageClassification

    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model, seen = ViTForImageClassification(ViTConfig(image_size=4, patch_size=2, **sizes)), []

    def record(module, _, inputs):
        if module.training:
            seen.append(inputs["pixel_values"])

    model.register_forward_pre_hook(record, with_kwargs=True)
    return model, seen


def train_and_predict_on_images(tmp_path):
    from transformers import Trainer

    data = tiny(returns={"pixel_values": "image", "labels": "label"})
    model, seen = recording_vit()
    trainer = Trainer(model, arguments(tmp_path), train_dataset=data.dataset("train"))
    trainer.train()
    assert len(torch.cat(seen)) == 80
    assert len(torch.cat(seen).unique(dim=0)) > 70
    predicted, batch = trainer.predict(data.dataset("val")), data.batch("val")
    assert predicted.label_ids.tolist() == batch["labels"].tolist()
    torch.testing.assert_close(torch.from_numpy(predicted.predictions), model(**batch).logits)


def train_and_evaluate_on_ragged_texts(tmp_path):
    from transformers import BertConfig, BertForSequenceClassification, Trainer

    returns = TEXT_KEYS | {"unused": "index"}
    data = ld.DataModule(Reviews(), Reviews(), num_words=10, sequence_length=None, returns=returns, batch_size=4)
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    model, train = BertForSequenceClassification(BertConfig(vocab_size=10, **sizes)), data.dataset("train")
    trainer = Trainer(model, arguments(tmp_path), train.collate_fn, train)
    assert trainer.train().global_step == 2
    loss, batch = trainer.evaluate(data.dataset("val"))["eval_loss"], data.batch("val")
    assert loss == pytest.approx(model(**{key: batch[key] for key in TEXT_KEYS}).loss.item())


def train_on_both(folder):
    train_and_predict_on_images(folder)
    train_and_evaluate_on_ragged_texts(folder)


def test_transformers_trainer_gets_new_augmentations_and_the_evaluation_batches(tmp_path):
    alone(train_on_both, tmp_path)  # a Trainer seeds and configures its whole process
