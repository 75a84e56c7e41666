"""The functions that behave differently on a simulated rank, and only there."""

import atexit
import contextlib
import functools
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from rankcheck.torch import c10d_internals, internals, location
from rankcheck.torch.group import SimulatedGroup
from rankcheck.torch.rank import cannot_run, current_rank, running_rank
from rankcheck.torch.tensors import NeedsCpu


def _join(stated_rank: int, stated_size: int) -> tuple[dist.Store, int, int]:
    rank = current_rank()
    if stated_rank not in (-1, rank.index) or stated_size not in (-1, rank.world_size):
        raise cannot_run(
            f"init_process_group is given rank={stated_rank} and world_size={stated_size} on rank "
            f"{rank.index} of {rank.world_size}. Leave both out, or take "
            "them from RANK and WORLD_SIZE in the environment"
        )
    return rank.rendezvous.store, rank.index, rank.world_size


def _init_process_group(original: Callable[..., None]) -> Callable[..., None]:
    def init_process_group(*args: Any, **kwargs: Any) -> None:
        rank = current_rank()
        if rank.has_ready_made_group and dist.is_initialized():
            dist.destroy_process_group()
        rank.has_ready_made_group = False
        original(*args, **kwargs | {"device_id": None})

    return init_process_group


def _sleep(original: Callable[[float], None]) -> Callable[[float], None]:
    def sleep(seconds: float) -> None:
        # PyTorch and the standard library also sleep while they hold locks that all ranks share.
        if location.caller() >= location.Owner.TORCH:
            return original(seconds)
        rank = current_rank()
        rank.scheduler.pause()
        # It may be polling for what a crashed rank was to do. torchrun would end it now.
        rank.wait_for(lambda: not rank.run.has_crashed(), "sleep", "a rank that has failed")
        # Time does not complete a call, so sleeping between polls only delays finding a deadlock.
        original(0 if rank.run.idle_polls else seconds)

    return sleep


def _register_at_exit(original: Callable[..., Any]) -> Callable[..., Any]:
    def register(fn: Callable[..., object], /, *args: Any, **kwargs: Any) -> Any:
        if location.caller() is not location.Owner.USER:
            return original(fn, *args, **kwargs)
        current_rank().at_exit.append(functools.partial(fn, *args, **kwargs))
        return fn

    return register


def _exit(status: int) -> NoReturn:
    """Ends the rank, where the real one would end all ranks and the harness with them."""
    rank = current_rank()
    rank.at_exit.clear()
    rank.hard_exit = rank.hard_exit or SystemExit(status)
    raise rank.hard_exit


def _returning(value: object) -> Callable[[object], Callable[..., object]]:
    return lambda _original: lambda *_args, **_kwargs: value


def _raising(error: Callable[[], Exception]) -> Callable[[object], Callable[..., None]]:
    def refuse(*_args: object, **_kwargs: object) -> None:
        raise error()

    return lambda _original: refuse


def _lacking(reason: str) -> Callable[[object], Callable[..., None]]:
    return _raising(lambda: cannot_run(reason))


_NO_EXEC = "exec would replace all simulated ranks at once"
_NO_SPLITTING = "split_group is not simulated; new_group makes the same groups"
_NO_TCP_STORE = (
    "a TCPStore would block all simulated ranks while one waits. init_process_group needs none "
    "here; for keys, use dist.group.WORLD.get_group_store()"
)

c10d_internals.register_backend(SimulatedGroup)

_PATCHES: list[internals.Patch] = [
    *internals.mesh_patches(lambda: current_rank().identity),
    *c10d_internals.group_patches(_join),
    *c10d_internals.checkpoint_patches(),
    *c10d_internals.reducer_patches(),
    *c10d_internals.future_patches(lambda future: current_rank().wait_for_future(future)),
    (dist, "init_process_group", _init_process_group),
    (dist, "split_group", _lacking(_NO_SPLITTING)),
    (dist.TCPStore, "__init__", _lacking(_NO_TCP_STORE)),
    (*internals.FIRST_USE_OF_CUDA, _raising(NeedsCpu)),
    *((*faking, _returning(None)) for faking in internals.FAKING_OF_CUDA),
    (torch.cuda, "is_available", _returning(False)),
    (torch.cuda, "set_device", _returning(None)),
    (torch, "set_num_threads", _returning(None)),
    (time, "sleep", _sleep),
    (os, "_exit", lambda _original: _exit),
    (os, "execv", _lacking(_NO_EXEC)),
    (os, "execve", _lacking(_NO_EXEC)),
    (atexit, "register", _register_at_exit),
    # Only the main thread may set a handler.
    (signal, "signal", _returning(signal.SIG_DFL)),
]


def _on_ranks_only(original: Any, replace: Callable[[Any], Any]) -> Callable[..., Any]:
    """A module that is imported during a run may keep the result, so it must stay harmless."""
    replacement = replace(original)

    @functools.wraps(original)
    def either(*args: Any, **kwargs: Any) -> Any:
        return (original if running_rank() is None else replacement)(*args, **kwargs)

    return either


class _ImportWatcher:
    """Notes what ranks import, and leaves the finding to others."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if (rank := running_rank()) and name not in sys.modules:
            rank.state.modules.requested.append(name)


@contextlib.contextmanager
def applied() -> Iterator[None]:
    originals = [vars(owner)[name] for owner, name, _ in _PATCHES]
    sys.meta_path.insert(0, _ImportWatcher)
    try:
        c10d_internals.isolate_group_names(True)
        for owner, name, replace in _PATCHES:
            setattr(owner, name, _on_ranks_only(getattr(owner, name), replace))
        yield
    finally:
        for (owner, name, _), original in zip(_PATCHES, originals, strict=True):
            setattr(owner, name, original)
        c10d_internals.isolate_group_names(False)
        sys.meta_path.remove(_ImportWatcher)
