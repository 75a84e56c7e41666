"""World sizes and seeds, as people type them."""

import operator

from rankcheck._core import BadInput, parse_interval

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
        first, last = parse_interval("world size", part, 1, MAX_RANKS)
        sizes |= dict.fromkeys(range(first, last + 1))
    return list(sizes)
