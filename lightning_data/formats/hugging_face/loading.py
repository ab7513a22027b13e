"""From whatever names a Hugging Face data set to the tables of its splits."""

import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from lightning_data.errors import DataError, did_you_mean, listed, warn
from lightning_data.files.trees import is_url
from lightning_data.formats.hugging_face.table import Table
from lightning_data.formats.hugging_face.table_files import (
    SplitCells,
    is_frame,
    is_table_file,
    read_cells,
    shared_folder,
    typed_tables,
)
from lightning_data.formats.tables.reading import read_table
from lightning_data.split_names import SPLITS, words_for

_StorageOptions = Mapping[str, Any] | None

_HUB_ID = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


def load_tables(
    dataset: Any,
    config_name: str | None = None,
    revision: str | None = None,
    storage_options: _StorageOptions = None,
    text_columns: Collection[str | None] = (),
) -> dict[str, Table]:
    """Every split by the data set's own name for it. Data that has no splits is ``"train"``.

    The `text_columns` of a table such as a CSV file are text even where they spell numbers.
    """
    if isinstance(dataset, Mapping):
        loaded = {str(name): _load(part, None, None, storage_options) for name, part in dataset.items()}
    else:
        loaded = _load(dataset, config_name, revision, storage_options)
    if not isinstance(loaded, Mapping):
        loaded = {"train": loaded}
    written = typed_tables({name: part for name, part in loaded.items() if isinstance(part, SplitCells)}, text_columns)
    tables = {}
    for name, split in loaded.items():
        if name in written:
            tables[name] = written[name]
            continue
        if isinstance(split, datasets.IterableDataset):
            raise ValueError("dataset is a stream, which has no length and no row numbers. Use streaming=False.")
        if not isinstance(split, datasets.Dataset):
            raise ValueError(
                "dataset must be a hub id, a local path, tables, a DataFrame, a Dataset or a DatasetDict, but its "
                f"{name} split is a {type(split).__name__}."
            )
        if split.format["type"] == "custom":
            warn(
                "The transform that with_transform or set_transform gave the data set is not applied, because rows are "
                "read as they are stored. Pass train_transforms and eval_transforms, or use map. Then remove the "
                "transform with with_format(None)."
            )
        given = dataset[name] if isinstance(dataset, Mapping) and name in dataset else dataset
        tables[str(name)] = Table(str(name), split, _folder_of(given))
    if not tables:
        raise ValueError("dataset has no splits.")
    return tables


def own_split_names(tables: Mapping[str, Table], given: Mapping[str, str]) -> dict[str, str]:
    """The data set's own name for each of our splits that it has: the given one, else a usual one."""
    for name in given.values():
        if name not in tables:
            raise ValueError(
                f'splits names "{name}", but the data set has {listed(list(tables))}.{did_you_mean(name, tables)}'
            )
    free = [name for name in tables if name not in given.values()]
    usual = {}
    for ours in SPLITS:
        if found := [word for word in words_for(ours) if word in free]:
            usual[ours] = found[0]
    if not (usual or given):
        raise DataError(
            f"The data set has the splits {listed(list(tables))}, and none is train, validation or test. Say which "
            f'is which, as in splits={{"train": "{next(iter(tables))}"}}.'
        )
    names = usual | dict(given)
    return {ours: names[ours] for ours in SPLITS if ours in names}


def _folder_of(dataset: Any) -> str | None:
    """The folder of the Parquet files that `dataset` names, if it names any."""
    files = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    if all(isinstance(file, str | os.PathLike) and str(file).endswith(".parquet") for file in files):
        return shared_folder(files)
    return None


def _is_hub_id(name: Any) -> bool:
    """Whether a name such as ``owner/reviews.csv`` is for the hub, because there is no local folder ``owner``."""
    if not isinstance(name, str) or "/" not in name or not _HUB_ID.fullmatch(name):
        return False
    return not os.path.isdir(os.path.dirname(name))


def _load(dataset: Any, config_name: str | None, revision: str | None, storage_options: _StorageOptions) -> Any:
    if is_frame(dataset):
        return SplitCells(read_table(dataset, "the DataFrame"), None)
    if not isinstance(dataset, str | os.PathLike | list | tuple):
        return dataset
    names = list(dataset) if isinstance(dataset, list | tuple) else [dataset]
    if any(map(is_table_file, names)) and not _is_hub_id(dataset):
        if config_name is not None or revision is not None:
            raise ValueError("config_name and revision go with a hub id, not with a table's file. Leave them out.")
        return read_cells(names, storage_options)
    try:
        if isinstance(dataset, list | tuple):
            return _from_parquet(list(dataset), storage_options)
        return _from_name(dataset, config_name, revision, storage_options)
    except (OSError, ValueError, RuntimeError, pa.ArrowException, datasets.exceptions.DatasetsError) as error:
        name = [str(part) for part in dataset] if isinstance(dataset, list | tuple) else str(dataset)
        raise DataError(f"dataset={name!r} cannot be loaded: {error.__cause__ or error}") from error


def _from_name(
    name: str | os.PathLike, config_name: str | None, revision: str | None, storage_options: _StorageOptions
) -> Any:
    path = Path(name).expanduser()
    is_saved = (path / "dataset_dict.json").is_file() or (path / "state.json").is_file()
    is_parquet = not path.is_dir() and (path.is_file() or path.suffix == ".parquet")
    if revision is not None and path.exists():
        raise ValueError("it is a local path, which has no revisions. Leave out revision.")
    if revision is not None and is_parquet:
        warn(f"revision={revision!r} has no effect on the files {name}. It goes with a hub id.")
    if config_name is not None and (is_saved or is_parquet):
        warn(f"config_name={config_name!r} has no effect: {name} holds one configuration only. Leave it out.")
    if is_saved:
        return datasets.load_from_disk(str(path))
    if path.is_dir():  # its absolute path keeps a folder named "parquet" or "text" from being taken for a format
        return datasets.load_dataset(str(path.absolute()), config_name)
    if is_parquet:
        return _from_parquet([name], storage_options)
    if not (isinstance(name, str) and _HUB_ID.fullmatch(name)):
        raise FileNotFoundError("there is no such file or folder")
    return datasets.load_dataset(name, config_name, revision=revision)


def _from_parquet(paths: list[str | os.PathLike], storage_options: _StorageOptions) -> datasets.Dataset:
    """The rows of Parquet files. Unlike ``load_dataset("parquet")``, this reports no download to Hugging Face."""
    options = dict(storage_options) if storage_options and any(map(is_url, paths)) else None
    return datasets.Dataset.from_parquet([os.path.expanduser(path) for path in paths], storage_options=options)
