"""Helpers for the tests of rt.run."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import rankcheck
import rankcheck.torch as rt


def only_finding(fn, *args, **kwargs):
    with pytest.raises(rankcheck.Discrepancy) as caught:
        rt.run(fn, *args, **kwargs)
    (finding,) = caught.value.findings
    return finding


def states(finding):
    return dict(finding["table"]["rows"])


def place_of(fn, text):
    """`file:line` of the line of `fn` that holds `text`."""
    lines, first = inspect.getsourcelines(fn)
    (offset,) = [i for i, line in enumerate(lines) if text in line]
    return f"{inspect.getsourcefile(fn)}:{first + offset}"


def raw(tensor):
    return tensor.detach().contiguous().flatten().view(torch.uint8).tolist()


def command(*arguments):
    """What the installed `rankcheck` prints. It must succeed."""
    program = Path(sys.executable).with_name("rankcheck")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, re.sub(r"(?m)^(.{300}).+", r"\1...", done.stdout + done.stderr)
    return done.stdout
