import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lightning_data.explore.likeness import WORDS
from lightning_data.explore.matching import groups_of_copies


def variants(families, rng, flipped=0.02):
    bits = (rng.random((max(families, default=0) + 1, 64 * WORDS)) < 0.5)[families]
    return np.packbits(bits ^ (rng.random(bits.shape) < flipped), axis=1).view(np.uint64)


@given(st.lists(st.integers(0, 30), max_size=150), st.integers(0, 99))
def test_groups_are_the_families_that_the_hashes_came_from(families, seed):
    families = np.array(families, np.int64)
    hashes = variants(families, np.random.default_rng(seed))
    found = groups_of_copies(np.arange(len(families)), hashes, lambda pairs: np.ones(len(pairs), bool))
    expected = [np.flatnonzero(families == family).tolist() for family in dict.fromkeys(families.tolist())]
    assert [group.tolist() for group in found] == [group for group in expected if len(group) > 1]


def test_a_closer_lookalike_does_not_hide_a_copy():
    hashes = np.zeros((3, WORDS), np.uint64)
    hashes[:, 0] = 0b00, 0b01, 0b11
    found = groups_of_copies(np.arange(3), hashes, lambda pairs: (pairs == (0, 2)).all(1))
    assert [group.tolist() for group in found] == [[0, 2]]


def test_rows_that_all_look_alike_cost_a_few_verifications_each():
    verified = []

    def refuse(pairs):
        verified.append(len(pairs))
        return np.zeros(len(pairs), bool)

    assert groups_of_copies(np.arange(5000), variants([0] * 5000, np.random.default_rng(0)), refuse) == []
    assert 4999 <= sum(verified) < 3 * 5000
