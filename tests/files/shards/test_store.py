"""Shards from disks, from a web server that can misbehave, and from S3."""

import bz2
import gzip
import io
import lzma
import multiprocessing
import os
import pickle
import random
import re
import resource
import shutil
import signal
import subprocess
import tarfile
import threading
import traceback
import warnings
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lightning_data import DataError, DataWarning, notices
from lightning_data.files.shards import ShardStore, cache, origins, store, unpacking
from lightning_data.files.trees import client
from tests.s3_server import KEY, SECRET

SIZE, BLOCK = 100_000, 40_000
SHARDS = [random.Random(number).randbytes(SIZE) for number in range(8)]
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}
FORK = multiprocessing.get_context("fork")


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer()

    def do_GET(self):
        if (content := self.answer()) is not None:
            self.server.requests.append((self.path, self.headers["Range"]))
            self.wfile.write(self.server.tamper(len(self.server.requests), content))

    def answer(self):
        if self.server.outage:
            status = self.server.outage.pop()
            return self.send_error(status) if status else None
        content = self.server.files.get(self.path)
        if content is None:
            return self.send_error(404)
        span = self.server.serves_ranges and re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
        self.send_response(206 if span else 200)
        if self.server.tells_versions:
            self.send_header("ETag", f'"{hash(content)}"')
        content = content[int(span[1]) : int(span[2]) + 1] if span else content
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def log_message(self, *arguments):
        pass


