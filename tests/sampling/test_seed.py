"""Which seed wins."""

from lightning_data.sampling.seed import winning_seed


def test_the_option_wins_over_the_inherited_seed_and_that_over_the_global_one(monkeypatch):
    monkeypatch.setenv("PL_GLOBAL_SEED", "7")
    assert [winning_seed(0, 5), winning_seed(None, 0), winning_seed(None, None)] == [0, 0, 7]
    monkeypatch.delenv("PL_GLOBAL_SEED")
    assert winning_seed(None, None) == 0
