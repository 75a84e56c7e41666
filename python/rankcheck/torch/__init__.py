"""Runs PyTorch's distributed code on simulated ranks, on a CPU and in one process."""

from rankcheck.torch.versions import require_torch

require_torch()

# ruff: noqa: E402
from rankcheck.torch.checking import Checked, check
from rankcheck.torch.model_checks import (
    check_checkpoint,
    check_module,
    check_optimizer,
    check_transfer_plan,
)
from rankcheck.torch.running import run
from rankcheck.torch.world import Outcome, World

__all__ = [
    "Checked",
    "Outcome",
    "World",
    "check",
    "check_checkpoint",
    "check_module",
    "check_optimizer",
    "check_transfer_plan",
    "run",
]
