"""Seeded damage to files: to their bytes, their words and their lines, to a JSON value, or to a member of a zip."""

import io
import json
import re
import zipfile

WORDS = [
    *["", " ", "0", "-1", "255", "0.5", "1e999", "nan", "-inf", "9" * 20, "9" * 5000, "1_0", "²", "٣", "é", "null"],
    *["\0", "\n", "\r", "\t", "\ufeff", "\u2028", '"', "'", ",", ";", ":", "#", "[", "]", "[]", "{}", "<", "&", "*a"],
    *["..", "/", "\\", "\\ud800", "a" * 300, "[[1]]", "[1, 2]", "true"],
]
VALUES = [
    *[None, True, 0, -1, 3, 0.5, 2**31, 2**63, 10**400, 1e300, float("nan"), "", "a", "\ud800", "0" * 9, "o" * 20],
    *[[], [[]], [None], [1], ["a"], [[1, 2], [3]], [[1, 2], 3, 4], [[[1, 2]]], [{}], {}, {"a": 1}],
]


def of_bytes(content, rng):
    start = rng.randrange(len(content))
    length = rng.choice([1, 1, 2, 4, 40])
    before, after = content[:start], content[start + length :]
    return rng.choice(
        [before, before + after, *(before + new + after for new in (rng.randbytes(length), b"\xff" * length))]
    )


def of_text(content, rng):
    kind = rng.random()
    if kind < 0.15:
        return of_bytes(content, rng)
    if kind < 0.3:
        pieces = content.splitlines(keepends=True)
        pieces[rng.randrange(len(pieces))] = rng.choice([b"", *pieces])
        return b"".join(pieces)
    pieces = re.findall(rb"[\w.]+|\W", content)
    for _ in range(rng.choice([1, 1, 2])):
        pieces[rng.randrange(len(pieces))] = rng.choice([rng.choice(WORDS).encode()] * 3 + [rng.choice(pieces)])
    return b"".join(pieces)


def of_paths(content, rng):
    """Like `of_text`, but no path in the result can lead out of its folder, to files that are not the test's own."""
    damaged = of_text(content, rng).translate(None, b"\\~")
    relative = re.sub(rb"(?<![\w.])/", b"", damaged)
    return re.sub(rb"\.\.+", b".", relative)


def of_json(content, rng, keys=None):
    """Replace or remove one value at any depth; given `keys`, one at or below any of them."""
    if rng.random() < 0.2:
        return of_text(content, rng)
    root = [json.loads(content)]
    by_path = {}
    for path, holder, key in _places(root, ()):
        if keys is None or set(keys) & set(path):
            by_path.setdefault(path, []).append((holder, key))
    holder, key = rng.choice(rng.choice(list(by_path.values())))  # so that long lists do not get all the damage
    if holder is not root and rng.random() < 0.15:
        del holder[key]
    else:
        holder[key] = rng.choice(VALUES)
    return json.dumps(root[0]).encode()


def _places(holder, path):
    for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
        own = *path, key if isinstance(holder, dict) else None
        yield own, holder, key
        if isinstance(value, dict | list):
            yield from _places(value, own)


def of_zip(content, rng, ending, damage):
    """Damage a member whose name has an `ending`, and give it the right checksum."""
    if rng.random() < 0.2:
        return of_bytes(content, rng)
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        chosen = rng.choice([name for name in old.namelist() if name.endswith(ending)])
        for name in old.namelist():
            new.writestr(name, damage(old.read(name), rng) if name == chosen else old.read(name))
    return file.getvalue()
