"""The entropy coding of a baseline JPEG (ITU T.81, annexes C and F), from bytes to blocks of coefficients.

Reading is bound by the wait for each table look-up, so one look-up gives two whole coefficients where they fit.
An entry of a table holds, from the lowest byte: the bits that both take, the bits that the first takes, how far the
first moves on in the block, how far both do, and then the two values as int16. A lone coefficient stands in it twice.
"""

from typing import Any

import numpy as np

from lightning_data.kernels.arrays import set_bytes
from lightning_data.kernels.integers import load_word, store_word
from lightning_data.kernels.parts import inlined, part

_DC_BITS, _AC_BITS = 8, 11  # wider tables take longer to build, and leave the processor's first cache
_END_OF_BLOCK = 128
SPARE_BYTES = 2048
"""More than six blocks can take, so the position in a stream needs checking only between units."""

# A code is one row of int64: for each length the first 16-bit pattern that is longer, and what to add to a pattern to
# get its number; then the symbols by number; then the look-up table.
_LIMITS, _OFFSETS, _SYMBOLS, _TABLE = 0, 16, 32, 288
CODE_SIZE = _TABLE + (1 << _AC_BITS)

_DIAGONALS = sorted(range(64), key=lambda n: (n // 8 + n % 8, n // 8 if (n // 8 + n % 8) % 2 else n % 8))
ZIGZAG = np.array(_DIAGONALS + [63] * 32 + [0] * 160, np.uint8)
"""The place in a block of each coefficient. Too long a run ends on the last, as in libjpeg; an end of block on 0."""


@inlined
def _top(bits: int, count: int) -> Any:
    return np.int64(np.uint64(bits) >> np.uint64(64 - count))


@inlined
def _entry(symbol: int, length: int, extra: int, is_dc: bool) -> int:
    """The table entry for a symbol whose code has `length` bits. The `extra` bits after it give the value."""
    run, size = symbol >> 4, symbol & 15
    value = (extra if 2 * extra >= 1 << size else extra + 1 - (1 << size)) & 0xFFFF
    advance = run + 1 if size or run == 15 or is_dc else _END_OF_BLOCK
    return (length + size) * 0x0101 | advance * 0x01010000 | value << 32 | value << 48


@part
def build_code(definition: np.ndarray, is_dc: bool, code: np.ndarray) -> bool:
    """Fill `code` from a table's 16 counts and up to 256 symbols. False if they are not a valid code."""
    width = _DC_BITS if is_dc else _AC_BITS
    table = code[_TABLE : _TABLE + (1 << width)]
    set_bytes(table, 0)
    pattern = number = 0
    for length in range(1, 17):
        count = np.int64(definition[length - 1])
        if pattern + count >= 1 << length or number + count > 256:
            return False
        code[_LIMITS + length - 1], code[_OFFSETS + length - 1] = (pattern + count) << (16 - length), number - pattern
        for _ in range(count):
            symbol = np.int64(definition[16 + number])
            code[_SYMBOLS + number] = symbol
            if is_dc and symbol > 15:
                return False
            size = symbol & 15
            rest = width - length - size
            if rest >= 0:
                for extra in range(1 << size):
                    entry, first = _entry(symbol, length, extra, is_dc), (pattern << size | extra) << rest
                    for index in range(first, first + (1 << rest)):
                        table[np.uintp(index)] = entry
            pattern, number = pattern + 1, number + 1
        pattern <<= 1
    for index in range(0 if is_dc else len(table)):
        first = table[index]
        second = table[np.uintp((index << (first & 63)) & (len(table) - 1))]
        length, advance = second >> 8 & 255, second >> 16 & 255
        if 0 < length <= width - (first & 255) and 0 < first >> 16 & 255 < _END_OF_BLOCK:
            table[index] = (first & 0xFFFFFFFFFFFF) + length + (advance << 24) | second >> 32 << 48
    return True


@inlined
def _long_entry(codes: np.ndarray, code: int, bits: int, is_dc: bool) -> int:
    """The entry for a coefficient that does not fit the table. Bits that are no code mean 0, as in libjpeg."""
    pattern, shorter = _top(bits, 16), 0
    for length in range(16):
        shorter += pattern >= codes[np.uintp(code + _LIMITS + length)]
    if shorter == 16:
        return _entry(0, 17, 0, is_dc)
    number = (pattern >> (15 - shorter)) + codes[np.uintp(code + _OFFSETS + shorter)]
    symbol = codes[np.uintp(code + _SYMBOLS + number)]
    return _entry(symbol, shorter + 1, _top(bits << (shorter + 1), 16) >> (16 - (symbol & 15)), is_dc)


@inlined
def read_block(
    stream: np.ndarray, position: int, codes: np.ndarray, dc: int, blocks: np.ndarray, block: int
) -> tuple[int, int]:
    """Write the AC coefficients that are not 0 from ``blocks[block]`` on.

    Args:
        stream: From `unstuffed`.
        position: In bits.
        codes: Has the DC code at `dc`, and the AC code after it.

    Returns:
        The position after the block, and the difference of its DC coefficient from the one before.
    """
    bits = load_word(stream, position >> 3) << (position & 7)
    entry = codes[np.uintp(dc + _TABLE + _top(bits, _DC_BITS))] or _long_entry(codes, dc, bits, True)
    difference, ac, place = entry >> 48, dc + CODE_SIZE, 0
    while True:
        # The look-up uses the bits that are left over, so that it need not wait for the next ones to be loaded.
        ahead = bits << (entry & 63)
        position += entry & 63
        bits = load_word(stream, position >> 3) << (position & 7)
        entry = codes[np.uintp(ac + _TABLE + _top(ahead, _AC_BITS))] or _long_entry(codes, ac, bits, False)
        first = place + (entry >> 16 & 255)
        blocks[np.uintp(block + ZIGZAG[np.uintp(first)])] = entry >> 32
        if first >= 63:
            return position + (entry >> 8 & 255), difference
        place += entry >> 24 & 255
        blocks[np.uintp(block + ZIGZAG[np.uintp(place)])] = entry >> 48
        if place >= 63:
            return position + (entry & 255), difference


@part
def unstuffed(scan: np.ndarray, stream: np.ndarray, bounds: np.ndarray) -> bool:
    """Copy a scan without its markers, and note in `bounds` the bits between which each restart interval lies.

    False unless it has just that many intervals and then the end of the image, so also for a file that is cut off.
    """
    at, to, interval = 0, 0, 0
    bounds[0] = 0
    while at + 1 < len(scan):
        if at + 8 <= len(scan):
            word = load_word(scan, at)
            if not (~word - 0x0101010101010101) & word & -0x7F7F7F7F7F7F7F80:  # none of the eight is 0xFF
                store_word(stream, to, word)
                at, to = at + 8, to + 8
                continue
        while at + 2 < len(scan) and scan[at] != 0xFF:
            stream[to] = scan[at]
            at, to = at + 1, to + 1
        marker = scan[at + 1]
        if scan[at] != 0xFF:
            return False
        if marker == 0:
            stream[to] = 0xFF
            to += 1
        elif marker != 0xFF:
            interval += 1
            bounds[interval] = 8 * to
            if interval == len(bounds) - 1:
                return marker == 0xD9
            if marker != 0xD0 + (interval - 1) % 8:
                return False
        at += 1 if marker == 0xFF else 2  # any number of 0xFF may stand before a marker
    return False
