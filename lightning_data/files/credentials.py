"""Keeping passwords and tokens out of what is saved or shown."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

# In Azure's URLs the name before the @ is a container. A password may hold a slash, but a port is no password.
_LOGIN = re.compile(r"\b(?!(?:abfss?|wasbs?|az)://)(\w+://)(?:[^/@:]+:(?!:|\d+/)[^@]*@(?:[^/]*@)?|[^/]*@)")
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]*")
_PUBLIC_OPTIONS = ("endpoint_url", "region_name", "host", "profile")


def without_credentials(text: str) -> str:
    """Text whose URLs have lost their user, their password and their query, which is where signatures go."""
    if "@" not in text and "?" not in text:
        return text
    return _QUERY.sub(r"\1", _LOGIN.sub(r"\1", text))


def censored(message: str, url: str, options: Mapping[str, Any]) -> str:
    """A library's message, without the secrets of the URL and the storage options that it was given."""
    logins = [part for login in _LOGIN.finditer(url) for part in re.split("[:/@]", login[0].removeprefix(login[1]))]
    for secret in sorted([*logins, *_secrets(options)], key=len, reverse=True):
        message = message.replace(secret, "***") if len(secret) > 3 else message
    return without_credentials(message)


def _secrets(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _secrets([item for name, item in value.items() if name not in _PUBLIC_OPTIONS])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secrets(item)
