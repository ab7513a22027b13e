"""The plots of a regression's report."""

from collections.abc import Sequence

import numpy as np

from lightning_data.explore.figures import FAINT, WIDTH, Sheet
from lightning_data.explore.lettering import lettered

_COLOUR = "#3b6fb6"
_MOST_VALUES = 6
_MOST_DOTS = 5000


def regression_plots(names: Sequence[str], truth: np.ndarray, predicted: np.ndarray) -> Sheet:
    """For each of the first few of (N, k) values, predicted against true, and a histogram of the errors."""
    count = min(len(names), _MOST_VALUES)
    sheet = Sheet((WIDTH, 3.6 * count), layout="constrained", facecolor="white")
    for number, (dots, bars) in enumerate(sheet.subplots(count, 2, squeeze=False)):
        known = np.isfinite(truth[:, number])
        true, guessed = truth[known, number], predicted[known, number]
        shown = slice(None, None, 1 + len(true) // _MOST_DOTS)
        dots.scatter(true[shown], guessed[shown], s=12, color=_COLOUR, alpha=0.55, linewidths=0)
        if len(true):
            dots.axline((true[0], true[0]), slope=1, color=FAINT, linewidth=1)
        dots.set(xlabel="true", ylabel="predicted")
        bars.hist((guessed - true).astype(np.float32).astype(np.float64), bins=40, color=_COLOUR)
        bars.set(xlabel="error", ylabel="rows")
        for axes in dots, bars:
            axes.spines[["top", "right"]].set_visible(False)
            axes.title.set(size=10, **lettered(names[number], 50))
    return sheet
