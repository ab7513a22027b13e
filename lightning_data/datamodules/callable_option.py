"""An option whose name a method has too. Reading it gives something that acts as the value, and calls the method."""

import operator
import os
from collections.abc import Callable
from typing import Any


def callable_option(value: Any, method: Callable[..., Any]) -> Any:
    """A stand-in for `value` that can be called. Its copies and pickles are the plain value."""
    if value is None or callable(value):
        return value
    if isinstance(value, str):
        return _CallableText(value, method)
    return _CallableObject(value, method)


def plain_value(value: Any) -> Any:
    """The value behind a stand-in. Anything else is returned as it is."""
    return value._value if isinstance(value, _StandIn) else value


class _StandIn:
    _value: Any
    _method: Callable[..., Any]

    def __init__(self, value: Any, method: Callable[..., Any]) -> None:
        vars(self).update(_value=value, _method=method)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._method(*args, **options)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return operator.getitem, ((self._value,), 0)


class _CallableText(_StandIn, str):
    """A real `str`, since functions that are written in C take nothing else."""

    def __new__(cls, value: str, method: Callable[..., Any]) -> "_CallableText":
        return str.__new__(cls, value)


def _forwarded(operation: Callable[..., Any]) -> Any:
    return lambda self, *operands: operation(self._value, *map(plain_value, operands))


class _CallableObject(_StandIn):
    """Passes everything on to the value itself, so that changes reach it."""

    __class__ = property(_forwarded(type))  # for isinstance
    __getattr__ = _forwarded(getattr)
    __setattr__ = _forwarded(setattr)
    __getitem__ = _forwarded(operator.getitem)
    __setitem__ = _forwarded(operator.setitem)
    __delitem__ = _forwarded(operator.delitem)
    __contains__ = _forwarded(operator.contains)
    __iter__ = _forwarded(iter)
    __len__ = _forwarded(len)
    __bool__ = _forwarded(bool)
    __eq__ = _forwarded(operator.eq)
    __hash__ = _forwarded(hash)
    __add__ = _forwarded(operator.add)
    __or__ = _forwarded(operator.or_)
    __truediv__ = _forwarded(operator.truediv)
    __fspath__ = _forwarded(os.fspath)
    __str__ = _forwarded(str)
    __repr__ = _forwarded(repr)
