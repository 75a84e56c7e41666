"""The key-value store of a simulated world."""

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from rankcheck.torch.rank import current_rank


class YieldingStore(dist.Store):
    """A store in memory. A rank that waits for a key lets the others run, and never times out."""

    def __init__(self) -> None:
        super().__init__()
        self._held = dist.HashStore()

    def set(self, key: str, value: Any) -> None:
        self._held.set(key, value)

    def add(self, key: str, value: int) -> int:
        if value == 0:  # The way to poll a counter.
            current_rank().scheduler.pause()
        return self._held.add(key, value)

    def compare_set(self, key: str, expected_value: Any, desired_value: Any) -> bytes:
        return self._held.compare_set(key, expected_value, desired_value)

    def delete_key(self, key: str) -> bool:
        return self._held.delete_key(key)

    def num_keys(self) -> int:
        return self._held.num_keys()

    def get(self, key: str) -> bytes:
        self.wait([key])
        return self._held.get(key)

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        what = f"the store to have {', '.join(map(repr, keys))}"
        current_rank().wait_for(lambda: self._held.check(keys), "store", what)

    def check(self, keys: list[str]) -> bool:
        return current_rank().poll(lambda: self._held.check(keys), lambda: self.wait(keys))
