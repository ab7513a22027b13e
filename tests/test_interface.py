"""Programs, configs and checkpoints that were written for a release keep working.

`interface.json` lists what has been released. After adding to the interface, run this file to list that too.
"""

import importlib
import inspect
import json
import re
from pathlib import Path

import lightning as L
import pytest

import lightning_data as ld
from lightning_data import models, recipes, transforms

RELEASED = Path(__file__).with_name("interface.json")
INTERNAL = {"lightning_data.Objects", "lightning_data.Source.doubts", "lightning_data.Source.row_targets"}
"""Not promised, though they have no underscore. Users make `Objects` with `Objects.of`, not with its constructor."""


def arguments(function):
    """Each argument, with its place if it may be given by position, and its default."""
    parameters = [parameter for name, parameter in inspect.signature(function).parameters.items() if name != "self"]
    return [
        ("" if parameter.kind is parameter.KEYWORD_ONLY else f"{place}: ")
        + str(parameter.replace(annotation=parameter.empty))
        for place, parameter in enumerate(parameters)
    ]


def interface():
    """Every public name with its arguments. What a class inherits unchanged is listed for `DataModule` alone."""
    found = {}
    for module in ld, transforms, recipes, models:
        for name, value in ((name, getattr(module, name)) for name in module.__all__):
            if callable(value):
                found[f"{module.__name__}.{name}"] = [] if name in ("DataError", "DataWarning") else arguments(value)
            if inspect.isclass(value) and issubclass(value, ld.DataModule):
                base = L.LightningDataModule if value is ld.DataModule else ld.DataModule
                for member in set(dir(value)) - set(dir(base)) - set(value.__dataclass_fields__):
                    if not member.startswith("_"):
                        method = getattr(value, member)
                        found[f"{module.__name__}.{name}.{member}"] = arguments(method) if callable(method) else []
    for cls, base in (ld.Source, object), (ld.CombinedDataModule, L.LightningDataModule):
        for member in set(dir(cls)) - set(dir(base)) - {"trainer"}:
            if not member.startswith("_"):
                method = getattr(cls, member)
                found[f"lightning_data.{cls.__name__}.{member}"] = arguments(method) if callable(method) else []
    for method in ld.Objects.of, ld.ShardLayout.locate:
        found[f"lightning_data.{method.__qualname__}"] = arguments(method)
    return {name: entry for name, entry in found.items() if name not in INTERNAL}


def test_no_released_name_argument_or_default_is_gone():
    now = interface()
    for name, released in json.loads(RELEASED.read_text("utf-8")).items():
        inherited = re.sub(r"\.\w+DataModule\.", ".DataModule.", name)
        assert set(released) <= set(now[name if name in now else inherited]), name


@pytest.mark.parametrize(
    ("module", "name", "base"),
    [
        ("lightning_data.sources.arrays", "ArraySource", ld.Source),
        ("lightning_data.transforms.base", "Geometric", transforms.Transform),
        ("lightning_data.errors", "DataWarning", ld.DataWarning),
        ("lightning_data.errors", "DataError", ld.DataError),
    ],
)
def test_the_documented_import_paths_work(module, name, base):
    assert issubclass(getattr(importlib.import_module(module), name), base)


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(entry)}" for name, entry in sorted(interface().items()))
    RELEASED.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")
