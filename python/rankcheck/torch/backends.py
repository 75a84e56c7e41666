"""Where PyTorch's NCCL and Gloo backends reject what `ideal` takes, or read it otherwise."""

import enum
from collections.abc import Sequence
from typing import Any

import torch

from rankcheck import _core
from rankcheck.torch import c10d_internals
from rankcheck.torch.rank import cannot_run, current_rank
from rankcheck.torch.tensors import DTYPE_NAMES, dense

_OPS = {
    "SUM": "sum",
    "AVG": "avg",
    "PRODUCT": "prod",
    "MIN": "min",
    "MAX": "max",
    "PREMUL_SUM": "premul_sum",
}


class RejectedByGloo(_core.BadInput, RuntimeError):
    """Arguments that another backend would take. PyTorch raises RuntimeError for them."""


def acts_as(backend: str) -> bool:
    """Whether that is the profile's backend. Ask only where the call then goes another way.

    A yes marks the run, so that a failure is tried again under `ideal` to tell its cause.
    """
    run = current_rank().run
    acts = run.profile.base == backend
    run.acted_as_backend |= acts
    return acts


def only_gloo_has(collective: str, what: str, remedy: str = "") -> Exception:
    """Under `gloo` the lack is the simulator's, and no fault of the caller."""
    if acts_as("gloo"):
        return cannot_run(f"{what} is not simulated{remedy}")
    return _core.Unsupported(f"{collective}: NCCL has no {what}{remedy}")


def reduction(collective: str, options: Any, tensor: torch.Tensor) -> dict[str, Any]:
    """The settings of the simulator's call."""
    name = "SUM" if options is None else options.reduceOp.op.name
    if name not in _OPS:
        raise only_gloo_has(collective, f"reduction by {name}")
    if tensor.is_sparse:
        raise only_gloo_has(collective, "reduction of sparse tensors")
    if tensor.dtype not in DTYPE_NAMES:
        raise _core.Unsupported(f"{collective}: {name} of {tensor.dtype} is not simulated")
    if name != "PREMUL_SUM":
        return {"op": _OPS[name]}
    if acts_as("gloo"):
        raise _core.Unsupported(f"{collective}: Gloo has no PREMUL_SUM")
    return {"op": _OPS[name], "scalar": c10d_internals.premul_factor(options.reduceOp)}


class Takes(enum.Enum):
    """The tensors that a backend takes for an argument whose memory it uses in place."""

    GAPLESS = "without gaps or overlaps"
    CHANNELS = "contiguous, or channels-last"
    CONTIGUOUS = "contiguous"


def require_strides(
    collective: str, tensor: torch.Tensor, nccl: Takes, gloo: Takes | None = None
) -> bool:
    """Raises if the backend rejects the view. Else tells whether it ignores strides that matter."""
    if tensor.layout != torch.strided or (plain := dense(tensor)).is_contiguous():
        return False
    takes = nccl if acts_as("nccl") else gloo if gloo and acts_as("gloo") else None
    if takes is None:
        return False
    formats = (torch.channels_last, torch.channels_last_3d) if takes is Takes.CHANNELS else ()
    if any(plain.is_contiguous(memory_format=each) for each in formats) or (
        takes is Takes.GAPLESS and _in_memory_order(plain).is_contiguous()
    ):
        return True
    raise ValueError(
        f"{collective}: the backend needs a tensor that is {takes.value}, but shape "
        f"{list(plain.shape)} has strides {list(plain.stride())}; use .contiguous()"
    )


def _in_memory_order(plain: torch.Tensor) -> torch.Tensor:
    return plain.detach().permute(sorted(range(plain.ndim), key=plain.stride, reverse=True))


def buffers(
    collective: str, tensors: Sequence[torch.Tensor], nccl: Takes, gloo: Takes | None = None
) -> list[torch.Tensor]:
    """The tensors as the backend sees them."""
    return [
        _in_memory_order(dense(t)) if require_strides(collective, t, nccl, gloo) else t
        for t in tensors
    ]


def require_alike_on_gloo(collective: str, tensors: Sequence[torch.Tensor]) -> None:
    if len({tensor.shape for tensor in tensors}) > 1 and acts_as("gloo"):
        shapes = [list(tensor.shape) for tensor in tensors]
        raise RejectedByGloo(f"{collective}: Gloo needs tensors of one shape, not {shapes}")


def require_rows_on_gloo(
    collective: str, whole: torch.Tensor, part: torch.Tensor, count: int
) -> None:
    """NCCL counts elements only. A wrong count is left to be found as a mismatch."""
    joins = part.ndim > 0 and whole.shape == (count * part.shape[0], *part.shape[1:])
    if not joins and whole.numel() == count * part.numel() and acts_as("gloo"):
        raise RejectedByGloo(
            f"{collective}: Gloo joins parts along dim 0, so {count} of shape "
            f"{list(part.shape)} do not make {list(whole.shape)}"
        )
