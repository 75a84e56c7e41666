"""The versions of PyTorch whose private API this package knows."""

import importlib.util
import re

OLDEST_VERSION = (2, 11)
NEWEST_VERSION = (2, 16)
CONTROL_VERSION = (2, 8)
"""Its public faults, since repaired, test the audit. Nothing else is promised of it."""


def require_supported(version: str) -> None:
    found = tuple(int(part) for part in re.findall(r"\d+", version)[:2])
    if not OLDEST_VERSION <= found <= NEWEST_VERSION and found != CONTROL_VERSION:
        oldest, newest = ("{}.{}".format(*end) for end in (OLDEST_VERSION, NEWEST_VERSION))
        raise ImportError(
            f"rankcheck.torch supports torch {oldest} to {newest}, but torch {version} is "
            f"installed. Run: pip install 'torch=={newest}.*'"
        )


def require_torch() -> None:
    if importlib.util.find_spec("torch") is None:
        message = "rankcheck.torch needs PyTorch. Run: pip install torch"
        raise ModuleNotFoundError(message, name="torch")
    import torch.distributed

    require_supported(torch.__version__)
    if not torch.distributed.is_available():
        raise ImportError("rankcheck.torch needs a build of torch that has torch.distributed")
