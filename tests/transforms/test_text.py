import re
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from lightning_data.transforms.text import WordVocabulary, frequency_ranks, words

RANKS = {"the": 1, "film": 2, "isn't": 3, "good": 4}
TEXTS = st.text(st.sampled_from("abAB' .,-_\t\n\x85\xa0é"), max_size=30)


def encoded(text, num_words=20, length=None):
    losses = Counter()
    (ids,) = WordVocabulary(RANKS, num_words, length).encode([text], losses)
    return ids, +losses


def test_an_id_is_the_rank_plus_three_after_a_start_mark():
    assert encoded("The film ISN'T good!") == ([1, 4, 5, 6, 7], {})


def test_ids_from_num_words_on_become_two():
    assert encoded("the film isn't good", num_words=6)[0] == [1, 4, 5, 2, 2]


def test_unknown_words_are_dropped_and_counted():
    assert encoded("the<br />film") == ([1, 4, 5], {"words that the index lacks, dropped": 1})


def test_a_long_text_keeps_its_end_and_is_counted():
    assert encoded("the film isn't good", length=2) == ([6, 7], {"texts cut to their last 2 tokens": 1})
    assert encoded("the", length=2) == ([1, 4], {})


def test_decoding_leaves_out_marks_and_shows_rare_words():
    assert WordVocabulary(RANKS, 6, None).decode([0, 0, 1, 4, 5, 2]) == "the film <unk>"


@given(TEXTS)
def test_only_ascii_separators_part_words(text):
    assert words(text) == re.findall("[ab'\x85\xa0é]+", text.lower())


@given(st.lists(TEXTS, max_size=6))
def test_ranks_follow_frequency_and_not_the_order_of_texts(texts):
    ranks, counts = frequency_ranks(texts), Counter(word for text in texts for word in words(text))
    assert ranks == frequency_ranks(reversed(texts))
    assert sorted(ranks.values()) == list(range(1, len(counts) + 1))
    assert [counts[word] for word in sorted(ranks, key=ranks.get)] == sorted(counts.values(), reverse=True)
