"""One process's state of the global random generators, cheap to exchange at every turn."""

import _random
import ctypes
import random
import sys
from typing import Any

import torch

# PyTorch has imported numpy if it is installed.
_numpy: Any = sys.modules["numpy"].random if "numpy" in sys.modules else None

_MT19937_BYTES = 625 * 4


def _memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


# `random.getstate` would make 625 Python integers. The generator's native part holds no pointers.
_python: Any = random.random.__self__  # type: ignore[attr-defined]
_python_words = _memory(
    id(_python) + object.__basicsize__, _random.Random.__basicsize__ - object.__basicsize__
)


class _NumpyGenerator:
    """numpy's state takes longer to copy than a whole collective, so ranks exchange bit generators.

    That drops the spare value of a pair of normal draws, so it is looked for after any draw.
    """

    def __init__(self) -> None:
        self._bits: Any = None
        self._memory: memoryview | None = None
        self._words: bytes | None = None
        self._state_with_spare: dict[str, Any] | None = None

    def seed(self, seed: int) -> None:
        if self._memory is None:
            self._adopt(_numpy.MT19937(0))
        _numpy.set_bit_generator(self._bits)
        _numpy.seed(seed % 2**32)
        self._words, self._state_with_spare = self._read_words(), None

    def save(self) -> None:
        if (bits := _numpy.get_bit_generator()) is not self._bits:
            self._adopt(bits)
        words = self._read_words()
        if words is None or words != self._words or self._state_with_spare:
            state = _numpy.get_state(legacy=False)
            self._words, self._state_with_spare = words, state if state["has_gauss"] else None

    def load(self) -> None:
        _numpy.set_bit_generator(self._bits)
        if self._state_with_spare:
            _numpy.set_state(self._state_with_spare)

    def _read_words(self) -> bytes | None:
        return None if self._memory is None else bytes(self._memory)

    def _adopt(self, bits: Any) -> None:
        self._bits, self._memory, self._words = bits, None, None
        if isinstance(bits, _numpy.MT19937):
            self._memory = _memory(bits.ctypes.state_address, _MT19937_BYTES)


class Generators:
    """Those of torch, numpy and `random`."""

    def __init__(self) -> None:
        self._numpy = _NumpyGenerator() if _numpy else None

    def seed(self, seed: int) -> None:
        """In place of `load`."""
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        if self._numpy:
            self._numpy.seed(seed)

    def save(self) -> None:
        self._torch = torch.default_generator.get_state()
        self._python = bytes(_python_words), _python.gauss_next
        if self._numpy:
            self._numpy.save()

    def load(self) -> None:
        torch.default_generator.set_state(self._torch)
        _python_words[:], _python.gauss_next = self._python
        if self._numpy:
            self._numpy.load()
