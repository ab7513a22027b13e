"""Warnings that are given once, by the main process, however many workers meet their cause."""

from torch.utils.data import get_worker_info

from lightning_data.errors import warn

_met: set[str] = set()
_waiting: dict[str, str] = {}


def notice(topic: str, message: str) -> None:
    """Warn, unless this process has met `topic` before. A worker keeps the warning for `collect`."""
    if topic in _met:
        return
    _met.add(topic)
    if get_worker_info() is None:
        warn(message)
    else:
        _waiting[topic] = message


def collect() -> dict[str, str]:
    """The messages, by topic, that a worker has yet to hand to the main process."""
    return {topic: _waiting.pop(topic) for topic in list(_waiting)}
