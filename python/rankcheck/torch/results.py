"""What a check observes, in the form that the C++ judge takes."""

from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from rankcheck import _core
from rankcheck.torch import internals
from rankcheck.torch.observers import as_tensor
from rankcheck.torch.tensors import DTYPE_NAMES, to_core


def _placements_text(tensor: DTensor, mesh: DeviceMesh) -> str | None:
    """Its placements along the dims of `mesh`, unless only PyTorch knows what they mean."""
    own = tensor.device_mesh
    placements = list(tensor.placements)
    if own is not mesh and own != mesh:
        by_name = dict(zip(own.mesh_dim_names or (), placements, strict=False))
        names = mesh.mesh_dim_names or ()
        if not by_name or list(by_name) != [name for name in names if name in by_name]:
            return None
        if any(own[name].mesh.tolist() != mesh[name].mesh.tolist() for name in by_name):
            return None
        placements = [by_name.get(name, Replicate()) for name in names]
    if not internals.is_cut_in_order(tensor):
        return None
    texts = []
    for placement in placements:
        if type(placement) is Shard:
            texts.append(f"S({placement.dim})")
        elif type(placement) is Partial and placement.reduce_op in _ops_of(tensor.dtype):
            texts.append(f"P({placement.reduce_op})")
        elif type(placement) is Replicate:
            texts.append("R")
        else:
            return None
    return ",".join(texts)


def _ops_of(dtype: torch.dtype) -> tuple[str, ...]:
    if dtype.is_complex:
        return ("sum", "avg")
    return ("sum", "max", "min", "avg") if dtype.is_floating_point else ("sum", "max", "min")


def values_of(tensor: torch.Tensor) -> _core.Tensor:
    """Any tensor's elements, in a dtype that the core has. A complex number becomes a pair."""
    tensor = tensor.detach()
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if type(tensor) is not torch.Tensor:
        wrapper, tensor = tensor, torch.empty(tensor.shape, dtype=tensor.dtype)
        tensor.copy_(wrapper)
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    if tensor.dtype not in DTYPE_NAMES:
        tensor = tensor.double() if tensor.is_floating_point() else tensor.long()
    return to_core(tensor)


def result_of(name: str, value: Any, mesh: DeviceMesh | None) -> _core.Result:
    value = as_tensor(value)
    local, placements = value, ",".join("R" * (mesh.ndim if mesh else 1))
    if isinstance(value, DTensor) and mesh is not None:
        stated = _placements_text(value, mesh)
        local = value.to_local() if stated else value.full_tensor()
        placements = stated or placements
    shape = [*value.shape, 2] if value.is_complex() else value.shape
    dtype_name = str(value.dtype).removeprefix("torch.")
    return _core.Result(name, dtype_name, shape, placements, values_of(local))
