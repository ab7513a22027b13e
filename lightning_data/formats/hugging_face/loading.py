"""From whatever names a Hugging Face data set to the tables of its splits."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from lightning_data.errors import DataError, did_you_mean, listed
from lightning_data.formats.hugging_face.table import Table

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")
_USUAL_NAMES = {
    "train": ("train", "training"),
    "val": ("validation", "val", "valid", "dev"),
    "test": ("test", "testing"),
    "predict": ("predict",),
}


def load_tables(dataset: Any, config_name: str | None = None, revision: str | None = None) -> dict[str, Table]:
    """Every split by the data set's own name for it. Data that has no splits is ``"train"``."""
    if isinstance(dataset, Mapping):
        loaded = {str(name): _load(part) for name, part in dataset.items()}
    else:
        loaded = _load(dataset, config_name, revision)
    tables = {}
    for name, split in (loaded if isinstance(loaded, Mapping) else {"train": loaded}).items():
        if isinstance(split, datasets.IterableDataset):
            raise ValueError("dataset is a stream, which has no length and no row numbers. Use streaming=False.")
        if not isinstance(split, datasets.Dataset):
            raise ValueError(
                "dataset must be a hub id, a local path, Parquet files, a Dataset or a DatasetDict, but its "
                f"{name} split is a {type(split).__name__}."
            )
        tables[str(name)] = Table(str(name), split)
    if not tables:
        raise ValueError("dataset has no splits.")
    return tables


def split_names(tables: Mapping[str, Table], given: Mapping[str, str]) -> dict[str, str]:
    """The data set's own name for each of our splits that it has: the given one, else a usual one."""
    for name in given.values():
        if name not in tables:
            raise ValueError(
                f'splits names "{name}", but the data set has {listed(list(tables))}.{did_you_mean(name, tables)}'
            )
    free = [name for name in tables if name not in given.values()]
    usual = {ours: name for ours, names in _USUAL_NAMES.items() for name in reversed(names) if name in free}
    if not (usual or given):
        raise DataError(
            f"The data set has the splits {listed(list(tables))}, and none is train, validation or test. Say which "
            f'is which, as in splits={{"train": "{next(iter(tables))}"}}.'
        )
    names = usual | dict(given)
    return {ours: names[ours] for ours in _USUAL_NAMES if ours in names}


def _load(dataset: Any, config_name: str | None = None, revision: str | None = None) -> Any:
    if not isinstance(dataset, str | os.PathLike | list | tuple):
        return dataset
    try:
        if isinstance(dataset, list | tuple):
            return _from_parquet(list(dataset))
        return _from_name(dataset, config_name, revision)
    except (OSError, ValueError, RuntimeError, pa.ArrowException, datasets.exceptions.DatasetsError) as error:
        name = [str(part) for part in dataset] if isinstance(dataset, list | tuple) else str(dataset)
        raise DataError(f"dataset={name!r} cannot be loaded: {error.__cause__ or error}") from error


def _from_name(name: str | os.PathLike, config_name: str | None, revision: str | None) -> Any:
    path = Path(name).expanduser()
    if revision is not None and path.exists():
        raise ValueError("it is a local path, which has no revisions. Leave out revision.")
    if (path / "dataset_dict.json").is_file() or (path / "state.json").is_file():
        return datasets.load_from_disk(str(path))
    if path.is_dir():  # its absolute path keeps a folder named "parquet" or "text" from being taken for a format
        return datasets.load_dataset(str(path.absolute()), config_name)
    if path.is_file() or path.suffix == ".parquet":
        return _from_parquet([name])
    if not (isinstance(name, str) and _HUB_ID.fullmatch(name)):
        raise FileNotFoundError("there is no such file or folder")
    return datasets.load_dataset(name, config_name, revision=revision)


def _from_parquet(paths: list[str | os.PathLike]) -> datasets.Dataset:
    """Unlike ``load_dataset("parquet")``, this reports no download to Hugging Face."""
    return datasets.Dataset.from_parquet([os.path.expanduser(path) for path in paths])
