"""The header that GNU Radio's ZeroMQ sinks put before the samples when they pass tags.

The layout is that of gr-zeromq's tag_headers.cc and the runtime's pmt_serialize.cc. Tags are only
stepped over: nothing is built from them.
"""

from __future__ import annotations

import struct

_HEADER = struct.Struct("<HBQQ")  # Magic, version, the first sample's index, the number of tags.
_MAGIC, _VERSION = 0x5FF0, 1
_SYMBOL, _PAIR, _VECTOR, _DICT, _UNIFORM_VECTOR, _TUPLE = 2, 7, 8, 9, 10, 12
# True, false, int32, double, complex, nil, uint64 and int64.
_SCALAR_BYTES = {0: 0, 1: 0, 3: 4, 4: 8, 5: 16, 6: 0, 11: 8, 13: 8}
_ELEMENT_BYTES = (1, 1, 2, 2, 4, 4, 8, 8, 4, 8, 8, 16)


def read_header(message: bytes) -> tuple[int, int] | None:
    """The index of the first sample and the header's size, if the message has a whole header."""
    try:
        magic, version, index, tags = _HEADER.unpack_from(message)
        if (magic, version) != (_MAGIC, _VERSION):
            return None
        place = _HEADER.size
        for _ in range(tags):
            place = _after_values(message, place + 8, 3)  # An index; then key, value and source.
    except (struct.error, LookupError):
        return None
    return (index, place) if place <= len(message) else None


def _after_values(message: bytes, place: int, count: int) -> int:
    while count:
        kind, place, count = message[place], place + 1, count - 1
        if kind in (_PAIR, _DICT):
            count += 2
        elif kind in (_VECTOR, _TUPLE):
            count += struct.unpack_from(">I", message, place)[0]
            place += 4
        elif kind == _SYMBOL:
            place += 2 + struct.unpack_from(">H", message, place)[0]
        elif kind == _UNIFORM_VECTOR:
            element, length, padding = struct.unpack_from(">BIB", message, place)
            place += 6 + padding + length * _ELEMENT_BYTES[element]
        else:
            place += _SCALAR_BYTES[kind]
    return place
