"""Which seed decides the order of the rows and their augmentation."""

import os


def winning_seed(chosen: int | None, inherited: int | None = None) -> int:
    """The first seed that there is: the chosen one, the inherited one, that of the last ``seed_everything``, or 0.

    Args:
        chosen: The ``seed`` option.
        inherited: The seed of a run that goes on, or of a checkpoint.
    """
    if chosen is not None:
        return chosen
    if inherited is not None:
        return inherited
    return int(os.environ.get("PL_GLOBAL_SEED", 0))
