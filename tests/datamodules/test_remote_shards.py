"""Runs over shards on a real S3 server."""

import signal

import pytest
from lightning.pytorch.callbacks import ModelCheckpoint

from lightning_data import WebDatasetDataModule
from lightning_data.errors import DataError, DataWarning
from lightning_data.files.shards.store import ShardCacheError
from tests.copies import assert_same
from tests.layouts.webdataset import png, write_shard
from tests.s3_server import KEY, SECRET
from tests.trainers import AUGMENTING, Model, fitted, in_ranks, signal_own_group

LENGTHS = [9, 2, 7, 5, 1, 8, 6, 3, 7]  # 6 batches of 8
STEPS, KILLED_AT = 18, 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("shards"), iter(range(sum(LENGTHS)))
    for shard, length in enumerate(LENGTHS):
        own = [next(numbers) for _ in range(length)]
        samples = [{"__key__": str(number), "png": png(5 * number, 4), "cls": int(number % 4 == 0)} for number in own]
        for suffix in "tar", "tar.gz":
            write_shard(folder / f"{shard}.{suffix}", samples)
    return folder


@pytest.fixture(scope="module")
def url(server, folder):
    return server.upload(folder, "shards")


def shards_at(place, suffix="tar", **options):
    usual = {"lengths": LENGTHS, "classes": 2, "val_split": 0, "global_batch_size": 8, "num_workers": 0}
    usual |= {"train_transforms": AUGMENTING, "returns": ("image", "label", "index"), "mixed_shards": 2}
    return WebDatasetDataModule(train=f"{place}/{{0..8}}.{suffix}", **usual | options)


class Killed(Model):
    def on_before_backward(self, loss):
        if len(self.seen) == KILLED_AT:
            self.trainer.strategy.barrier()  # or one rank could see the other die, and report that
            signal_own_group(signal.SIGKILL)


def killed(url, options, folder):
    saver = ModelCheckpoint(folder, "last", every_n_train_steps=4, enable_version_counter=False)
    data = shards_at(url, storage_options=options, num_workers=2)
    return fitted(data, Killed(), callbacks=saver, enable_checkpointing=True).seen


def test_two_processes_that_are_killed_in_mid_epoch_resume_on_one_to_the_same_weights(server, url, folder, tmp_path):
    assert in_ranks(2, killed, url, server.options, tmp_path) == [None, None]
    data = shards_at(url, storage_options=server.options, shard_cache=tmp_path / "another node")
    with pytest.warns(match="callbacks used to create the checkpoint"):
        resumed = fitted(data, ckpt_path=tmp_path / "last.ckpt")
    whole = fitted(shards_at(folder))
    assert (len(whole.seen), resumed.seen[0][:2]) == (STEPS, (1, 2))
    assert resumed.seen == whole.seen[8:]
    assert resumed.weights() == pytest.approx(whole.weights(), abs=1e-5)  # two ranks sum in another order
    assert not any(secret.encode() in (tmp_path / "last.ckpt").read_bytes() for secret in (KEY, SECRET))


def test_an_epoch_with_workers_and_an_empty_cache_survives_a_restart_of_the_server(restarting, url, folder):
    options = {"global_batch_size": 2, "lanes": 1, "mixed_shards": 1}
    batches = iter(shards_at(url, storage_options=restarting.options, num_workers=1, **options).loader("train"))
    first = next(batches)
    restarting.kill()
    restarting.start()
    assert_same([first, *batches], list(shards_at(folder, **options).loader("train")))


def test_a_cache_without_room_skips_no_sample(server, url, folder):
    options = {"storage_options": server.options, "shard_cache_bytes": 1, "on_error": "skip"}
    with pytest.warns(DataWarning, match="read from the server sample by sample"):
        assert_same(list(shards_at(url, **options).loader("train")), list(shards_at(folder).loader("train")))
    with pytest.raises(ShardCacheError, match="Raise shard_cache_bytes"):
        list(shards_at(url, "tar.gz", **options).loader("train"))


def test_a_shard_that_is_cut_off_on_the_server_is_named_and_read_whole_once_it_is_mended(server, folder):
    url, content = server.upload(folder, "cut"), (folder / "3.tar").read_bytes()
    server.client().pipe(f"{url}/3.tar", content[:3000])
    with pytest.raises(DataError, match=r"cut/3\.tar .*cut off"):
        list(shards_at(url, storage_options=server.options).loader("train"))
    server.client().pipe(f"{url}/3.tar", content)
    mended = shards_at(url, storage_options=server.options)
    assert_same(list(mended.loader("train")), list(shards_at(folder).loader("train")))
