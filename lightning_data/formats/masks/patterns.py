"""The options ``images`` and ``masks``: a folder, or a pattern such as ``gt/**/*_ids.png``."""

import os
import re

from lightning_data.errors import DataError
from lightning_data.files.trees import Tree
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.masks.names import is_array
from lightning_data.spelling import composed

_WILDCARDS = {"*": "([^/]*)", "?": "([^/])"}


class FilePattern:
    """Chooses files. It may begin at any depth of the tree, so ``"rgb"`` also finds ``train/rgb``.

    Args:
        option: The name of the option, for messages.
        given: Its value. ``*`` and ``?`` stand for text within a name, and ``**`` for any folders.
        tree: The data.

    Attributes:
        names_files: It ends in the name of a file, not in that of a folder.
    """

    def __init__(self, option: str, given: str | os.PathLike, tree: Tree) -> None:
        self.name = f"{option}={os.fspath(given)!r}"
        text = composed(os.fspath(given)).replace("\\", "/")
        text = f"{text}/".removeprefix(composed(tree.location).replace("\\", "/") + "/")
        parts = [part for part in text.split("/") if part not in ("", ".")]
        if ".." in parts or os.path.isabs(text) or "://" in text:
            raise DataError(
                f"{option} must lie within {tree.location}. Pass a folder that holds both the images and the masks "
                f"as data_dir, and {option} from there."
            )
        self.names_files = bool(parts) and (is_image(parts[-1]) or is_array(parts[-1]) or parts[-1].endswith(".*"))
        if self.names_files:
            stem, _, extension = parts.pop().rpartition(".")
        else:
            stem, extension = "*", "*"
            parts.append("**")
        self._stem = re.compile(_expression(stem))
        self._extension = re.compile(_expression(extension), re.IGNORECASE)
        self._parts = [re.compile(_expression(part)) for part in parts if part.strip("*")]
        folders = "".join("(?:[^/]+/)*" if part == "**" else _expression(part) + "/" for part in parts)
        self._folder = re.compile(f"(?:[^/]+/)*{folders}")

    def covers(self, folder: str) -> bool:
        """Whether files in a folder may match."""
        return bool(self._folder.fullmatch(f"{composed(folder)}/".lstrip("/")))

    def key(self, name: str) -> str | None:
        """What the wildcards stand for in a file's name, without the extension; `None` if the name does not match."""
        stem, _, extension = composed(name).rpartition(".")
        match = self._stem.fullmatch(stem)
        return "".join(match.groups()) if match and self._extension.fullmatch(extension) else None

    def free_text(self, part: str) -> str:
        """The name of a folder without what the pattern spells out."""
        for expression in self._parts:
            if match := expression.fullmatch(composed(part)):
                return "".join(match.groups())
        return part


def _expression(pattern: str) -> str:
    return "".join(_WILDCARDS.get(letter) or re.escape(letter) for letter in re.sub(r"\*+", "*", pattern))
