"""The splits, and the words by which data sets name them."""

SPLITS = ("train", "val", "test", "predict")
LABELLED_SPLITS = ("train", "val", "test")
"""The splits that a format with annotation files may have."""

_WORDS = {
    "train": ("train", "training"),
    "val": ("validation", "val", "valid", "dev"),
    "test": ("test", "testing"),
    "predict": ("predict",),
}
SPLIT_BY_WORD = {word: split for split, words in _WORDS.items() for word in words}
"""For words that are known to name a split, such as the values of ``split_column``."""

# As the name of a folder or a file, such a word may as well be a class or somebody's scratch copy.
_AMBIGUOUS = {"dev"}


def words_for(split: str) -> tuple[str, ...]:
    """The words for `split`, the likeliest first, for names that are known to be those of splits, as on the hub."""
    return _WORDS[split]


def split_named(word: str) -> str | None:
    """The split that a word in the name of a folder or a file stands for, in any letter case, or `None`."""
    word = word.lower()
    return None if word in _AMBIGUOUS else SPLIT_BY_WORD.get(word)
