"""How a DataModule is copied, and how it travels to a spawned rank."""

import copy
from multiprocessing.context import get_spawning_popen
from typing import Any, Self

from lightning_data.datamodules.serving import Serving

_FIELDS = "__dataclass_fields__"


class Copying(Serving):
    """A copy has the state of the last run, but not its Trainer."""

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__() | {"_run": None, "_loaded": self._state(), "_trainer": None}
        state["_hparams"] = copy.deepcopy(state["_hparams"])
        state.pop(_FIELDS, None)
        if get_spawning_popen() is not None:
            # ddp_spawn rebuilds each dataclass among the arguments of fit, field by field. That would read `classes`
            # before the data is prepared, and fail on the frozen ops. Shown no fields, it takes a whole copy instead.
            state[_FIELDS] = {}
        return state

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The arrays and the ops are shared, since nothing changes them."""
        return copy.copy(self)
