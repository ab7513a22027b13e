"""The same data in a folder, in archives, and behind URLs."""

import io
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import fsspec
import lightning as L
import pytest
import torch
from botocore.credentials import Credentials
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader

from lightning_data import CocoDataModule, DataError, ImageFolderDataModule, SegmentationDataModule, recipes
from lightning_data.errors import DataWarning
from lightning_data.files.storage import cache_folder
from lightning_data.files.trees import FileReader, client, open_tree, remote, s3, saved
from lightning_data.files.trees.remote import RemoteTree
from tests.copies import assert_same, assert_same_batches, packed
from tests.layouts import coco, imagefolder, segmentation
from tests.s3_server import KEY, SECRET

OPTIONS = {"recipe": recipes.imagenet(32), "returns": ("image", "label", "path"), "batch_size": 8, "num_workers": 0}


def photos_at(place, server=None, **options):
    return ImageFolderDataModule(place, **OPTIONS | {"storage_options": server and server.options} | options)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    imagefolder.write(folder := tmp_path_factory.mktemp("copies") / "photos", None)
    (folder / "train/circle/circle_0.jpg").rename(folder / "train/circle/é +%20&=#猫.jpg")
    (folder / "train/circle/.DS_Store").write_text("junk")
    return folder


@pytest.fixture(scope="module")
def url(server, photos):
    return server.upload(photos, "photos")


@pytest.mark.parametrize("wrapped", [True, False])
@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_gives_its_folders_batches(photos, kind, wrapped):
    copy = photos_at(packed(photos, kind, wrapped), val_split=0.2, num_workers=2 * wrapped)
    assert_same_batches(copy, photos_at(photos, val_split=0.2))


def test_a_file_system_that_is_not_asynchronous_gives_the_folders_batches(photos):
    fsspec.filesystem("memory").put(str(photos), "/photos", recursive=True)
    assert_same_batches(photos_at("memory://photos"), photos_at(f"file://{photos}"))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_s3_copy_gives_the_folders_batches(photos, server, url, workers):
    data = photos_at(url + "/" * workers, server, num_workers=workers)
    data.batch()  # so that workers are forked from a process with open connections
    assert_same_batches(data, photos_at(photos))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_an_archive_on_s3_gives_the_folders_batches(photos, server, kind):
    assert_same_batches(photos_at(server.upload(packed(photos, kind), f"photos.{kind}"), server), photos_at(photos))


def test_coco_gives_the_same_batches_from_archives_and_from_s3(samples, server, tmp_path):
    coco.write(folder := tmp_path / "coco", samples)
    options = {"batch_size": 4, "num_workers": 0, "storage_options": server.options}
    for copy in packed(folder, "zip"), packed(folder, "tar", wrapped=False), server.upload(folder, "coco"):
        assert_same_batches(CocoDataModule(copy, **options), CocoDataModule(folder, **options), ["val"])


def test_masks_on_s3_give_the_folders_batches_and_are_read_ahead_once(server, tmp_path, monkeypatch):
    segmentation.write(tmp_path)
    url, reads, read = server.upload(tmp_path, "roads"), [], RemoteTree.read

    def watched(tree, paths):
        reads.extend((path, threading.current_thread() is threading.main_thread()) for path in paths)
        return read(tree, paths)

    monkeypatch.setattr(RemoteTree, "read", watched)
    options = {"image_size": 32, "batch_size": 4, "num_workers": 0}
    data = SegmentationDataModule(url, storage_options=server.options, **options)
    assert_same_batches(data, SegmentationDataModule(tmp_path, **options))
    loader = data.loader("val")
    reads.clear()
    list(loader)
    masks = sorted(entry for entry in reads if entry[0].startswith("masks"))
    assert masks == [(f"masks/val/{number}.png", False) for number in range(16, 22)]


def test_trees_are_read_from_threads_and_from_a_spawned_process(photos, server, url):
    paths = [f"val/square/square_{number}.jpg" for number in range(6)]
    expected = [(photos / path).read_bytes() for path in paths]
    trees = [open_tree(photos), open_tree(packed(photos, "zip")), open_tree(url, server.options)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda tree: tree.read(paths), trees * 4)) == [expected] * 12
    loader = photos_at(url, server).loader("val")
    spawned = DataLoader(loader.dataset, 2, num_workers=1, collate_fn=list, multiprocessing_context="spawn")
    assert len(list(spawned)) == 9


