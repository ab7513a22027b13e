import gzip
import hashlib
import io
import json
import os
import pickle
import re
import shutil
import tarfile
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import fsspec
import lightning as L
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lightning_data as ld
from lightning_data import transforms as T
from lightning_data.columns import Strings
from lightning_data.formats import imdb
from lightning_data.formats.imdb import keras_orders, read_reviews
from lightning_data.models import TextClassifier
from lightning_data.sources.text import TextSource
from tests.offline_datasets import offline_datasets  # noqa: F401

IMDB = partial(ld.IMDBDataModule, download=False)
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
REVIEWS = {
    f"{split}/{kind}/{n}_{7 if kind == 'pos' else 2}.txt": f"Film {n} of {split} is {'very ' * (n % 4)}{word}."
    for split in ("train", "test")
    for kind, word in (("pos", "good"), ("neg", "bad"))
    for n in range(20)
}


def archive_bytes(reviews=REVIEWS):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in reviews.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


@pytest.fixture
def folder(tmp_path):
    for name, text in REVIEWS.items():
        (tmp_path / "aclImdb" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "aclImdb" / name).write_text(text)
    return tmp_path


@pytest.fixture(scope="module")
def tokenizer():
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    core = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    special = ["[UNK]", "[CLS]", "[SEP]", "[PAD]"]
    core.train_from_iterator(REVIEWS.values(), trainers.WordLevelTrainer(special_tokens=special, show_progress=False))
    core.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    names = dict(zip(["unk_token", "cls_token", "sep_token", "pad_token"], special, strict=True))
    return partial(PreTrainedTokenizerFast, tokenizer_object=core, **names)


def whole(data, split):
    batches = list(data.loader(split, mode="eval"))
    return [[value for batch in batches for value in list(batch[n])] for n in range(len(batches[0]))]


def ids(data, split):
    return torch.stack(whole(data, split)[0]).tolist()


def test_real_reviews_get_the_ids_order_and_split_of_the_published_rule(samples):
    index = samples / "imdb" / "imdb_word_index.json.gz"
    ranks = json.loads(gzip.decompress(index.read_bytes()))
    with tarfile.open(samples / "imdb" / "aclImdb_sample.tar.gz") as archive:
        files = {member.name: archive.extractfile(member).read().decode() for member in archive if member.isfile()}
    generator, expected = np.random.RandomState(113), {}
    for split in "train", "test":
        names = [name for kind in ("pos", "neg") for name in sorted(files) if f"/{split}/{kind}/" in name]
        generator.shuffle(names)
        expected[split] = []
        for name in names:
            found = re.sub(r'[!"#$%&()*+,\-./:;<=>?@\[\\\]^_`{|}~\t\n]', " ", files[name].lower()).split(" ")
            row = [1] + [ranks[word] + 3 if ranks[word] + 3 < 20000 else 2 for word in found if word and word in ranks]
            expected[split].append((([0] * 100 + row)[-100:], int("/pos/" in name), name))
    data = IMDB(samples / "imdb", word_index=index, returns=("tokens", "label", "path"))
    for split, rows in ("train", expected["train"][:800]), ("val", expected["train"][800:]), ("test", expected["test"]):
        tokens, labels, paths = whole(data, split)
        assert list(zip(torch.stack(tokens).tolist(), map(int, labels), paths, strict=True)) == rows


def test_the_full_corpus_is_in_the_published_order():
    source = TextSource(Strings.of([""] * 25000), {"label": np.repeat([1, 0], 12500)})
    orders = keras_orders({"train": source, "test": source})
    assert orders["train"][:2].tolist() == [7798, 13226]
    assert orders["test"][:2].tolist() == [22748, 4083]
    assert source.row_labels[orders["train"][20000:]].sum() == 2469


def test_shape_and_classes_need_no_files(tmp_path):
    data = IMDB(tmp_path / "nowhere", sequence_length=7)
    assert (data.dims, data.classes, data.vocab_size) == ((7,), ["neg", "pos"], 20000)
    with pytest.raises(ld.DataError, match=r"aclImdb_v1\.tar\.gz is missing"):
        data.setup()


def test_folder_and_archive_give_the_same_batches_and_nothing_is_unpacked(folder, tmp_path_factory):
    packed = tmp_path_factory.mktemp("packed")
    clutter = {"train/unsup/0_0.txt": "other", "train/pos/._0_7.txt": "fork", "train/urls_pos.txt": "address"}
    (packed / "aclImdb_v1.tar.gz").write_bytes(archive_bytes(dict(reversed(REVIEWS.items())) | clutter))
    zipped = shutil.make_archive(str(tmp_path_factory.mktemp("zipped") / "reviews"), "zip", folder, "aclImdb")
    for place in packed, packed / "aclImdb_v1.tar.gz", folder / "aclImdb", zipped:
        torch.testing.assert_close(IMDB(place).batch(epoch=2), IMDB(folder).batch(epoch=2))
    assert [path.name for path in packed.iterdir()] == ["aclImdb_v1.tar.gz"]


