"""A user's own format behind `ld.DataModule`."""

import io
import sqlite3
from contextlib import closing
from pathlib import Path

import lightning as L
import numpy as np
import pytest
import torch
from PIL import Image

import lightning_data as ld
from lightning_data import transforms as T

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 12, 12, 3), np.uint8)
FORMS = {
    "bytes": lambda files: files,
    "pil": lambda files: [Image.open(io.BytesIO(file)) for file in files],
    "arrays": lambda files: [np.asarray(Image.open(io.BytesIO(file))) for file in files],
    "one array": lambda files: np.stack(FORMS["arrays"](files)),
}


class Scans(ld.Source):
    def __init__(self, path, form="bytes"):
        self.path, self.form = path, form
        with closing(sqlite3.connect(path)) as database:
            kinds, ages, patients = zip(*database.execute("SELECT kind, age, patient FROM scans"), strict=True)
        self.classes = ["healthy", "ill"]
        self.columns = {"label": kinds, "age": np.float32(ages), "patient": patients}

    def __len__(self):
        return len(self.columns["label"])

    def read(self, rows):
        with closing(sqlite3.connect(self.path)) as database:
            query = "SELECT png FROM scans WHERE rowid = ?"
            return FORMS[self.form]([database.execute(query, [row + 1]).fetchone()[0] for row in rows.tolist()])


class Blank(ld.Source):
    def __init__(self, **columns):
        self.columns.update(columns)

    def __len__(self):
        return 2

    def read(self, rows):
        return np.zeros((len(rows), 2, 2), np.uint8)


@pytest.fixture
def path(tmp_path):
    with closing(sqlite3.connect(tmp_path / "scans.db")) as database, database:
        database.execute("CREATE TABLE scans (png, kind, age, patient)")
        for row, pixels in enumerate(PIXELS):
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
            values = png.getvalue(), ["healthy", "ill"][row // 4 % 2], row / 2, f"patient {row // 4}"
            database.execute("INSERT INTO scans VALUES (?, ?, ?, ?)", values)
    return tmp_path / "scans.db"


def scans(path, form="bytes", **options):
    ops = [T.RandomCrop(8), T.RandomHorizontalFlip(), T.ToRange(0, 1)]
    usual = {"train_transforms": ops, "global_batch_size": 8, "num_workers": 0, "returns": ("image", "age")}
    return ld.DataModule(Scans(path, form), **usual | options)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_row_gives_the_batches_of_the_same_arrays(path, form):
    data = scans(path, form, returns=None)
    options = {"train_transforms": data.train_transforms, "global_batch_size": 8}
    arrays = ld.ArrayDataModule((PIXELS, np.arange(48) // 4 % 2), **options)
    torch.testing.assert_close(list(data.loader("train")), list(arrays.loader("train")), rtol=0, atol=0)
    assert (data.classes, data.dims) == (["healthy", "ill"], (3, 8, 8))


def test_further_columns_come_with_their_rows(path):
    batch = scans(path, returns={"y": "age", "who": "patient", "row": "source_index"}).batch(epoch=1, step=2)
    torch.testing.assert_close(batch["y"], batch["row"] / 2)
    assert batch["who"] == [f"patient {row // 4}" for row in batch["row"]]


@pytest.mark.parametrize("options", [{"val_split": 16}, {"num_folds": 3, "fold": 2}])
def test_a_column_keeps_its_groups_in_one_split(path, options):
    data = scans(path, groups="patient", **options)
    train, val = (set(data.indices(split) // 4) for split in ("train", "val"))
    assert (len(train), len(val), train & val) == (8, 4, set())


def test_workers_and_ranks_change_no_batch(path):
    expected = list(scans(path).loader("train"))
    torch.testing.assert_close(list(scans(path, num_workers=2).loader("train")), expected)
    ranks = zip(*(scans(path).loader("train", rank=rank, world_size=2) for rank in range(2)), strict=True)
    torch.testing.assert_close([tuple(map(torch.cat, zip(*parts, strict=True))) for parts in ranks], expected)


class Regressor(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer, self.seen = torch.nn.Linear(192, 1), []

    def training_step(self, batch):
        self.seen.append(batch)
        return torch.nn.functional.mse_loss(self.layer(batch[0].flatten(1))[:, 0], batch[1])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)


def test_a_resumed_run_goes_on_with_the_next_batch(path):
    def fit(steps, checkpoint=None):
        trainer = L.Trainer(max_steps=steps, logger=False, enable_checkpointing=False, enable_progress_bar=False)
        trainer.fit(model := Regressor(), scans(path, val_split=0), ckpt_path=checkpoint)
        trainer.save_checkpoint(path.with_suffix(".ckpt"))
        return model.seen

    torch.testing.assert_close(fit(4) + fit(9, path.with_suffix(".ckpt")), fit(9), rtol=0, atol=0)
    with pytest.raises(ValueError, match=r"Pass them again.*train="):
        ld.DataModule.load_from_checkpoint(path.with_suffix(".ckpt"))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (torch.tensor([1.5, 2.5]), [1.5, 2.5]),
        (np.array([1, 2], ">i4"), [1, 2]),  # as in FITS files
        (np.array([b"a", "é".encode()]), ["a", "é"]),  # as in HDF5 files
        (np.fromiter([[1, 2], [3, 4]], object), [[1, 2], [3, 4]]),
        (np.array(["2024-01-02", "2025-03-04"], "datetime64[D]"), ["2024-01-02", "2025-03-04"]),
        ([Path("a"), Path("b")], ["a", "b"]),
        (range(2), [0, 1]),
    ],
)
def test_columns_are_taken_as_libraries_give_them(column, expected):
    (values,) = ld.DataModule(val=Blank(extra=column), returns=["extra"]).batch("val")
    assert (values if isinstance(values, list) else values.tolist()) == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"age": [1, 2, 3]}, '"age" of Blank has 3 values, but there are 2 rows'),
        ({"age": 7}, '"age" of Blank must have text, or numbers'),
        ({"points": [[1], [2, 3]]}, '"points" of Blank must have text, or numbers of one shape'),
        ({"label": [0, None]}, "row 1 has None"),
        ({"label": ["cat", "dog"]}, 'label "cat", which classes lacks'),
        ({"label": [0, -2]}, "row 1 has the label -2"),
    ],
)
def test_a_faulty_column_is_named(columns, message):
    with pytest.raises(ld.DataError, match=message):
        ld.DataModule(val=Blank(**columns)).setup()


def test_sources_do_not_share_their_columns():
    assert (list(Blank(a=[1, 2]).columns), list(Blank(b=[1, 2]).columns)) == (["a"], ["b"])
