"""The splits, and the words by which data sets name them."""

SPLITS = ("train", "val", "test", "predict")

_WORDS = {
    "train": ("train", "training"),
    "val": ("validation", "val", "valid", "dev"),
    "test": ("test", "testing"),
    "predict": ("predict",),
}
# As the name of a folder or a file, such a word may as well be a class or somebody's scratch copy.
_AMBIGUOUS = {"dev"}


def words_for(split: str) -> tuple[str, ...]:
    """The words for `split`, the likeliest first, for names that are known to be those of splits, as on the hub."""
    return _WORDS[split]


def split_named(word: str) -> str | None:
    """The split that a word in the name of a folder or a file stands for, in any letter case, or `None`."""
    word = word.lower()
    if word in _AMBIGUOUS:
        return None
    return next((split for split in SPLITS if word in _WORDS[split]), None)
