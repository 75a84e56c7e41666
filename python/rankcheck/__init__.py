"""Finds the bugs of distributed tensor code by simulating every rank in one process.

`rankcheck.torch` does so for PyTorch code. This package itself does not need PyTorch.
"""

from rankcheck._core import BadInput, CannotRun, Unsupported
from rankcheck._core import version as __version__
from rankcheck.reporting import Discrepancy

__all__ = ["BadInput", "CannotRun", "Discrepancy", "Unsupported", "__version__"]
