import os
import pickle
import struct
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as np_st

from lightning_data import DataError
from lightning_data.formats.pickles import unpickle

# {"data": np.array([[1, 2, 255]], np.uint8), "labels": [7]}, with the opcodes and the byte strings of Python 2.
PYTHON_2 = (
    b"\x80\x02}(U\x04datacnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    b"(K\x01K\x01K\x03\x86cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
    b"\x89U\x03\x01\x02\xfftbU\x06labels]K\x07au."
)


@given(
    np_st.arrays(np_st.integer_dtypes() | np_st.floating_dtypes(), np_st.array_shapes(min_side=0)),
    st.integers(0, 5),
    st.booleans(),
)
def test_arrays_of_every_protocol_come_back_equal(array, protocol, transposed):
    array = array.T if transposed else array
    content = unpickle(pickle.dumps({b"data": array, "labels": [np.int64(3), 4]}, protocol), "file")
    np.testing.assert_array_equal(content["data"], array, strict=True)
    assert content["labels"] == [3, 4]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_pickle_of_python_2_is_read_as_pickle_reads_it():
    ours, theirs = unpickle(PYTHON_2, "file"), pickle.loads(PYTHON_2, encoding="latin1")
    assert ours["data"].tolist() == theirs["data"].tolist() == [[1, 2, 255]]
    assert ours["labels"] == [7]


def test_a_pickle_cannot_call_a_function(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    with pytest.raises(DataError, match=r"batch .*mkdir, which is not allowed"):
        unpickle(pickle.dumps({"data": MakesFolder()}), "batch")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "content",
    [
        b"",
        PYTHON_2[:-9],
        pickle.dumps([1]),
        pickle.dumps({"data": np.array([{}])}),
        *(opcode + struct.pack("<Q", 2**40) + b"." for opcode in (pickle.BINBYTES8, pickle.BYTEARRAY8, pickle.FRAME)),
        b"N" + pickle.LONG_BINPUT + b"\xff\xff\xff\x7f.",
    ],
)
def test_other_content_and_absurd_sizes_are_refused(content):
    with pytest.raises(DataError, match="batch is cut off, damaged"):
        unpickle(content, "batch")


@settings(max_examples=500)
@given(st.integers(0, len(PYTHON_2)), st.integers(0, 4), st.binary(max_size=4))
def test_a_damaged_pickle_gives_a_dict_or_a_data_error(start, length, noise):
    with suppress(DataError):
        assert isinstance(unpickle(PYTHON_2[:start] + noise + PYTHON_2[start + length :], "file"), dict)
