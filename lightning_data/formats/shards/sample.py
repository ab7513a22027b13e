"""The fields of one sample as values. They are decoded by their extensions, and nothing is ever unpickled."""

import gzip
import io
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.formats.folders.images import is_image
from lightning_data.formats.shards.contents import ShardContents

MAX_UNZIPPED = 2**28
"""The most bytes that a ``.gz`` field may unpack to."""

KEY, URL = "__key__", "__url__"
"""webdataset's names for a sample's key and for its shard."""

_JSON = "json", "jsn"
_PICKLES = "pkl", "pickle", "pyd", "pth", "pt"


def _text(content: bytes) -> str:
    return content.decode("utf-8-sig")


def _integer(content: bytes) -> int:
    text = _text(content)
    try:
        return int(text)
    except ValueError:
        raise ValueError(f"{text!r:.60} is not a whole number. Names of classes go in a txt or json field.") from None


def _array(content: bytes) -> np.ndarray:
    return np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)


_DECODERS: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(["txt", "text", "transcript"], _text),
    **dict.fromkeys(["cls", "cls2", "class", "count", "index", "inx", "id"], _integer),
    **dict.fromkeys(_JSON, json.loads),
    "npy": _array,
}
_UNDECODABLE = ValueError, OSError, EOFError, RecursionError, MemoryError, SyntaxError, TokenError, zlib.error


class AbsentField(DataError):
    """A sample lacks a field, or its JSON lacks a value."""


class ShardSample:
    """One sample of a shard that is open.

    Args:
        file: The shard.
        contents: Where its members lie.
        number: Which sample of the shard it is.
        shard: What a message calls the shard.
    """

    def __init__(self, file: IO[bytes], contents: ShardContents, number: int, shard: str) -> None:
        self._file, self._contents, self._number, self._shard = file, contents, number, shard
        self.key, self.fields = contents.keys[number], contents.fields(number)
        self.name = f"{shard}/{self.key}"

    def image(self, choice: str | None) -> bytes | np.ndarray:
        """The first field of a `choice` such as ``"jpg;png"`` that the sample has; by default its only image."""
        if choice is None:
            found = [field for field in self.fields if is_image(f".{_extension(field)}")]
            if len(found) > 1:
                raise DataError(
                    f"{self.name} has several images: {listed(found)}. Choose one with image_column=.{self._cause()}"
                )
        else:
            found = [field for field in choice.lower().split(";") if field in self.fields]
        if not found:
            raise self._absent("image" if choice is None else f'field "{choice}"')
        return self._decoded(found[0], _array if _extension(found[0]) == "npy" else bytes)

    def value(self, name: str) -> Any:
        """A field such as ``"txt"``, or a value in a JSON field such as ``"json.width"``."""
        if name in (KEY, URL):
            return self.key if name == KEY else self._shard
        if name.lower() in self.fields:
            return self._field(name.lower())
        for field in self.fields:
            if _extension(field) in _JSON and name.lower().startswith(f"{field}."):
                return self._within(self._field(field), field, name[len(field) + 1 :])
        hint = did_you_mean(name, self.fields)
        if "json" in self.fields and not hint:
            hint = f' A value in the JSON is named as in "json.{name}".'
        raise self._absent(f'field "{name}"', hint)

    def first_value_in_shard(self, name: str) -> Any:
        """The first `value` that is readable and not null among all samples of this one's shard, or `None`."""
        for number in range(len(self._contents)):
            with suppress(DataError):
                if (value := ShardSample(self._file, self._contents, number, self._shard).value(name)) is not None:
                    return value
        return None

    def _field(self, field: str) -> Any:
        extension = _extension(field)
        if extension in _DECODERS:
            return self._decoded(field, _DECODERS[extension])
        if extension in _PICKLES:
            reason = "is a pickle, which could run any code, so it is never loaded. Store it as npy or json."
        elif is_image(f".{extension}"):
            reason = 'is an image. A batch has one of each sample, as "image": choose it with image_column=.'
        else:
            reason = "is of a kind that is not decoded. The kinds are txt, cls, json and npy, with or without gz."
        raise DataError(f"{self.name}.{field} {reason}")

    def _decoded(self, field: str, decode: Callable[[bytes], Any]) -> Any:
        content = self._contents.read(self._file, self._number, field, self.name)
        try:
            if field.endswith(".gz"):
                content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_UNZIPPED + 1)
                if len(content) > MAX_UNZIPPED:
                    raise ValueError(f"it unpacks to more than the limit of {MAX_UNZIPPED:,} bytes")
            return decode(content)
        except _UNDECODABLE as error:
            raise DataError(f"{self.name}.{field} cannot be read as {_extension(field)}: {error}") from None

    def _within(self, value: Any, field: str, path: str) -> Any:
        """The value at a `path` such as ``"exif.Model"``. A key may have dots of its own."""
        rest = path
        while isinstance(value, dict) and rest not in value and (step := rest.partition("."))[0] in value:
            value, rest = value[step[0]], step[2]
        if isinstance(value, dict) and rest in value:
            return value[rest]
        known = f" Its keys are {listed(list(value), 20)}." if isinstance(value, dict) else ""
        raise AbsentField(f'{self.name}.{field} has no value "{path}".{known}')

    def _absent(self, what: str, hint: str = "") -> AbsentField:
        return AbsentField(f"{self.name} has no {what}. Its fields are {listed(self.fields)}.{self._cause() or hint}")

    def _cause(self) -> str:
        """A sentence on how the sample may have come by the wrong fields, or nothing."""
        if not self.key.rpartition("/")[2]:
            return " It is a hidden file, which splits samples. On macOS, pack with COPYFILE_DISABLE=1."
        if dotted := [field for field in self.fields if "." in field.removesuffix(".gz")]:
            return (
                f" A key ends at the first dot of a file name, so the rest of {self.key}.{dotted[0]} is taken for a "
                'field. If that dot belongs to the name, as in those that Roboflow writes, replace it by "_".'
            )
        if self._contents.keys.count(self.key) > 1:
            return " The files of this sample are not next to each other in the shard. Pack with tar --sort=name."
        return ""


def _extension(field: str) -> str:
    return field.removesuffix(".gz").rpartition(".")[2]


def names_field(text: str) -> bool:
    """Whether a text is spelt like a field that can be decoded, or like a value in a JSON field."""
    parts = text.split(".")
    is_known = text in (KEY, URL) or _extension(text) in _DECODERS or any(part in _JSON for part in parts)
    return is_known and all(part.replace("-", "_").isidentifier() for part in parts)
