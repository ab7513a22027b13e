"""Whether the user's script lets workers start where they are not forked.

Under ``spawn`` and ``forkserver``, each worker runs the main script again. If the script's work is not under
``if __name__ == "__main__":``, every worker would repeat that work and then fail.
"""

import dis
import multiprocessing
import sys
from types import FrameType

from lightning_data.loading.workers import WorkerStartError

_MAIN_MODULES = ("__main__", "__mp_main__")  # the second is the script's name while a worker runs it
_SIGNS_OF_A_GUARD = (*_MAIN_MODULES, "parent_process", "current_process")
_ADD_A_GUARD = (
    "Workers run the main script again on this system, so put the code that loads data under "
    '`if __name__ == "__main__":`, or pass num_workers=0.'
)


def check_main_script() -> None:
    """Raise a `WorkerStartError` if a worker could not run the main script, or would get as far as this call."""
    if not _workers_run_main_script():
        return
    if getattr(sys.modules["__main__"], "__file__", None) == "<stdin>":
        raise WorkerStartError("Workers cannot run a script from standard input: save it, or pass num_workers=0.")
    calls = _calls_from_main_script()
    if calls and not any(_has_passed_a_guard(frame) for frame in calls):
        raise WorkerStartError(_ADD_A_GUARD)
    if getattr(multiprocessing.current_process(), "_inheriting", False):
        # This is a worker that is still running the script: the guard that its parent saw covers other lines.
        raise SystemExit(_ADD_A_GUARD)


def _workers_run_main_script() -> bool:
    """Whether ``multiprocessing`` would run a script. It does not for a notebook or a package's ``__main__.py``."""
    for name in _MAIN_MODULES:
        main = sys.modules.get(name)
        spec = getattr(main, "__spec__", None)
        if spec is not None:
            if spec.name.rpartition(".")[2] != "__main__":
                return True
        elif getattr(main, "__file__", None) is not None:
            return True
    return False


def _calls_from_main_script() -> list[FrameType]:
    """The calls that are in progress, from the main script's top level inwards. There are none once it has ended."""
    scripts = [vars(sys.modules[name]) for name in _MAIN_MODULES if name in sys.modules]
    for innermost in sys._current_frames().values():
        calls = []
        frame: FrameType | None = innermost
        while frame is not None:
            if frame.f_globals is not globals():
                calls.append(frame)
            if frame.f_code.co_name == "<module>" and any(frame.f_globals is script for script in scripts):
                return calls
            frame = frame.f_back
    return []


def _has_passed_a_guard(frame: FrameType) -> bool:
    """Whether the code before the current line asks which process it is in. When in doubt, the answer is yes."""
    before = (instruction for instruction in dis.get_instructions(frame.f_code) if instruction.offset < frame.f_lasti)
    return any(instruction.argval in _SIGNS_OF_A_GUARD for instruction in before)
