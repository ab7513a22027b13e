"""Short messages from jsonargparse, which reports a fault once for each type that a value might have had.

Its messages also quote whole sections of the config, credentials included.
"""

import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import jsonargparse
from lightning.pytorch.cli import LightningArgumentParser

from lightning_data.cli import yaml_text
from lightning_data.errors import did_you_mean

_UNION = "Does not validate against any of the Union subtypes"
_PADDING = _UNION, "Subtypes:", "Errors:", "Expected a <class 'collections.abc.Sequence'>"
_NAME_AS_OPTION = re.compile(r"Option '[^']*\.(init_args|class_path)\b")
"""What is said of several members by name, when they are first tried as the options of one DataModule."""
_PLACE = re.compile(r"""(?:Parser key|Problem with given class_path) ["'](.*)["']:""")


class Parser(LightningArgumentParser):
    """Raises a `ValueError` of one line, in place of printing the usage and exiting. Text stays text in its YAML."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.setdefault("parser_mode", yaml_text.MODE)
        super().__init__(*args, **options)

    def parse_args(self, args: Sequence[str] | None = None, *more: Any, **options: Any) -> Any:  # type: ignore[override]
        if args is not None:
            args = yaml_text.with_quoted_names(args)
        return super().parse_args(args, *more, **options)

    def instantiate_classes(self, config: jsonargparse.Namespace, *more: Any, **options: Any) -> Any:
        return super().instantiate_classes(yaml_text.with_plain_text(config), *more, **options)

    def error(self, message: str, ex: Exception | None = None) -> NoReturn:
        if unknown := re.fullmatch(r"Option '(.*)' is not accepted", message):
            message += f".{did_you_mean(unknown[1], [action.dest for action in self._actions])}"
        raise ValueError(_first_complaint(message)) from None


def _first_complaint(message: str) -> str:
    """The keys that lead to the first value that was refused, and the reason, in one line."""
    if _UNION not in message:
        return message
    places = []
    has_named_members = "dict[str, lightning_data.datamodules.base.DataModule]" in message
    for line in (line.strip().removeprefix("- ") for line in message.splitlines()):
        if place := _PLACE.fullmatch(line):
            places.append(place[1])
        elif has_named_members and _NAME_AS_OPTION.match(line):
            continue
        elif line and not line.startswith(_PADDING):
            break
    if unknown := re.match(r"Expected a (?:dot import path string:|path but) (\w+)( |$)", line):
        line = f'No class is known as "{unknown[1]}". Check its spelling, or give its full import path.'
    return ": ".join([*places, line])


@contextmanager
def constructors_errors() -> Iterator[None]:
    """Let what a constructor raises through as it is, without jsonargparse's errors around it."""
    try:
        yield
    except ValueError as wrapper:
        error: BaseException = wrapper
        while error.__cause__ is not None and _is_from_jsonargparse(error):
            error = error.__cause__
        if _is_from_jsonargparse(error):
            raise ValueError(_first_complaint(str(wrapper))) from None
        raise error from None


def _is_from_jsonargparse(error: BaseException) -> bool:
    raised_in = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
    return raised_in.is_relative_to(Path(jsonargparse.__file__).parent)
