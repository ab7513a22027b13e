import io
import os
import shutil
import struct
import tarfile
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lightning_data import DataError
from lightning_data.files.trees import members, open_tree, saved
from lightning_data.files.trees.catalogue import FileCatalogue
from lightning_data.sampling.keyed import digest

FILES = {"a/1.png": b"one" * 40, "a/empty.png": b"", f"é/{'long' * 40}.png": b"two"}


def zipped(files, method=zipfile.ZIP_STORED, **options):
    with zipfile.ZipFile(content := io.BytesIO(), "w", method) as archive:
        for name, data in files.items():
            with archive.open(name, "w", **options) as member:
                member.write(data)
    return content.getvalue()


def tarred(files, **options):
    """A pair in place of content is a link's type and target."""
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w", **options) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(data, tuple):
                (member.type, member.linkname), data = data, b""
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def opened(folder, content, name="data.bin"):
    (folder / name).write_bytes(content)
    return open_tree(folder / name)


def contents(tree):
    paths = [f"{folder}/{name}".lstrip("/") for folder, listing in tree.walk().items() for name in listing.files]
    return dict(zip(paths, tree.read(paths), strict=True))


ARCHIVES = {
    "stored": zipped(FILES),
    "deflated": zipped(FILES, zipfile.ZIP_DEFLATED),
    "zip64": zipped(FILES, force_zip64=True),
    "pax": tarred(FILES),
    "gnu": tarred(FILES, format=tarfile.GNU_FORMAT),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_members_are_read_in_place(tmp_path, kind):
    tree = opened(tmp_path, ARCHIVES[kind])
    assert contents(tree) == FILES
    assert (tree.is_file("a/1.png"), tree.is_file("a"), tree.is_folder("a"), tree.is_folder("b")) == (1, 0, 1, 0)
    with pytest.raises(DataError, match=r"data\.bin/a/2\.png is missing"):
        tree.read(["a/1.png", "a/2.png"])


def test_one_wrapping_folder_is_looked_through_unless_it_is_a_split(tmp_path):
    assert contents(opened(tmp_path, zipped({"x/a/1": b"1", "__MACOSX/x/._a": b"", ".DS_Store": b""}))) == {"a/1": b"1"}
    assert contents(opened(tmp_path, zipped({"x/a/1": b"1", "README.txt": b"", "LICENSE": b""}))) == {"a/1": b"1"}
    assert contents(opened(tmp_path, zipped({"train/a/1": b"1"}))) == {"train/a/1": b"1"}
    assert contents(opened(tmp_path, zipped({"train/a/1": b"1"}), "train.zip")) == {"a/1": b"1"}


def test_names_are_read_as_macos_and_windows_write_them(tmp_path):
    content = zipped({"xxx.png": b"1", "y.png": b"2", "a\\b.png": b"3"})
    content = content.replace(b"xxx.png", "猫.png".encode()).replace(b"y.png", "é.png".encode("cp437"))
    assert contents(opened(tmp_path, content)) == {"猫.png": b"1", "é.png": b"2", "a/b.png": b"3"}


def test_links_in_a_tar_lead_to_its_own_members_only(tmp_path):
    links = {"./a/1": b"1", "./b/hard": (tarfile.LNKTYPE, "./a/1"), "./b/soft": (tarfile.SYMTYPE, "../a/1")}
    assert contents(opened(tmp_path, tarred(links))) == {"a/1": b"1", "b/hard": b"1", "b/soft": b"1"}
    with pytest.raises(DataError, match=r"not a file in it. Pack it with tar --dereference"):
        opened(tmp_path, tarred({"a": (tarfile.SYMTYPE, "../data.bin")}), "other.tar")


def test_a_member_that_points_outside_stays_inside_and_nothing_is_written(tmp_path):
    assert contents(opened(tmp_path, tarred({"../up": b"1", "/top": b"2"}))) == {"up": b"1", "top": b"2"}
    assert os.listdir(tmp_path) == ["data.bin"]


def claiming(size):
    content = bytearray(zipped({"1": b"1"}, zipfile.ZIP_DEFLATED))
    struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, size)
    return bytes(content)


