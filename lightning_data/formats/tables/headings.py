"""What the heading of a column says about it."""

import re

_LABEL = re.compile(r"(labels?|class(es)?|category|target)([ _-]?(name|id))?", re.IGNORECASE)


def is_label_heading(text: str) -> bool:
    """Whether a column of that heading holds classes, as ``label`` and ``Class Name`` do."""
    return _LABEL.fullmatch(text) is not None
