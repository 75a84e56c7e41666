"""The functions that behave differently on a simulated rank, and only there."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.distributed as dist

from rankcheck.torch import internals
from rankcheck.torch.rank import current_rank, running_rank
from rankcheck.torch.tensors import NeedsCpu


def _rendezvous() -> tuple[dist.Store, int, int]:
    rank = current_rank()
    return rank.store, rank.index, rank.world_size


def _without_device(original: Callable[..., None]) -> Callable[..., None]:
    return lambda *args, **kwargs: original(*args, **kwargs | {"device_id": None})


def _yielding_sleep(original: Callable[[float], None]) -> Callable[[float], None]:
    def sleep(seconds: float) -> None:
        rank = current_rank()
        rank.scheduler.pause()
        # Time does not complete a call, so sleeping between polls only delays finding a deadlock.
        original(0 if rank.run.idle_polls else seconds)

    return sleep


def _returning(value: object) -> Callable[[object], Callable[..., object]]:
    return lambda _original: lambda *_args, **_kwargs: value


_PATCHES: list[internals.Patch] = [
    *internals.mesh_patches(lambda: current_rank().identity),
    *internals.group_patches(_rendezvous),
    *internals.checkpoint_patches(),
    *internals.cuda_patches(NeedsCpu),
    *internals.future_patches(lambda future: current_rank().wait_for_future(future)),
    (dist, "init_process_group", _without_device),
    (torch.cuda, "is_available", _returning(False)),
    (torch.cuda, "set_device", _returning(None)),
    (time, "sleep", _yielding_sleep),
]


def _on_ranks_only(original: Any, replace: Callable[[Any], Any]) -> Callable[..., Any]:
    """A module that is imported during a run may keep the result, so it must stay harmless."""
    replacement = replace(original)

    @functools.wraps(original)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (original if running_rank() is None else replacement)(*args, **kwargs)

    return either


@contextlib.contextmanager
def applied() -> Iterator[None]:
    originals = [vars(owner)[name] for owner, name, _ in _PATCHES]
    try:
        internals.isolate_group_names(True)
        for owner, name, replace in _PATCHES:
            setattr(owner, name, _on_ranks_only(getattr(owner, name), replace))
        yield
    finally:
        for (owner, name, _), original in zip(_PATCHES, originals, strict=True):
            setattr(owner, name, original)
        internals.isolate_group_names(False)
