"""Runs PyTorch's distributed code on simulated ranks, on a CPU and in one process."""

from rankcheck.torch.running import run
from rankcheck.torch.world import Outcome, World

__all__ = ["Outcome", "World", "run"]
