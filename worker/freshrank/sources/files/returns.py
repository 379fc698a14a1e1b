"""An export of orders lists a return as a line with a negative quantity. That is no sign of liking."""

import re
from itertools import chain, compress

from freshrank.errors import BadEvent
from freshrank.sources.files.columns import plain
from freshrank.sources.files.formats import Chunk

_NAMES = frozenset({"quantity", "qty"})
_AMOUNT = r"[0.,]*+[1-9][\d.,]*+"
# Accounts also write -2 as (2) or 2-.
_NEGATIVE = re.compile(rf"\s*([-\N{{MINUS SIGN}}(] ?{_AMOUNT}|{_AMOUNT}-)")


def returns_in(chunk: Chunk) -> dict[int, BadEvent]:
    lines: list[int] = []
    for name in chunk.columns or {*chain.from_iterable(chunk.objects)}:
        if plain(name) in _NAMES:
            quantities = chunk.columns.get(name) or [row.get(name) for row in chunk.objects]
            lines += compress(chunk.lines, map(_NEGATIVE.match, map(str, quantities)))
    return dict.fromkeys(lines, BadEvent("a return: its quantity is negative"))
