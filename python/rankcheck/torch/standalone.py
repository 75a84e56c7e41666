"""The part of a finding's script that is always the same. It uses only PyTorch."""

import base64
import contextlib
import datetime
import io
import os
import pickle
import threading
import traceback
from collections.abc import Iterator
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, distribute_tensor

from rankcheck.torch.observers import Observer, Results, as_tensor, whole


def unpickled(text: str, definitions: list[Any]) -> Any:
    unpickler = pickle.Unpickler(io.BytesIO(base64.b64decode(text)))
    unpickler.persistent_load = definitions.__getitem__  # type: ignore[method-assign]
    return unpickler.load()


def reduced(tensor: Any) -> Any:
    """The whole tensor. In a pending maximum or minimum a NaN wins, though Gloo may drop it."""
    result = whole(tensor)
    places = list(getattr(tensor, "placements", ()))
    if result.is_floating_point() and {Partial("max"), Partial("min")} & set(places):
        nans = DTensor.from_local(
            tensor.to_local().isnan().float(),
            tensor.device_mesh,
            [Partial("max") if place.is_partial() else place for place in places],
            shape=tensor.shape,
            stride=tensor.stride(),
        )
        result = result.masked_fill(nans.full_tensor() > 0, float("nan"))
    return result


def after(earlier: list[Observer], observe: Observer, mesh: DeviceMesh | None) -> Results:
    """Fills DTensor's caches first. It learns the cache key of some ops from their first call."""
    for call in earlier if mesh is not None else []:
        for _ in range(2):
            with contextlib.suppress(Exception):
                call(mesh)
    return observe(mesh)


def differences(name: str, got: Any, right: Any, gap: float) -> Iterator[str]:
    got, right = as_tensor(got), as_tensor(right)
    if (got.shape, got.dtype) != (right.shape, right.dtype):
        yield f"{name} is {got.dtype}{list(got.shape)}, not {right.dtype}{list(right.shape)}"
    if isinstance(got, DTensor):
        if any(getattr(placement, "dim", -1) >= got.ndim for placement in got.placements):
            yield f"{name} has {got.ndim} dims, but claims to lie under {got.placements}"
        places = [Replicate() if p.is_partial() else p for p in got.placements]
        due = distribute_tensor(torch.empty(got.shape), got.device_mesh, places, src_data_rank=None)
        local, shape = got.to_local(), due.to_local().shape
        if (local.shape != shape and local.numel() + shape.numel()) or local.dtype != got.dtype:
            yield (
                f"{name} is {got.dtype}{list(got.shape)} under {got.placements}, but its shard is "
                f"{local.dtype}{list(local.shape)} where {list(shape)} is due"
            )
    got, right = reduced(got).detach(), right.detach()
    if (got.shape, got.dtype) != (right.shape, right.dtype):
        yield f"gathered, {name} is {got.dtype}{list(got.shape)}"
    wrong = got != right
    if right.is_floating_point() or right.is_complex():
        got, right = (t.cdouble() if t.is_complex() else t.double() for t in (got, right))
        wrong = ~torch.isclose(got, right, rtol=0, atol=gap, equal_nan=True)
    if wrong.any():
        yield f"{name} has {got[wrong][:8].tolist()} where {right[wrong][:8].tolist()} is right"


def show(
    observe: Observer,
    sizes: tuple[int, ...],
    dim_names: tuple[str, ...] | None,
    site: str,
    gap: float,
    seconds: float | None = None,
) -> None:
    """Exits with 1 if a rank raises, if a result under `site` is off by more than `gap`, or if the
    call takes more than `seconds`."""

    def fail(message: str) -> None:
        print(f"FAULT on rank {dist.get_rank()}: {message}", flush=True)
        os._exit(1)

    dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
    mesh = init_device_mesh("cpu", sizes, mesh_dim_names=dim_names)
    right = observe(None)
    if seconds is not None:
        timer = threading.Timer(seconds, fail, [f"has not ended after {seconds:g} s"])
        timer.daemon = True
        timer.start()
    try:
        got = observe(mesh)
        for name in sorted(right.keys() | got.keys()):
            if name.partition("[")[0] != site:
                continue
            if name not in right or name not in got:
                fail(f"only one of the two calls has {name}")
            for message in differences(name, got[name], right[name], gap):
                fail(message)
        for value in got.values():
            whole(value)
        dist.barrier()
    except BaseException as error:
        traceback.print_exc()
        fail(f"raises {type(error).__name__}")
    dist.destroy_process_group()
    print("no fault", flush=True)
