"""One spelling for names that look the same, whichever system or editor has written them."""

import unicodedata


def composed(text: str) -> str:
    """The text with each accent joined to its letter. macOS stores them apart, and other systems do not."""
    return unicodedata.normalize("NFC", text)


def tidy_name(name: str) -> str:
    """A name with `composed` accents, single spaces within it, and none around it."""
    return " ".join(composed(name).split())
