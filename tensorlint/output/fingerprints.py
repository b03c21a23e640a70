"""The `primaryLocationLineHash` by which GitHub follows an alert from commit to commit.

The value is the one that the `upload-sarif` action would compute: it warns of any other, and
another would reopen the alerts that were dismissed.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Container

from tensorlint.syntax.comments import lines_of

_WINDOW = 100  # UTF-16 units from the start of the line, not counting spaces and tabs
_END_OF_FILE = "\uffff"


def line_hashes(text: str, wanted: Container[int]) -> dict[int, str]:
    lines = [line.replace(" ", "").replace("\t", "") for line in lines_of(text)]
    squeezed = "\n".join(lines) + _END_OF_FILE + "\0" * _WINDOW
    seen: Counter[bytes] = Counter()
    hashes = {}
    start = 0
    for number, line in enumerate(lines, 1):
        window = squeezed[start : start + _WINDOW].encode("utf-16-le", "replace")[: 2 * _WINDOW]
        seen[window] += 1
        start += len(line) + 1
        if number in wanted:
            value = 0
            for unit in struct.unpack(f"<{_WINDOW}H", window):
                value = (value * 37 + unit) % 2**64
            hashes[number] = f"{value:x}:{seen[window]}"
    return hashes
