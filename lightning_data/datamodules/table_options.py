"""The options of data sets whose labels are in the columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

from lightning_data.datamodules.declaring import option
from lightning_data.datamodules.options import OptionGroup


@dataclass(kw_only=True, eq=False, repr=False)
class TableOptions(OptionGroup):
    """Which columns of a table hold the images and the labels."""

    image_column: str | None = option(None, "data", "The column of images. By default, the one that fits.", added=True)
    label_column: str | Sequence[str] | None = option(
        None,
        "data",
        "The column of labels, by default the one that fits; or several, with 0 or 1 for a class each, or with values "
        'for ``task="regression"``.',
        added=True,
    )
    label_separator: str | None = option(
        None,
        "data",
        'What stands between the tags in a cell of `label_column`, such as ``" "`` or ``"|"``.',
        added=True,
    )

    def _check(self) -> None:
        super()._check()
        if not isinstance(self.image_column, str | None):
            raise ValueError(f"image_column={self.image_column!r} must be the name of a column.")
        if getattr(self.label_column, "ndim", 0):  # as frame.columns[1:] is
            vars(self)["label_column"] = list(self.label_column)  # type: ignore[arg-type]
        names = self._label_columns
        if self.label_column is not None and not (names and all(isinstance(name, str) for name in names)):
            raise ValueError(f"label_column={self.label_column!r} must be the name of a column, or a list of names.")
        if len(set(names)) < len(names):
            raise ValueError(f"label_column={self.label_column!r} names a column more than once.")
        if self.image_column in names:
            raise ValueError(f"image_column and label_column both name {self.image_column!r}.")
        if self.label_separator is not None:
            if not isinstance(self.label_separator, str) or not self.label_separator:
                raise ValueError(f'label_separator={self.label_separator!r} must be text, such as " " or "|".')
            if len(names) > 1:
                raise ValueError("label_separator divides one column into tags, but label_column names several.")

    @property
    def _label_columns(self) -> list[str]:
        """The names in `label_column`."""
        if self.label_column is None:
            return []
        if isinstance(self.label_column, list | tuple):
            return list(self.label_column)
        return [self.label_column]  # type: ignore[list-item]
