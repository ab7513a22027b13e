import io
import tarfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from webdataset.tariterators import group_by_keys, tar_file_expander

from lightning_data.errors import DataError
from lightning_data.formats.shards.contents import ShardContents
from lightning_data.formats.shards.headers import regular_files

DIALECTS = tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT


def packed(members, dialect=tarfile.PAX_FORMAT, **options):
    """A tar of (name, content) or (name, content, type)."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w", format=dialect, **options) as tar:
        for name, content, *kind in members:
            info = tarfile.TarInfo(name)
            info.type, info.mtime = (*kind, tarfile.REGTYPE)[0], 1.5
            if info.isreg():
                info.size = len(content)
            elif info.issym() or info.islnk():
                info.linkname = "target" * (1 if dialect == tarfile.USTAR_FORMAT else 30)
            tar.addfile(info, io.BytesIO(content))
    return file.getvalue()


def ours(tar):
    contents = ShardContents(file := io.BytesIO(tar))
    samples = [
        {"__key__": key} | {field: contents.read(file, number, field, key) for field in contents.fields(number)}
        for number, key in enumerate(contents.keys)
    ]
    return samples, contents.fault


def theirs(tar):
    samples = group_by_keys(tar_file_expander([{"url": "", "stream": io.BytesIO(tar)}]))
    return [{field: value for field, value in sample.items() if field != "__url__"} for sample in samples]


FOLDERS = st.sampled_from(["", "", "./", "/", "d/", "a.v1/", "a.v1/d/", "d//", "__meta__/", "d/__x__/", "é" * 40 + "/"])
STEMS = st.sampled_from(["a", "a", "b", "", "__a", "__a__", "a b", "ü", "x" * 85])
ENDINGS = st.sampled_from([".jpg", ".JPG", ".cls", ".txt", ".seg.PNG", ".txt.gz", "", ".", "..a", ".b__", "._a.jpg"])
KINDS = st.sampled_from([*[tarfile.REGTYPE] * 6, tarfile.AREGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE])


@settings(max_examples=250, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(FOLDERS, STEMS, st.lists(st.tuples(ENDINGS, st.integers(0, 1100), KINDS), max_size=3)), max_size=5
    ),
    st.sampled_from(DIALECTS),
)
def test_samples_are_those_of_the_webdataset_library(groups, dialect):
    members = [
        (folder + stem + ending, bytes([size % 251]) * size * (kind != tarfile.AREGTYPE), kind)
        for folder, stem, files in groups
        for ending, size, kind in files
        if stem + ending
    ]
    tar = packed(members, dialect)
    samples, fault = ours(tar)
    if "twice" in fault:
        with pytest.raises(ValueError, match="duplicate"):
            theirs(tar)
    else:
        assert (samples, fault) == (theirs(tar), "")


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_and_undecodable_names_are_read(dialect):
    names = ["deep/" * 200 + "a.txt", "x" * 512 + ".txt", "caf\udce9.txt", "size=3 path=b.txt"]
    tar = packed([(name, b"1") for name in names], dialect, pax_headers={"comment": "global"})
    assert [member.name for member in regular_files(io.BytesIO(tar))] == names


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_member_of_9_gib_is_stepped_over_and_refused(dialect, tmp_path):
    huge = tarfile.TarInfo("a.jpg")
    huge.size = 9 * 2**30
    with (tmp_path / "holes.tar").open("w+b") as file:
        file.write(huge.tobuf(dialect))
        file.seek(huge.size, io.SEEK_CUR)
        file.write(packed([("b.txt", b"after")]))
        contents = ShardContents(file)
        assert contents.read(file, 1, "txt", "b") == b"after"
        with pytest.raises(DataError, match="larger than the limit"):
            contents.read(file, 0, "jpg", "a")


SOUND = packed([(f"{'n' * 120}{number}.{field}", b"x" * 600) for number in range(4) for field in ("a", "b")])


def test_a_shard_cut_anywhere_gives_only_whole_samples_and_a_fault():
    whole, end = theirs(SOUND), len(SOUND.rstrip(b"\0"))
    counts = []
    for length in range(0, end + 512, 64):
        samples, fault = ours(SOUND[:length])
        assert f"cut off after {length:,} bytes" in fault
        assert samples == whole[: len(samples)]
        counts.append(len(samples))
    assert counts == sorted(counts)
    assert set(counts) == {0, 1, 2, 3}


def test_a_damaged_header_is_noticed():
    for place in range(1024, 1536, 7):
        damaged = bytearray(SOUND)
        damaged[place] ^= 0x21
        assert "damaged at byte 1,024" in ours(bytes(damaged))[1]


def test_fuzzed_shards_give_a_fault_or_samples_and_nothing_else():
    """Checksums are mended, so that the damage reaches what lies behind them."""
    rng, faults = np.random.default_rng(0), set()
    headers = [start for start in range(0, len(SOUND), 512) if SOUND[start + 257 : start + 262] == b"ustar"]
    pieces = b"-1", b"\x80", b"\xff", b"7" * 11, b"0", b" ", b"x", b"L", b"S", b"g", b"5", b"12 size=-99\n", b"0 path="
    for _ in range(3000):
        tar, start = bytearray(SOUND), rng.choice(headers)
        for _ in range(rng.integers(1, 4)):
            place = start + rng.choice([0, 124, 130, 156, 345, 512, 516, rng.integers(700)])
            piece = pieces[rng.integers(len(pieces))]
            tar[place : place + len(piece)] = piece
        tar[start + 148 : start + 156] = b" " * 8
        tar[start + 148 : start + 155] = b"%06o\0" % sum(tar[start : start + 512])
        faults.add(" ".join(ours(bytes(tar))[1].split()[:3]))
    assert faults >= {"", "is damaged at", "is cut off", "has a sparse", "is not a"}


def test_a_name_past_the_limit_is_refused():
    assert "limit of 4,096 bytes" in ours(packed([("n" * 5000 + ".txt", b"")]))[1]


def test_a_shard_that_changes_while_it_is_read_is_noticed():
    contents = ShardContents(io.BytesIO(packed([("a.txt", b"1"), ("b.txt", b"2")])))
    with pytest.raises(DataError, match="has changed"):
        contents.read(io.BytesIO(packed([("b.txt", b"2"), ("a.txt", b"1")])), 0, "txt", "a")
