"""Finding a config, and building the data that it describes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lightning_data import datamodules
from lightning_data.errors import did_you_mean

if TYPE_CHECKING:
    from lightning_data.datamodules.base import DataModule
    from lightning_data.datamodules.combined.datamodule import CombinedDataModule

_PACKAGE = Path(__file__).parents[1]


def shipped() -> dict[str, Path]:
    """The configs that come with the package, by name. A wheel has them inside it, and a checkout beside it."""
    folder = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in sorted(folder.rglob("*.yaml"))}


def find_config(config: str | Path) -> Path:
    """The file of that path, else the shipped config of that name, as in ``cifar10`` or ``configs/cifar10.yaml``."""
    path, name = Path(config).expanduser(), str(config).removeprefix("configs/").removesuffix(".yaml")
    if path.exists() and not path.is_dir():
        return path
    if name not in shipped():
        hint = did_you_mean(name, shipped()) or " lightning-data --help lists those."
        raise ValueError(f'"{config}" is neither a config file nor the name of a shipped config.{hint}')
    return shipped()[name]


def is_combined(section: Any) -> bool:
    """Whether a config's ``data`` section names `CombinedDataModule`, which is no subclass of `DataModule`."""
    class_path = section.get("class_path") if hasattr(section, "get") else section
    return str(class_path).rpartition(".")[2] == "CombinedDataModule"


def build_data(
    config: str | Path | Mapping[str, Any], overrides: Sequence[str] = ()
) -> "DataModule | CombinedDataModule":
    """The DataModule that ``lightning-data fit`` would build, without the model.

    Args:
        config: What `find_config` takes, or the content of a config's ``data`` section.
        overrides: Arguments such as ``--data.batch_size=8``.
    """
    from lightning.pytorch import seed_everything

    from lightning_data.cli.parsing import Parser, constructors_errors
    from lightning_data.datamodules.base import DataModule
    from lightning_data.datamodules.combined.datamodule import CombinedDataModule

    datamodules.define_all()
    sections = {"data": dict(config)} if isinstance(config, Mapping) else _sections(find_config(config))
    base = CombinedDataModule if is_combined(sections["data"]) else DataModule
    parser = Parser()
    parser.add_subclass_arguments(base, "data", fail_untyped=False, required=True)
    parsed = parser.parse_args(list(overrides), parser.parse_object({"data": sections["data"]}, _skip_validation=True))
    if type(seed := sections.get("seed_everything")) is int:
        seed_everything(seed, verbose=False)
    with constructors_errors():
        return parser.instantiate_classes(parsed).data


def _sections(path: Path) -> dict[str, Any]:
    import yaml

    from lightning_data.cli import yaml_text

    content = path.read_bytes()
    try:
        sections = yaml_text.load(content.decode(yaml.reader.Reader(content).encoding))
    except yaml.YAMLError as error:
        raise ValueError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(sections, dict) or not sections.get("data"):
        raise ValueError(f'{path} has no "data" section.')
    return sections