def test_a_byte_order_mark_and_windows_line_ends_change_nothing(folder):
    before = ids(IMDB(folder), "test")
    for path in folder.rglob("*.txt"):
        path.write_bytes(path.read_text().replace(" is ", "\r\nis\r\n").encode("utf-8-sig"))
    assert ids(IMDB(folder), "test") == before


def test_a_review_that_is_a_link_in_the_archive_is_not_left_out_in_silence(folder):
    os.link(next(folder.glob("**/train/pos/*.txt")), next(folder.glob("**/train/pos")) / "999_9.txt")
    with tarfile.open(folder / "linked.tar", "w") as archive:
        archive.add(next(folder.glob("**/train")).parent, "aclImdb")
    with pytest.raises(ld.DataError, match=r"is a link.*--hard-dereference"):
        read_reviews(folder / "linked.tar")


@pytest.mark.parametrize("name", ["index.json", "index.json.gz", "index.json.bz2"])
def test_a_word_index_at_a_url_gives_the_ids_of_a_local_one(folder, name):
    (folder / "index.json").write_text(content := '{"film": 1, "good": 2}')
    with fsspec.open(f"memory://words/{name}", "w", compression="infer") as file:
        file.write(content)
    remote, local = (IMDB(folder, word_index=place) for place in (f"memory://words/{name}", folder / "index.json"))
    assert ids(remote, "test") == ids(local, "test")


def test_the_url_of_a_word_index_is_shown_without_its_credentials(folder):
    with pytest.raises(ld.DataError, match=r"memory://words/absent\.json is missing") as caught:
        IMDB(folder, word_index="memory://me:password@words/absent.json?token=hidden").setup()
    assert "password" not in str(caught.value)
    assert "hidden" not in str(caught.value)


def test_a_missing_archive_is_downloaded(tmp_path, monkeypatch):
    (tmp_path / "aclImdb_v1.tar.gz").write_bytes(content := archive_bytes())
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        mirror = f"http://127.0.0.1:{server.server_port}"
        ours = replace(imdb._ARCHIVE, urls=[f"{mirror}/absent"], md5=hashlib.md5(content).hexdigest())
        monkeypatch.setattr(imdb, "_ARCHIVE", ours)
        try:
            sizes = ld.IMDBDataModule(tmp_path / "data", mirror=mirror).info().sizes
        finally:
            server.shutdown()
    assert sizes == {"train": 32, "val": 8, "test": 40}


def test_the_hubs_layout_gives_the_same_ids_for_each_review(folder, tmp_path_factory):
    import datasets

    hub = tmp_path_factory.mktemp("hub")
    (hub / "plain_text").mkdir()
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["neg", "pos"]))
    for split in "train", "test":
        names = [name for name in reversed(REVIEWS) if name.startswith(split)]
        columns = {"text": [REVIEWS[name] for name in names], "label": [int("pos" in name) for name in names]}
        datasets.Dataset.from_dict(columns, features).to_parquet(hub / f"plain_text/{split}-00000-of-00001.parquet")
    ours, theirs = IMDB(folder), IMDB(hub)
    assert sorted(ids(theirs, "test")) == sorted(ids(ours, "test"))
    assert theirs.targets("val").tolist() == ours.targets("val").tolist()
    with pytest.raises(ld.DataError, match=r"'stanfordnlp/imdb' cannot be loaded"):  # offline
        IMDB("hf://datasets/stanfordnlp/imdb").setup()


def test_a_subset_is_the_first_rows_unless_told_otherwise(folder):
    assert ids(IMDB(folder, train_subset=5), "train") == ids(IMDB(folder), "train")[:5]
    assert np.bincount(IMDB(folder, train_subset=3, subset_method="per_class").targets()).tolist() == [3, 3]


