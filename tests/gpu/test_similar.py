import numpy as np
import pytest
import torch

from lightning_data.explore.similar.search import Search
from lightning_data.explore.similar.thumbnails import thumbnail


def test_the_search_for_similar_images_finds_what_the_cpu_finds(device):
    images = np.random.default_rng(0).integers(0, 256, (300, 16, 16, 3), np.uint8)
    thumbnails = np.stack([*map(thumbnail, images), *map(thumbnail, images[:20, 2:, :1:-1])])
    splits = np.repeat([0, 1], [300, 20])
    ours, expected = (sorted(Search(None, on).matches(thumbnails, splits)) for on in (device, torch.device("cpu")))
    assert [match[:2] for match in ours] == [(row, 300 + row) for row in range(20)]
    assert [match.score for match in ours] == pytest.approx([match.score for match in expected], abs=0.01)
