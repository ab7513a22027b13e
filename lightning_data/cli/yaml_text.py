"""YAML for the command line in which text stays text, such as a class called ``1e3``, ``no`` or ``007``.

jsonargparse loses such text in three ways. It reads an unquoted name as a number or a boolean. It reads a quoted one a
second time if the option takes any type. And it writes ``1e3`` without quotes, which it then reads as a float.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import jsonargparse
import yaml
from jsonargparse.typing import register_type

MODE = "lightning_data"
"""The ``parser_mode`` that reads with `load`."""

_NAME_OPTIONS = ("classes", "returns")  # they hold only names, so these need no quotes
_NAME_FLAG = re.compile(rf"--data\.(init_args\.)?({'|'.join(_NAME_OPTIONS)})\+?")

_usual_load = jsonargparse.get_loader("yaml")


class _Text(str):
    """Text that looks like another value. jsonargparse does not read a value of a registered type again."""


def load(stream: str) -> Any:
    """The value of a config file or of an argument."""
    stream = str(stream)  # PyYAML takes no subclass
    value = _usual_load(stream)
    if isinstance(value, dict):
        _restore_names(value, _as_spelt(stream))
    if isinstance(value, dict | list):
        return _with_text_as(_Text, value)
    return value


def with_quoted_names(arguments: Sequence[str]) -> list[str]:
    """The command line, with ``--data.classes=[no,007]`` turned into ``--data.classes=["no", "007"]``."""
    quoted = list(arguments)
    for place, word in enumerate(arguments):
        flag, equals, value = word.partition("=")
        if not _NAME_FLAG.fullmatch(flag):
            continue
        if equals:
            quoted[place] = f"{flag}={_quoted(value)}"
        elif place + 1 < len(arguments):
            quoted[place + 1] = _quoted(arguments[place + 1])
    return quoted


def with_plain_text(config: jsonargparse.Namespace) -> jsonargparse.Namespace:
    """A copy for constructors, which may put their arguments into a checkpoint that only takes plain types."""
    config = config.clone()
    for key, value in list(config.items()):
        if key.split(".")[-1] != "storage_options":  # they are never saved, and are read once more on the way
            config[key] = _with_text_as(str, value)
    return config


def _quoted(value: str) -> str:
    try:
        names = _as_spelt(value)
    except yaml.YAMLError:  # jsonargparse reports it, or takes it as a path
        return value
    if isinstance(names, dict | list):
        return json.dumps(names, ensure_ascii=False)
    return value


def _as_spelt(stream: str) -> Any:
    """The same lists and mappings, with every single value as its text."""
    return yaml.load(stream, yaml.BaseLoader)


def _restore_names(section: dict[str, Any], spelt: dict[str, Any]) -> None:
    """Replace the lists of names in a config's data section by their text."""
    for key, value in section.items():
        if key in _NAME_OPTIONS and isinstance(spelt.get(key), dict | list):
            section[key] = spelt[key]
        elif key in ("data", "init_args") and isinstance(value, dict):
            _restore_names(value, spelt.get(key, {}))


def _with_text_as(kind: type[str], value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_text_as(kind, item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_text_as(kind, item) for item in value]
    if type(value) in (str, _Text) and _looks_like_another_value(value):
        return kind(value)
    return value


def _looks_like_another_value(text: str) -> bool:
    if text.isdigit():  # YAML takes 008 for text, but jsonargparse does not
        return True
    try:
        return isinstance(_usual_load(str(text)), bool | int | float | None)
    except (yaml.YAMLError, ValueError):
        return False


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = "'" if _looks_like_another_value(text) else None
        return self.represent_scalar("tag:yaml.org,2002:str", str(text), style)


def _dump(config: Any) -> str:
    return yaml.dump(config, Dumper=_Dumper, allow_unicode=True, sort_keys=False)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)
register_type(_Text, serializer=lambda text: text)
jsonargparse.set_loader(MODE, load, exceptions=(yaml.YAMLError,))
jsonargparse.set_dumper("yaml", _dump)  # for every parser, since Lightning asks for this format by name
