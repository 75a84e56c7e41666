"""The manual's examples that need PyTorch. tests/cli/manual.py says how a page is read."""

import shlex
import sys
import types
from pathlib import Path

import pytest
import torch
from manual import PAGES, assert_shown, examples, is_about_torch, run_command

import rankcheck
from rankcheck.torch.__main__ import _parser, main

pytest_plugins = ["pytester"]

TRAIN = """
import torch, torch.distributed as dist
dist.init_process_group("nccl")
dist.all_reduce(torch.ones(4))
"""


def for_torch(page):
    return [example for example in examples(page) if example.needs_torch or is_about_torch(page)]


def run_code(example, names, folder):
    """Only the last line may raise, and must if its comment says so."""
    folder.mkdir()
    (file := folder / "example.py").write_text(example.code)
    code = compile(example.code, file, "exec")
    lines = example.code.splitlines()
    if not lines[-1].endswith("# raises rankcheck.Discrepancy"):
        assert not example.output
        exec(code, names)
        return
    with pytest.raises(rankcheck.Discrepancy) as raised:
        exec(code, names)
    assert raised.tb.tb_next.tb_lineno == len(lines)
    assert_shown(example.output, str(raised.value).replace(f"{folder}/", ""))


def run_tests(example, pytester):
    """The example's fault must show at some of its world sizes, and at others not."""
    pytester.makepyfile(f"import pytest\nfrom earlier_blocks import *\n{example.code}")
    passed, skipped, failed = pytester.inline_run().listoutcomes()
    assert passed and failed and not skipped
    assert all("Discrepancy: error[" in each.longreprtext for each in failed)


def run_shell(example, folder):
    words = shlex.split(example.code, comments=True)
    if words[:3] == ["python", "-m", "rankcheck.torch"]:
        _parser().parse_args(words[3:])
    if not example.runs:
        return
    # This saves importing PyTorch again. The audit changes PyTorch's settings for good.
    if words[:4] == ["python", "-m", "rankcheck.torch", "run"] and not example.output:
        assert main(words[3:]) == example.status, example.code
    else:
        run_command(example, folder, Path(sys.executable).parent, PET_LOCAL_ADDR="127.0.0.1")


@pytest.mark.skipif(
    not torch.__version__.startswith("2.14."), reason="the manual shows faults of torch 2.14"
)
@pytest.mark.parametrize("page", [*filter(for_torch, PAGES)], ids=lambda page: page.name)
def test_the_examples_run_and_give_what_is_shown(page, pytester, monkeypatch):
    module = types.ModuleType("earlier_blocks")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    (pytester.path / "train.py").write_text(TRAIN)
    for number, example in enumerate(for_torch(page)):
        if example.language == "sh":
            run_shell(example, pytester.path)
        elif example.language == "python" and "def test_" in example.code:
            run_tests(example, pytester)
        elif example.language == "python" and example.runs:
            run_code(example, vars(module), pytester.path / f"block{number}")