def tar_header(kind, size):
    member = tarfile.TarInfo("1")
    member.type, member.size = kind, size
    return member.tobuf(tarfile.GNU_FORMAT) + bytes(1024)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARCHIVES["stored"][:-30], "damaged or cut off"),
        (ARCHIVES["pax"][:1024], "damaged or cut off"),
        (ARCHIVES["pax"][:600], "damaged or cut off"),
        (ARCHIVES["stored"].replace(b"oneone", b"oneOne", 1), "a/1.png cannot be read: the archive is damaged"),
        (zipped(FILES, zipfile.ZIP_BZIP2), "method 12"),
        (zipped({"1": b"1"}).replace(b"PK\3\4\x14\0\0", b"PK\3\4\x14\0\1"), "encrypted"),
        (claiming(2**32 - 2), "larger than the limit"),
        (tar_header(tarfile.GNUTYPE_LONGNAME, 2**40), "claims 1,099,511,627,776 bytes"),
        (tar_header(tarfile.REGTYPE, -512), "not a folder|claims -512 bytes"),
        (tarred({"a/" * 3000 + "1": b""}), "The limit is 4096"),
        (ARCHIVES["pax"] + tarred({"b/1.png": b"1"}), "another tar follows its end"),
        (b"", "not a folder, a .zip or an uncompressed .tar"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_cannot_be_read_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(DataError, match=message):
        contents(opened(tmp_path, content))


def test_a_compressed_tar_is_refused_with_the_fix(tmp_path):
    with pytest.raises(DataError, match=r"decompress it to a plain .tar"):
        open_tree(shutil.make_archive(str(tmp_path / "data"), "gztar", Path(__file__).parent))


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_replaced_archive_is_noticed_by_its_saved_index_its_stamps_and_its_readers(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(saved, "LARGE", 1)
    old = opened(tmp_path, pack({"1": b"old"}))
    assert contents(open_tree(old.location)) == {"1": b"old"}
    (tmp_path / "data.bin").write_bytes(pack({"1": b"new"}))
    os.utime(old.location, (1, 1))
    assert contents(new := open_tree(old.location)) == {"1": b"new"}
    assert new.stamps(["1"]) != old.stamps(["1"])
    with pytest.raises(DataError, match="has changed since it was opened"):
        old.read(["1"])


def rebuild(path, content):
    """As a reproducible build does, it keeps the size and the modification time."""
    before = path.stat()
    while path.stat().st_ctime_ns == before.st_ctime_ns:
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_an_archive_rebuilt_with_the_same_size_and_time_is_noticed(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(saved, "LARGE", 1)
    old = opened(tmp_path, pack({"cat": b"cat", "dog": b"dog"}))
    rebuild(tmp_path / "data.bin", pack({"dog": b"dog", "cat": b"cat"}))
    assert contents(open_tree(old.location)) == {"cat": b"cat", "dog": b"dog"}
    with pytest.raises(DataError, match="has changed since it was opened"):
        old.read(["cat"])
    rebuild(tmp_path / "data.bin", pack({"cat": b"CAT", "dog": b"dog"}))
    assert open_tree(old.location).stamps(["cat"]) != old.stamps(["cat"])


def test_a_run_goes_on_when_only_an_archives_metadata_changes(tmp_path):
    tree = opened(tmp_path, ARCHIVES["pax"])
    rebuild(tmp_path / "data.bin", ARCHIVES["pax"])
    assert contents(tree) == FILES


@pytest.mark.parametrize("is_rebuilt", [False, True])
def test_the_index_of_version_0_1_and_its_stamps_hold_until_the_archive_changes(tmp_path, is_rebuilt):
    (path := tmp_path / "data.tar").write_bytes(tarred({"cat": b"cat", "dog": b"dog"}))
    version = digest(b"%d %d" % (path.stat().st_size, path.stat().st_mtime_ns))
    with path.open("rb") as file:
        catalogue = FileCatalogue.of(members.tar_entries(file, version), "")
    index = saved.SavedIndex("archive", str(path))
    index.save((version, False, catalogue))
    if is_rebuilt:
        rebuild(path, tarred({"dog": b"dog", "cat": b"cat"}))
    else:
        os.utime(index.path, ns=(0, path.stat().st_ctime_ns + 1))
    for tree in open_tree(path), open_tree(path):
        assert contents(tree) == {"cat": b"cat", "dog": b"dog"}
        assert (tree.stamps(["cat"])[0] == digest(b"%d 512" % version)) != is_rebuilt


def test_an_archive_named_like_its_one_folder_is_looked_through_on_windows_too(tmp_path):
    assert contents(opened(tmp_path, zipped({"train/a/1": b"1"}), "data\\train.zip")) == {"a/1": b"1"}


@settings(max_examples=400)
@given(st.sampled_from(list(ARCHIVES)), st.lists(st.tuples(st.integers(0, 3500), st.binary(min_size=1, max_size=4))))
def test_any_damage_gives_content_or_a_data_error(kind, changes):
    content = bytearray(ARCHIVES[kind])
    for place, new in changes:
        content[place % len(content) : place % len(content) + len(new)] = new
    with tempfile.TemporaryDirectory() as folder, suppress(DataError):
        found = contents(opened(Path(folder), content))
        assert kind in ("pax", "gnu") or set(found.values()) <= set(FILES.values())