@pytest.fixture
def web():
    """It serves `files`, and notes each GET in `requests`. `tamper` gets the number and the body of each answer.

    Each status in `outage` answers one request. With `None`, the connection is dropped.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as web:
        web.files = {f"/{number}.tar": content for number, content in enumerate(SHARDS)}
        web.urls = [f"http://127.0.0.1:{web.server_port}{path}" for path in web.files]
        web.requests, web.outage, web.tamper = [], [], lambda number, content: content
        web.serves_ranges = web.tells_versions = True
        threading.Thread(target=web.serve_forever, args=(0.01,), daemon=True).start()
        yield web
        web.shutdown()


@pytest.fixture(autouse=True)
def _small_blocks_and_no_warnings(monkeypatch):
    monkeypatch.setattr(origins, "BLOCK", BLOCK)
    monkeypatch.setattr(unpacking, "_PIECE", BLOCK)
    monkeypatch.setattr(notices, "_met", set())
    warnings.simplefilter("error", DataWarning)


def read(shards, number):
    with shards.open(number) as file:
        return file.read()


def kept(folder):
    """The numbers of the whole shards in a cache."""
    found = []
    for path in Path(folder).glob("*/*.tar"):
        with suppress(FileNotFoundError):
            found.append(SHARDS.index(path.read_bytes()))
    return sorted(found)


def taken(folder):
    return sum(path.stat().st_size for path in Path(folder).glob("*/*"))


def finish_prefetching():
    for thread in threading.enumerate():
        if thread.name == "shard prefetcher":
            thread.join(30)


def started(function, *arguments):
    process = FORK.Process(target=function, args=arguments, daemon=True)
    process.start()
    return process


def exit_codes(processes):
    for process in processes:
        process.join(60)
    return [process.exitcode for process in processes]


def test_a_plain_local_tar_is_read_in_place_even_if_it_begins_like_bzip2(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        tar.addfile(tarfile.TarInfo("BZh91.txt"))
    shards = ShardStore([tmp_path / "a.tar"], cache_folder=tmp_path / "cache")
    shards.prefetch([0])
    finish_prefetching()
    assert read(shards, 0) == (tmp_path / "a.tar").read_bytes()
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_shard_is_unpacked_whatever_its_name_and_however_many_streams_it_has(kind, web, tmp_path):
    web.files["/0.tar"] = PACKERS[kind](SHARDS[0]) + PACKERS[kind](bytes(3 << 20))
    (tmp_path / "0.tar").write_bytes(web.files["/0.tar"])
    shards = ShardStore([web.urls[0], tmp_path / "0.tar"])
    assert read(shards, 0) == read(shards, 1) == SHARDS[0] + bytes(3 << 20)
    assert shards.fetched_bytes == len(web.files["/0.tar"])


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_shard_that_is_cut_off_is_named_and_leaves_nothing(kind, tmp_path):
    (tmp_path / "cut.tar").write_bytes(PACKERS[kind](SHARDS[0])[:-100])
    with pytest.raises(DataError, match=r"cut.tar cannot be read: .*(cut off|Truncated)"):
        read(ShardStore([tmp_path / "cut.tar"], cache_folder=tmp_path / "cache"), 0)
    assert taken(tmp_path / "cache") == 0


def test_a_shard_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "ALWAYS_ALLOWED", 1 << 20)
    (tmp_path / "zeros.tgz").write_bytes(gzip.compress(bytes(4 << 20)))
    with pytest.raises(DataError, match=r"zeros.tgz cannot be read: it unpacks to more than 200 times its size"):
        read(ShardStore([tmp_path / "zeros.tgz"], cache_folder=tmp_path / "cache"), 0)
    assert taken(tmp_path / "cache") == 0


def test_a_shard_is_fetched_in_consecutive_blocks_and_once_for_all_runs(web):
    assert read(ShardStore(web.urls), 3) == read(ShardStore(web.urls), 3) == SHARDS[3]
    assert web.requests == [("/3.tar", f"bytes={span}") for span in ("0-39999", "40000-79999", "80000-99999")]


def test_a_server_that_ignores_ranges_sends_a_shard_once(web):
    web.serves_ranges = False
    assert (read(ShardStore(web.urls), 0), len(web.requests)) == (SHARDS[0], 1)


def test_processes_that_want_the_same_shards_fetch_each_once(web):
    shards = ShardStore(web.urls)

    def work(own):
        own.prefetch(range(8))
        assert [read(own, number) for number in range(8)] == SHARDS

    shards.prefetch(range(8))  # so that they are forked in the middle of transfers
    processes = [started(work, own) for own in (shards, shards, pickle.loads(pickle.dumps(shards)))]
    assert exit_codes(processes) == [0, 0, 0]
    assert len(web.requests) == len(set(web.requests)) == 8 * 3


@pytest.mark.parametrize("packed", [False, True])
def test_processes_that_fight_over_a_small_cache_read_the_right_bytes_within_its_bound(web, tmp_path, packed):
    if packed:
        web.files = {path: gzip.compress(content, 1) for path, content in web.files.items()}
    shards = ShardStore(web.urls, cache_folder=tmp_path, cache_bytes=int(4.5 * SIZE))

    def work(seed):
        warnings.simplefilter("ignore", DataWarning)
        order = random.Random(seed).choices(range(8), k=15)
        for place, number in enumerate(order):
            shards.prefetch(order[place : place + 4])
            assert read(shards, number) == SHARDS[number]
            with shards._cache._locked():
                assert taken(tmp_path) <= 4.5 * SIZE

    assert exit_codes([started(work, seed) for seed in range(3)]) == [0, 0, 0]


def test_prefetching_does_not_wait_and_leaves_nothing_for_a_reader_to_request(web):
    go = threading.Event()
    web.tamper = lambda number, content: go.wait(30) and content
    shards = ShardStore(web.urls)
    shards.prefetch([5, 2])
    assert shards.fetched_bytes == 0
    go.set()
    finish_prefetching()
    web.files.clear()
    assert [read(shards, 5), read(shards, 2), shards.fetched_bytes] == [SHARDS[5], SHARDS[2], 2 * SIZE]


def test_prefetching_evicts_no_expected_shard_and_goes_on_when_one_is_done_with(web, tmp_path):
    shards = ShardStore(web.urls, cache_folder=tmp_path, cache_bytes=2 * SIZE)
    for expected, present in ([0, 1], [0, 1]), ([0, 1, 2, 3], [0, 1]), ([1, 2], [1, 2]):
        shards.prefetch(expected)
        finish_prefetching()
        assert kept(tmp_path) == present
    assert shards.fetched_bytes == 3 * SIZE


@given(st.lists(st.integers(0, 4), max_size=10), st.integers(1, 4))
def test_the_cache_holds_the_shards_that_were_used_last(tmp_path_factory, order, room):
    folder = tmp_path_factory.mktemp("lru")
    shards = cache.ShardCache(folder, room * SIZE + 1)
    for number in order:
        shards.add(shards.path(str(number)), [SHARDS[number]], SIZE, urgent=True)
        with shards.reading(shards.path(str(number))) as file:
            assert file.read() == SHARDS[number]
    assert kept(folder) == sorted(list(dict.fromkeys(reversed(order)))[:room])


def test_a_shard_that_is_open_is_not_evicted_even_after_a_fork_and_nor_is_a_file_of_the_users(web, tmp_path):
    shards = ShardStore(web.urls, cache_folder=tmp_path, cache_bytes=2 * SIZE)
    with ExitStack() as stack:
        stack.enter_context(shards.open(0))
        (tmp_path / "shards-v1" / "notes.draft").write_text("mine")
        assert exit_codes([started(stack.close)]) == [0]
        for number in 1, 2, 3:
            read(shards, number)
        assert kept(tmp_path) == [0, 3]
    read(shards, 4)
    assert (kept(tmp_path), (tmp_path / "shards-v1" / "notes.draft").read_text()) == ([3, 4], "mine")


def test_a_draft_counts_toward_the_bound_and_is_removed_once_its_process_is_killed(web, tmp_path):
    shards = ShardStore(web.urls, cache_folder=tmp_path, cache_bytes=2 * SIZE)
    halfway, go = threading.Event(), threading.Event()

    def stall(number, content):
        if number == 2:
            halfway.set()
            go.wait(30)
            return b""
        return content

    web.tamper = stall
    process = started(read, shards, 0)
    assert halfway.wait(30)
    read(shards, 1), read(shards, 2)
    assert (kept(tmp_path), taken(tmp_path)) == ([2], 2 * SIZE)
    process.kill(), process.join(), go.set()
    read(shards, 3)
    assert (kept(tmp_path), taken(tmp_path)) == ([2, 3], 2 * SIZE)
    assert read(shards, 0) == SHARDS[0]


def test_a_process_that_stops_in_the_middle_of_a_fetch_does_not_hang_the_others(web, monkeypatch):
    monkeypatch.setattr(cache, "_STALL", 0.3)
    shards = ShardStore(web.urls)

    def stop_halfway():
        shards._count = lambda *_: os.kill(os.getpid(), signal.SIGSTOP)
        read(shards, 0)

    process = started(stop_halfway)
    os.waitpid(process.pid, os.WUNTRACED)
    try:
        with pytest.warns(DataWarning, match="has written nothing"):
            assert read(shards, 0) == SHARDS[0]
    finally:
        process.kill()


@pytest.mark.parametrize("tells_versions", [True, False])
def test_a_new_run_reads_a_shard_that_was_replaced_by_one_of_the_same_size(web, tells_versions):
    web.tells_versions = tells_versions
    read(ShardStore(web.urls), 0)
    web.files["/0.tar"] = SHARDS[1]
    assert read(ShardStore(web.urls), 0) == SHARDS[1]


def test_a_shard_that_is_replaced_during_a_run_is_an_error(web, tmp_path, monkeypatch):
    (tmp_path / "a.tar").write_bytes(SHARDS[0])
    shards = ShardStore([web.urls[0], tmp_path / "a.tar"])
    read(shards, 0), read(shards, 1)
    web.files["/0.tar"] = SHARDS[1]
    (tmp_path / "a.tar").write_bytes(SHARDS[1][1:])
    monkeypatch.setattr(store, "RECHECK", 0)
    for number in 0, 1:
        with pytest.raises(DataError, match=r"\.tar cannot be read: it has changed"):
            read(shards, number)


def test_blocks_of_two_versions_are_never_joined(web, tmp_path):
    web.tamper = lambda number, content: web.files.update({"/0.tar": SHARDS[1]}) or content
    with pytest.raises(DataError, match=r"0.tar cannot be read: it has changed"):
        read(ShardStore(web.urls, cache_folder=tmp_path), 0)
    assert taken(tmp_path) == 0


def test_a_transfer_that_is_cut_off_goes_on_from_its_last_block(web):
    web.tamper = lambda number, content: content[:1000] if number == 2 else content
    assert read(ShardStore(web.urls), 0) == SHARDS[0]
    assert [span for _, span in web.requests] == [
        f"bytes={s}" for s in ("0-39999", *["40000-79999"] * 2, "80000-99999")
    ]


@pytest.mark.parametrize("status", [503, None])
def test_a_server_that_is_down_at_a_readers_first_request_is_waited_for(web, monkeypatch, status):
    monkeypatch.setattr(client, "_FIRST_PATIENCE", 0)
    web.outage = [status] * 6
    assert (read(ShardStore(web.urls), 0), web.outage) == (SHARDS[0], [])


def test_a_missing_shard_is_reported_by_its_reader_without_credentials(web, tmp_path):
    url = web.urls[0].replace("//", f"//{KEY}:{SECRET}@") + f"?token={SECRET}"
    shards = ShardStore([url, f"s4://{KEY}:{SECRET}@bucket/0.tar", tmp_path / "0.tar"])
    shards.prefetch(range(3))
    finish_prefetching()
    for number, message in enumerate(["0.tar is missing", "0.tar cannot be read: .*s4", "0.tar is missing"]):
        with pytest.raises(DataError, match=message) as caught:
            read(shards, number)
        shown = "".join(traceback.format_exception(caught.value)) + shards.describe(number)
        assert KEY not in shown
        assert SECRET not in shown


def test_urls_that_differ_only_in_their_query_are_different_shards(web):
    web.tells_versions, web.files = False, {"/0.tar?part=a": SHARDS[0], "/0.tar?part=b": SHARDS[1]}
    shards = ShardStore([f"{web.urls[0]}?part={part}" for part in "ab"])
    assert [read(shards, 0), read(shards, 1)] == SHARDS[:2]


def test_a_cache_smaller_than_the_shards_in_use_works_and_says_so(web):
    shards = ShardStore(web.urls, cache_bytes=2 * SIZE)
    shards.prefetch(range(3))
    with pytest.warns(DataWarning, match="does not hold all shards .* lanes or mixed_shards"):
        assert [read(shards, number) for number in [0, 1, 2] * 2] == SHARDS[:3] * 2


def test_epochs_over_more_shards_than_the_cache_holds_give_no_warning(web):
    shards = ShardStore(web.urls, cache_bytes=3 * SIZE)
    for number in [*range(6)] * 2:
        shards.prefetch(range(number, min(number + 2, 6)))
        finish_prefetching()
        assert read(shards, number) == SHARDS[number]
    assert shards.fetched_bytes == 12 * SIZE


def test_a_shard_larger_than_the_cache_is_read_from_its_server_unless_it_is_compressed(web):
    web.files["/1.tar"] = gzip.compress(bytes(SIZE))
    shards = ShardStore(web.urls, cache_bytes=SIZE - 1)
    with pytest.warns(DataWarning, match="cannot take .*0.tar: its 99,999 bytes .* shard_cache_bytes"):
        assert read(shards, 0) == SHARDS[0]
    with pytest.raises(store.ShardCacheError, match=r"cannot take .*1.tar: .* compressed .* shard_cache_bytes"):
        read(shards, 1)


def test_a_shard_on_its_server_reads_as_a_file_does(web):
    shards = ShardStore(web.urls, cache_bytes=1)

    @given(st.lists(st.tuples(st.integers(0, SIZE + 9), st.integers(-1, 2 * BLOCK)), max_size=3))
    def check(reads):
        expected = io.BytesIO(SHARDS[0])
        with shards.open(0) as file:
            assert file.seek(0, os.SEEK_END) == SIZE
            for start, length in reads:
                file.seek(start), expected.seek(start)
                assert (file.read(length), file.tell()) == (expected.read(length), expected.tell())

    with pytest.warns(DataWarning):
        check()


def test_a_limit_on_the_size_of_files_loses_nothing(web, tmp_path):
    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (SIZE // 2, SIZE // 2))
        with pytest.warns(DataWarning, match="File too large"):
            assert read(ShardStore(web.urls, cache_folder=tmp_path), 0) == SHARDS[0]

    assert (exit_codes([started(work)]), taken(tmp_path)) == ([0], 0)


@pytest.fixture
def small_disk(tmp_path):
    """A real file system of 400 KiB, which is mounted in a namespace of its own."""
    if shutil.which("unshare") is None:
        pytest.skip("needs unshare")
    command = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=400k tmpfs "$0" && echo && cat', tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("needs the right to mount a tmpfs")
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


def fill(disk):
    with suppress(OSError), open(disk / "other", "wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_on_a_disk_smaller_than_the_bound_the_cache_shrinks(web, small_disk):
    shards = ShardStore(web.urls, cache_folder=small_disk)
    assert [read(shards, number) for number in range(8)] == SHARDS
    assert kept(small_disk) == [5, 6, 7]


def test_a_disk_that_fills_up_during_a_transfer_loses_nothing_and_is_used_again_later(web, small_disk):
    web.tamper = lambda number, content: (number == 2 and fill(small_disk)) or content
    shards = ShardStore(web.urls, cache_folder=small_disk)
    with pytest.warns(DataWarning, match="No space left"):
        assert [read(shards, 0), read(shards, 1)] == SHARDS[:2]
    assert taken(small_disk) == 0
    (small_disk / "other").unlink()
    assert (read(shards, 2), kept(small_disk)) == (SHARDS[2], [2])


@pytest.fixture
def on_s3(server):
    server.client().pipe({f"bucket/store/{number}.tar": SHARDS[number] for number in range(2)})
    return [f"s3://bucket/store/{number}.tar" for number in range(2)]


def test_an_object_on_s3_is_fetched_again_only_when_it_changes_and_no_key_is_stored(server, on_s3, tmp_path):
    first, second, third = (ShardStore(on_s3, storage_options=server.options, cache_folder=tmp_path) for _ in range(3))
    assert read(first, 0) == read(second, 0) == SHARDS[0]
    server.client().pipe("bucket/store/0.tar", SHARDS[7])
    assert read(third, 0) == SHARDS[7]
    assert [shards.fetched_bytes for shards in (first, second, third)] == [SIZE, 0, SIZE]
    assert all(re.fullmatch(r"lock|[0-9a-f]{32}\.tar", path.name) for path in tmp_path.glob("*/*"))


def test_a_shard_on_s3_takes_one_request_and_is_never_mixed_up_with_a_newer_one(server, on_s3, monkeypatch):
    spans, span = [], origins.RemoteShard.span
    monkeypatch.setattr(origins.RemoteShard, "span", lambda *arguments: spans.append(arguments) or span(*arguments))
    shards = ShardStore(on_s3, storage_options=server.options)
    assert (read(shards, 0), spans) == (SHARDS[0], [])
    shards._origin(1)
    server.client().pipe("bucket/store/1.tar", SHARDS[7])
    with pytest.raises(DataError, match=r"^s3://bucket/store/1.tar cannot be read: it has changed"):
        read(shards, 1)


def test_a_transfer_goes_on_from_where_it_was_when_s3_is_restarted(server, monkeypatch):
    content = random.Random(0).randbytes(24 << 20)  # more than the sockets hold
    server.client().pipe("bucket/store/large.tar", content)
    monkeypatch.setattr(origins, "BLOCK", 8 << 20)
    monkeypatch.setattr(client, "_LONGEST_PAUSE", 0.5)
    shards = ShardStore(["s3://bucket/store/large.tar"], storage_options=server.options)
    count, old = shards._count, server.process

    def restart_after_the_first_piece(shard, length):
        count(shard, length)
        if server.process is old:
            server.kill()
            server.start()

    shards._count = restart_after_the_first_piece
    try:
        assert read(shards, 0) == content
    finally:
        server._wait()
    assert (shards.fetched_bytes, server.process is old) == (len(content), False)
