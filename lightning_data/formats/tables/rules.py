"""What the user has said about a table of images."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lightning_data.targets.target import LabelKind


@dataclass(frozen=True, kw_only=True)
class TableRules:
    """The options that bear on a table. Those without a description are the options of the same names.

    Attributes:
        label_columns: The names in ``label_column``.
        used_columns: The columns that other options, such as ``groups`` and ``returns``, may name.
        row_arrays: The options that have a value for each row, or name rows by number.
        skip_missing: Pass over the lines whose images are not there.
    """

    image_column: str | None = None
    label_columns: Sequence[str] = ()
    label_separator: str | None = None
    task: LabelKind | None = None
    split_column: str | None = None
    fold_column: str | None = None
    used_columns: Collection[str] = ()
    row_arrays: Sequence[str] = ()
    skip_missing: bool = False

    @property
    def describes_labels(self) -> bool:
        """Whether the user has said where the labels are, or what they are."""
        return bool(self.label_columns or self.label_separator or self.task)