@pytest.mark.parametrize("way", ["options", "client_kwargs", "environment", "profile"])
def test_objects_come_from_presigned_addresses_wherever_the_keys_are(photos, server, url, way, tmp_path, monkeypatch):
    endpoint = server.options["endpoint_url"]
    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
    options = {
        "options": server.options,
        "client_kwargs": {"client_kwargs": keys | {"endpoint_url": endpoint, "region_name": "eu-west-1"}},
        "environment": {"skip_instance_cache": True},
        "profile": {"profile": "training", "endpoint_url": endpoint},
    }[way]
    (tmp_path / "keys").write_text("[training]\n" + "".join(f"{name} = {value}\n" for name, value in keys.items()))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    if way == "environment":
        for name, value in (keys | {"aws_endpoint_url": endpoint}).items():
            monkeypatch.setenv(name.upper(), value)
    tree, path = open_tree(url, options), "train/circle/é +%20&=#猫.jpg"
    assert tree.read([path]) == [(photos / path).read_bytes()]
    assert tree.client.connection.presigned._has_worked


def test_if_presigned_addresses_are_refused_s3fs_reads_and_a_warning_says_so(photos, server, monkeypatch):
    async def other_keys(fs):
        return Credentials(KEY, "another secret")

    monkeypatch.setattr(s3, "_credentials", other_keys)
    with pytest.warns(DataWarning, match=r"cannot be read from presigned addresses \(OSError: HTTP status 403") as told:
        assert_same_batches(photos_at(server.upload(photos, "slow"), server, num_workers=2), photos_at(photos))
    assert sum(one.category is DataWarning for one in told) == 1


def test_single_files_are_read_from_s3(photos, server, url):
    paths = ["val/square/square_0.jpg", "train/circle/é +%20&=#猫.jpg"]
    contents = FileReader(server.options).read([f"{url}/{path}" for path in paths])
    assert contents == [(photos / path).read_bytes() for path in paths]


def test_an_archive_that_is_replaced_on_the_server_during_a_run_is_noticed(server, photos, monkeypatch):
    tree = open_tree(server.upload(packed(photos, "tar"), "replaced.tar"), server.options)
    monkeypatch.setattr(remote, "_RECHECK", 0)
    assert tree.read(["val/square/square_0.jpg"]) == [(photos / "val/square/square_0.jpg").read_bytes()]
    server.client().pipe("bucket/replaced.tar", bytes(tree.file.size))
    with pytest.raises(DataError, match="has changed since it was opened"):
        tree.read(["val/square/square_0.jpg"])


def test_the_reads_of_a_batch_are_concurrent():
    class Meeting(fsspec.implementations.memory.MemoryFileSystem):
        everyone = threading.Barrier(8, timeout=20)

        def cat_file(self, path, **options):
            self.everyone.wait()
            return super().cat_file(path, **options)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("meeting://"))

    fsspec.register_implementation("meeting", Meeting, clobber=True)
    Meeting().pipe({f"/room/{number}": b"%d" % number for number in range(8)})
    assert open_tree("meeting://room").read(list("01234567")) == [b"%d" % number for number in range(8)]


def test_without_workers_the_next_batch_is_requested_early_and_only_once(photos, monkeypatch):
    fsspec.filesystem("memory").put(str(photos), "/early", recursive=True)
    requests, second, read = [], threading.Event(), RemoteTree.read

    def recorded(tree, paths):
        requests.append(paths)
        if len(requests) == 2:
            second.set()
        return read(tree, paths)

    monkeypatch.setattr(RemoteTree, "read", recorded)
    batches = iter(photos_at("memory://early").loader("train"))
    first = next(batches)
    assert second.wait(20)
    served = [paths for _, _, paths in (first, *batches)]
    assert sorted(requests) == sorted(served)


