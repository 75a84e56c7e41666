"""Tensors between PyTorch and the C++ core. Bytes are copied, through DLPack."""

from collections.abc import Sequence

import torch
from torch.utils.dlpack import to_dlpack

from rankcheck import _core
from rankcheck.torch import internals, location

DTYPE_NAMES: dict[torch.dtype, str] = {getattr(torch, name): name for name in _core.dtype_names}


class NeedsCpu(_core.CannotRun):
    """The code under test asked for a GPU."""

    def __init__(self, what: str = "the code asks for a GPU") -> None:
        super().__init__(
            f"{location.of_stack()}: {what}, but simulated ranks hold their tensors on the CPU. "
            "Choose the device with "
            '`device = "cuda" if torch.cuda.is_available() else "cpu"`, then write `.to(device)` '
            'for `.cuda()` and `init_device_mesh(device, ...)` for `init_device_mesh("cuda", ...)`'
        )


def dense(tensor: torch.Tensor) -> torch.Tensor:
    """The plain CPU tensor whose memory a collective reads and writes. Raises if there is none."""
    if type(tensor) is not torch.Tensor:
        tensor = internals.unwrapped(tensor)
    if not tensor.is_cpu:
        if tensor.is_meta:
            raise TypeError("a collective cannot take a meta tensor, which has no values")
        raise NeedsCpu(f"a collective is given a tensor on {tensor.device}")
    if tensor.layout != torch.strided:
        raise _core.Unsupported(f"tensors of layout {tensor.layout} are not simulated")
    return tensor


def span_bytes(tensor: torch.Tensor) -> int:
    """From its first element to the end of its last."""
    if tensor.is_contiguous():
        return tensor.nbytes
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return (1 + sum((n - 1) * step for n, step in steps)) * tensor.itemsize


def _is_row_major(tensor: torch.Tensor) -> bool:
    """Whether its memory holds its elements in order. Raises if that memory has been freed."""
    row_major = tensor.is_contiguous() and not tensor.is_conj() and not tensor.is_neg()
    needed = tensor.storage_offset() * tensor.itemsize + span_bytes(tensor)
    held = tensor.untyped_storage().nbytes()
    if held < needed and tensor.numel() > 0:
        raise RuntimeError(f"a tensor needs {needed} bytes, but its storage has {held}")
    return row_major


def wire_format(tensor: torch.Tensor) -> tuple[str, int]:
    """The dtype and count in which it travels: bytes, if the core does not have its dtype."""
    name = DTYPE_NAMES.get(tensor.dtype)
    return (name, tensor.numel()) if name else ("uint8", tensor.nbytes)


def to_core(tensor: torch.Tensor) -> _core.Tensor:
    """A copy of a `dense` tensor, in its own shape unless it travels as bytes."""
    if internals.is_implicit_zero(tensor):
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    elif not _is_row_major(tensor):
        tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
    name = DTYPE_NAMES.get(tensor.dtype)
    if name is None:
        return _core.Tensor(to_dlpack(tensor), "uint8", (tensor.nbytes,))
    return _core.Tensor(to_dlpack(tensor), name, tensor.shape)


def bytes_of(tensor: torch.Tensor) -> bytearray:
    """The elements of a `dense` tensor."""
    to_core(tensor).copy_to(held := bytearray(tensor.nbytes))
    return held


def fill(outputs: Sequence[torch.Tensor], source: _core.Tensor) -> None:
    """Deals the bytes of `source` out to `dense` tensors. As with c10d, autograd sees nothing."""
    offset = 0
    for output in outputs:
        if _is_row_major(output):
            offset = source.copy_to(to_dlpack(output), offset)
        else:
            staged = torch.empty(output.shape, dtype=output.dtype, device="cpu")
            offset = source.copy_to(to_dlpack(staged), offset)
            output.data.copy_(staged)


def from_core(source: _core.Tensor) -> torch.Tensor:
    tensor = torch.empty(source.shape, dtype=getattr(torch, source.dtype), device="cpu")
    fill([tensor], source)
    return tensor
