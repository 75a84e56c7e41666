"""Finds the user's own line among the frames of PyTorch and other libraries."""

import enum
import functools
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType

import torch

import rankcheck


class Owner(enum.IntEnum):
    USER = 0
    LIBRARY = 1
    TORCH = 2
    RUNTIME = 3


def _folder(path: str) -> str:
    return os.path.join(os.path.realpath(path), "")


_FOLDERS = [
    (_folder(rankcheck.__path__[0]), Owner.RUNTIME),
    (_folder(torch.__path__[0]), Owner.TORCH),
    *((_folder(p), Owner.LIBRARY) for p in (*site.getsitepackages(), site.getusersitepackages())),
    (_folder(sysconfig.get_path("stdlib")), Owner.RUNTIME),
]


@functools.cache
def owner(file: str) -> Owner:
    if file.startswith("<frozen"):
        return Owner.RUNTIME
    path = os.path.realpath(file)
    return next((owner for folder, owner in _FOLDERS if path.startswith(folder)), Owner.USER)


def _closest(frames: Iterable[tuple[FrameType, int]]) -> str:
    """`file:line` of the first frame among those that are most the user's."""
    best, place = Owner.RUNTIME, ""
    for frame, line in frames:
        found = owner(frame.f_code.co_filename)
        if found < best:
            best, place = found, f"{frame.f_code.co_filename}:{line}"
            if found is Owner.USER:
                break
    return place


def of_stack(frame: FrameType | None = None) -> str:
    """Where the user's code is, in the stack that ends at `frame` or else here."""
    frame = frame or sys._getframe(1)
    caller: FrameType | None = frame
    # Nearly every call comes from the user's code, and asking a frame for its line is slow.
    while caller is not None:
        if owner(caller.f_code.co_filename) is Owner.USER:
            return f"{caller.f_code.co_filename}:{caller.f_lineno}"
        caller = caller.f_back
    return _closest(traceback.walk_stack(frame))


def instruction_outside_torch() -> str:
    """The innermost call in the code of the user or a library; finer than its line."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and owner(frame.f_code.co_filename) >= Owner.TORCH:
        frame = frame.f_back
    return "" if frame is None else f"{frame.f_code!r} {frame.f_lasti}"


def caller() -> Owner:
    """Whose code has called rankcheck's."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe()))
    return owner(next(file for file in files if not file.startswith(rankcheck.__path__[0])))


def from_users_code(error: BaseException) -> BaseException:
    """`error`, with a traceback that leaves out how rankcheck came to call the code."""
    link = error.__traceback__
    while link and link.tb_next and owner(link.tb_frame.f_code.co_filename) is Owner.RUNTIME:
        link = link.tb_next
    return error.with_traceback(link)


def of_exception(error: BaseException) -> str:
    return _closest(reversed(list(traceback.walk_tb(error.__traceback__))))