@pytest.mark.parametrize(
    ("options", "held"), [({"val_split": 0.25}, 10), ({"val_split": 4}, 4), ({"num_folds": 2, "fold": 1}, 20)]
)
def test_other_validation_rows_are_drawn_from_all_training_reviews_with_the_same_ids(folder, options, held):
    data, usual = IMDB(folder, **options), IMDB(folder)
    assert np.bincount(data.targets("val")).tolist() == [held // 2] * 2
    assert sorted(ids(data, "train") + ids(data, "val")) == sorted(ids(usual, "train") + ids(usual, "val"))


def test_without_validation_all_reviews_train(folder):
    assert IMDB(folder, val_split=0).info().sizes == {"train": 40, "test": 40}


def test_decode_gives_the_words_of_a_row_or_a_batch(folder):
    data = IMDB(folder, returns=("tokens", "text", "attention_mask"))
    tokens, texts, mask = data.batch()
    assert data.decode(tokens) == [text.lower().rstrip(".") for text in texts]
    assert data.decode(tokens[3].tolist()) == data.decode(tokens)[3]
    assert torch.equal(mask, (tokens != 0).long())


def test_ranks_and_substeps_give_the_same_rows(folder):
    data = IMDB(folder, global_batch_size=8)
    halves = [list(data.loader("train", rank=rank, world_size=2))[2][0] for rank in range(2)]
    assert torch.equal(torch.cat(halves), data.batch(step=2)[0])
    assert torch.equal(IMDB(folder, batch_size=8, substeps=2).batch(step=1)[0][0], data.batch(step=2)[0])
    assert data.loader("train").num_workers == 0


def test_resuming_with_another_vocabulary_is_noticed(folder, tokenizer):
    state = IMDB(folder).loader("train").state_dict()
    IMDB(folder).loader("train").load_state_dict(state)
    with pytest.warns(ld.DataWarning, match="num_words was 20000 and is now 8: the same rows"):
        IMDB(folder, num_words=8).loader("train").load_state_dict(state)
    with pytest.warns(ld.DataWarning, match="the tokenizer or the vocabulary has changed: the same rows"):
        IMDB(folder, tokenizer=tokenizer()).loader("train").load_state_dict(state)


@pytest.mark.parametrize("side", ["right", "left"])
@pytest.mark.parametrize("length", [9, None])
def test_a_tokenizer_gives_the_batches_that_it_would_make_itself(folder, tokenizer, side, length):
    own = tokenizer(padding_side=side, truncation_side=side)
    fields = ("tokens", "attention_mask", "text")
    data = IMDB(folder, tokenizer=own, sequence_length=length, batch_size=2, returns=fields)
    widths = set()
    for tokens, mask, texts in data.loader("train"):
        expected = own(texts, padding=True, truncation=length is not None, max_length=length)
        assert (tokens.tolist(), mask.tolist()) == (expected["input_ids"], expected["attention_mask"])
        widths.add(tokens.shape[1])
    assert data.dims == (None,)
    assert len(widths) > 1 or length


def test_texts_are_tokenised_once(folder, tokenizer):
    calls = []

    class Counting(tokenizer.func):
        def __call__(self, texts, **options):
            calls.extend(texts)
            return super().__call__(texts, **options)

    data = IMDB(folder, tokenizer=Counting(**tokenizer.keywords))
    for epoch in range(3):
        list(data.loader("train", epoch=epoch))
    assert sorted(calls) == sorted(REVIEWS.values())


@pytest.mark.parametrize("by_name", [False, True])
def test_the_reference_model_learns_and_the_checkpoint_restores_the_data(folder, tokenizer, by_name):
    L.seed_everything(0, verbose=False)
    tokenizer().save_pretrained(folder / "tokenizer")
    data = IMDB(folder, batch_size=8, **{"tokenizer": str(folder / "tokenizer")} if by_name else {"num_words": 100})
    trainer = L.Trainer(max_epochs=8, default_root_dir=folder, **QUIET)
    trainer.fit(model := TextClassifier(2, data.vocab_size, width=16, lr=0.02), data)
    assert trainer.test(model, data, verbose=False)[0]["test_acc"] == 1
    assert torch.cat(trainer.predict(model, data)).argmax(1).tolist() == data.targets("test").tolist()
    assert len(data.batch()) == 2 + by_name
    restored = ld.IMDBDataModule.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    for other in restored, pickle.loads(pickle.dumps(restored)):
        torch.testing.assert_close(other.batch(epoch=3), data.batch(epoch=3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "imagenet"}, "recipe is for images"),
        ({"train_transforms": [T.RandomHorizontalFlip()]}, "train_transforms is for images"),
        ({"num_words": 4}, "num_words=4"),
        ({"sequence_length": 0}, "sequence_length=0"),
        ({"tokenizer": str.split}, "tokenizer must be"),
        ({"tokenizer": "name", "word_index": "index.json"}, "both choose the vocabulary"),
    ],
)
def test_a_wrong_option_is_refused_at_construction(options, message):
    with pytest.raises(ValueError, match=message):
        IMDB(**options)


@pytest.mark.parametrize("content", ['{"the": 0}', '["the"]', '{"the": 1', "", "[" * 100_000])
def test_a_wrong_word_index_is_named(folder, content):
    (folder / "index.json").write_text(content)
    with pytest.raises(ld.DataError, match=r"word_index=.*index\.json"):
        IMDB(folder, word_index=folder / "index.json").setup()


def test_a_review_in_another_encoding_and_a_missing_class_are_named(folder):
    (folder / "aclImdb/test/neg/3_2.txt").write_bytes("café".encode("latin-1"))
    with pytest.raises(ld.DataError, match=r"test/neg/3_2\.txt in .* is not UTF-8"):
        IMDB(folder).setup()
    (folder / "aclImdb/test/neg").rename(folder / "elsewhere")
    with pytest.raises(ld.DataError, match=r"no \.txt files in test/neg"):
        IMDB(folder).setup()


@given(st.data())
def test_a_damaged_archive_gives_an_error_or_the_same_reviews(tmp_path, draws):
    content = bytearray(archive_bytes())
    at = draws.draw(st.integers(0, len(content) - 1))
    content[at:] = draws.draw(st.sampled_from([b"", bytes([content[at] ^ 0x55]) + content[at + 1 :]]))
    (tmp_path / "damaged.tar.gz").write_bytes(content)
    try:
        sources = read_reviews(tmp_path / "damaged.tar.gz")
    except ld.DataError:
        return
    assert sorted(text for source in sources.values() for text in source.texts) == sorted(REVIEWS.values())
