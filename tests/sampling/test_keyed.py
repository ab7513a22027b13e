import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lightning_data.sampling.keyed import Draws, digest, keyed


def splitmix(counter, salt):
    """SplitMix64's output function in Python integers."""
    z = (counter * 0x9E3779B97F4A7C15 + salt) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def draws(count=20_000, seed=0):
    return Draws.of(keyed(np.arange(count), seed))


def test_keys_are_splitmix64_of_a_salted_counter():
    assert splitmix(1, 1234567) == 6457827717110365317  # the published first output for this seed
    assert keyed(np.arange(5), "order", 3, 1).tolist() == [splitmix(n, digest(b"order/3/1")) for n in range(5)]


def test_draws_are_uniform():
    assert stats.kstest(draws().uniform(-2, 3), "uniform", (-2, 5)).pvalue > 0.01
    assert stats.chisquare(np.bincount(draws().integers(9))).pvalue > 0.01


def test_calls_ops_seeds_and_neighbours_are_uncorrelated():
    one = draws()
    series = [one.uniform(), one.uniform(), one.for_op(0).uniform(), one.for_op(1).uniform(), draws(seed=1).uniform()]
    series.append(np.roll(series[0], 1))
    assert np.abs(np.corrcoef(series) - np.eye(len(series))).max() < 0.03


def test_a_sample_draws_the_same_in_any_batch():
    chosen = np.array([7, 3])
    assert np.array_equal(draws().for_op(2).select(chosen).uniform(), draws().for_op(2).uniform()[chosen])


def test_fractions_are_the_top_bits_of_each_samples_next_numbers():
    some = draws(3).for_op(4)
    some.select(np.array([1])).uniform()
    keys = some.keys.tolist()
    expected = [
        [(splitmix(key, digest(b"4/draw/%d" % (number + (key == keys[1])))) >> 11) / 2**53 for key in keys]
        for number in (1, 2, 3)
    ]
    assert [*some.fractions(2).tolist(), some.uniform().tolist()] == expected


def test_a_coin_marks_only_its_own_samples_as_augmented():
    tossing, always = draws(), draws()
    chosen = tossing.coin(0.3)
    tossing.uniform(), always.uniform()
    assert np.array_equal(tossing.augmented, chosen)
    assert always.augmented.all()


@given(st.lists(st.lists(st.booleans(), min_size=5, max_size=5), max_size=6))
def test_through_any_selections_a_sample_gets_each_of_its_numbers_once_and_in_order(selections):
    keys = keyed(np.arange(5), "test")
    plain, draws = Draws.of(keys), Draws.of(keys)
    expected = np.array([plain.seeds() for _ in range(14)]).T.tolist()
    got = [[] for _ in keys]
    for chosen in map(np.flatnonzero, selections):
        for sample, seed in enumerate(draws.seeds().tolist()):
            got[sample].append(seed)
        twice_selected = draws.select(chosen).select(np.arange(len(chosen)))
        for sample, seed in zip(chosen, twice_selected.seeds().tolist(), strict=True):
            got[sample].append(seed)
    assert got == [row[: len(own)] for row, own in zip(expected, got, strict=True)]
