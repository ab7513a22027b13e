import numpy as np
import pytest

from lightning_data.transforms.spans import Spans


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_painted_spans_give_their_bitmaps_back(dtype):
    bitmaps = np.random.default_rng(0).random((5, 19, 70)) < np.array([0, 0.002, 0.5, 0.9, 1])[:, None, None]
    planes = np.zeros(bitmaps.shape, dtype)
    Spans.of_bitmaps(bitmaps).paint(planes)
    assert planes.tobytes() == bitmaps.astype(dtype).tobytes()


@pytest.mark.parametrize("size", [(3, 4), (4, 3)])
def test_a_plane_that_is_too_small_is_refused(size):
    with pytest.raises(ValueError, match="reaches outside"):
        Spans.of_bitmaps(np.ones((1, 4, 4))).bitmaps(*size)
