"""World sizes and seeds, as people type them."""

import operator
import re

from rankcheck._core import BadInput

MAX_RANKS = 1024
"""Each is a thread, with caches of its own."""


def require_world_size(size: int) -> int:
    if not 1 <= operator.index(size) <= MAX_RANKS:
        raise BadInput(f"world size: {size} is not between 1 and {MAX_RANKS}")
    return operator.index(size)


def require_seed(seed: int) -> int:
    if not 0 <= operator.index(seed) < 2**64:
        raise BadInput(f"seed: {seed} is not between 0 and 2**64 - 1")
    return operator.index(seed)


def parse_world_sizes(text: str) -> list[int]:
    """`3`, `1..8` with both ends, or a list of those such as `2..4,64`."""
    sizes: dict[int, None] = {}
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:\.\.\s*(\d{1,9})\s*)?", part)
        if not match:
            raise BadInput(f"world size: {part!r} is not a size such as 3 or a range such as 1..8")
        first, last = (require_world_size(int(end)) for end in (match[1], match[2] or match[1]))
        if last < first:
            raise BadInput(f"world size: the range {part.strip()} is empty")
        sizes |= dict.fromkeys(range(first, last + 1))
    return list(sizes)