def test_those_who_open_a_url_together_share_one_listing(server, url, monkeypatch):
    together, locked, listings = threading.Barrier(2, timeout=60), saved.SavedIndex.locked, []
    entries = RemoteTree._entries
    monkeypatch.setattr(saved, "LARGE", 1)
    monkeypatch.setattr(saved.SavedIndex, "locked", lambda index: (together.wait(), locked(index))[1])
    monkeypatch.setattr(RemoteTree, "_entries", lambda tree: (listings.append(tree), entries(tree))[1])
    with ThreadPoolExecutor(2) as threads:
        folders = list(threads.map(lambda _: open_tree(url, server.options).listing().folders, range(2)))
    assert (folders, len(listings)) == ([["train", "val"]] * 2, 1)


def test_an_epoch_with_workers_survives_a_restart_of_the_server(photos, restarting, url):
    batches = iter(photos_at(url, restarting, num_workers=2, batch_size=4).loader("train"))
    first = next(batches)
    restarting.kill()
    restarting.start()
    assert_same([first, *batches], list(photos_at(photos, batch_size=4).loader("train")))


def test_the_cache_makes_the_second_epoch_local_and_without_it_a_lost_file_is_named(
    restarting, url, photos, monkeypatch
):
    monkeypatch.setattr(client, "PATIENCE", 0.3)
    cached, plain = (photos_at(url, restarting, cache=cache).loader("train") for cache in (True, False))
    list(cached)
    restarting.kill()
    assert_same(list(cached), list(photos_at(photos, cache=True).loader("train", epoch=1)))
    with pytest.raises(DataError, match=r"^s3://bucket/photos/train/.*\.jpg cannot be read: .*connect"):
        list(plain)


def test_added_changed_and_deleted_objects_are_noticed(server, monkeypatch):
    monkeypatch.setattr(saved, "LARGE", 1)
    server.client().pipe({"bucket/changing/a": b"1", "bucket/changing/b": b"1"})
    old = open_tree("s3://bucket/changing", server.options)
    server.client().pipe({"bucket/changing/a": b"2", "bucket/changing/c": b"1"})
    new = open_tree("s3://bucket/changing", server.options)
    assert (new.listing().files, (old.stamps(["a", "b"]) == new.stamps(["a", "b"])).tolist()) == (list("abc"), [0, 1])
    server.client().rm_file("bucket/changing/b")
    with pytest.raises(DataError, match=r"^s3://bucket/changing/b is missing"):
        new.read(["a", "b"])
    with pytest.raises(DataError, match="s3://bucket/nothing does not exist"):
        open_tree("s3://bucket/nothing", server.options)


class Model(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(()))

    def training_step(self, batch):
        return self.weight * batch[0].mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def test_credentials_reach_no_checkpoint_log_index_or_summary(server, url, tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "LARGE", 1)
    data = photos_at(url, server, cache=True, val_split=0)
    trainer = L.Trainer(accelerator="cpu", max_steps=1, logger=CSVLogger(tmp_path), enable_progress_bar=False)
    trainer.fit(Model(), data)
    trainer.save_checkpoint(checkpoint := tmp_path / "last.ckpt")
    written = b"".join(
        path.read_bytes() for top in (tmp_path, cache_folder()) for path in top.rglob("*") if path.is_file()
    )
    written += f"{data!r} {data.info()} {data.hparams}".encode()
    assert url.encode() in written
    assert KEY.encode() not in written
    assert SECRET.encode() not in written
    loaded = ImageFolderDataModule.load_from_checkpoint(checkpoint, storage_options=server.options)
    assert_same(loaded.batch(), data.batch())


@pytest.mark.parametrize("fault", ["secret", "option", "login", "protocol"])
def test_credentials_reach_no_error(server, url, fault):
    options = server.options | {"secret": {"secret": f"{SECRET}x"}, "option": {"pasword": SECRET}}.get(fault, {})
    place = {"login": f"s3://{KEY}:{SECRET}@bucket/photos", "protocol": f"s4://{KEY}:{SECRET}@bucket"}.get(fault, url)
    data = photos_at(place, storage_options=options)
    with pytest.raises(DataError, match=r"://bucket.* cannot be opened") as caught:
        data.setup()
    traceback.print_exception(caught.value, file=(shown := io.StringIO()))
    assert not any(secret in f"{shown.getvalue()} {data.hparams}" for secret in (KEY, SECRET))
