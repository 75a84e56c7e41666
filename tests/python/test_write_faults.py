"""The Python commands lose no earlier file when a write fails, and do not pass."""

import json
import os
import resource
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout

import pytest

from rankcheck.torch.__main__ import main

pytest_plugins = ["pytester"]

SCRIPT = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(torch.ones(2))
print("done")
"""
EARLIER = '{"format": 1, "entries": []}'


@contextmanager
def full_disk():
    """Python ignores SIGXFSZ, so a write past the limit fails as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (16, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextmanager
def silenced():
    kept = [os.dup(1), os.dup(2)]
    with open(os.devnull, "w") as null, redirect_stdout(null), redirect_stderr(null):
        for descriptor in (1, 2):
            os.dup2(null.fileno(), descriptor)
        try:
            yield
        finally:
            for descriptor, copy in enumerate(kept, 1):
                os.dup2(copy, descriptor)
                os.close(copy)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "train.py").write_text(SCRIPT)
    return tmp_path


@pytest.mark.parametrize("option", ["--report", "--trace", "--update-baseline --baseline"])
def test_a_full_disk_keeps_the_earlier_file(folder, option):
    (folder / "out.jsonl").write_text(EARLIER)
    arguments = ["run", "--world", "2", *option.split(), "out.jsonl", "train.py"]
    # The limit holds for the files that pytest captures into as well.
    with silenced(), full_disk():
        assert main(arguments) == 3
    assert (folder / "out.jsonl").read_text() == EARLIER
    assert sorted(os.listdir()) == ["out.jsonl", "train.py"]
    with silenced():
        assert main(arguments) == 0


def test_a_full_standard_output_is_no_pass_and_the_report_says_so(folder):
    # Closing it flushes, as Python's exit does.
    with open("/dev/full", "w") as full, redirect_stdout(full):
        assert main(["run", "--world", "2", "--report", "report.json", "train.py"]) == 3
    assert "standard output" in json.loads((folder / "report.json").read_text())["stopped"]


def test_a_closed_standard_output_is_refused(folder, capsys):
    with redirect_stdout(None):
        assert main(["run", "train.py"]) == 3
    assert capsys.readouterr().err == "error: standard output is closed\n"


def test_the_audit_never_replaces_a_file_that_it_imports(folder):
    assert main(["audit", "--op", "abs", "--import", "train.py", "--html", "train.py"]) == 2
    assert (folder / "train.py").read_text() == SCRIPT


def test_pytest_fails_if_its_report_cannot_be_written(pytester):
    pytester.makepyfile("def test_nothing(): pass")
    result = pytester.runpytest("--rankcheck-report=/dev/full")
    assert result.ret == 3
    result.stderr.fnmatch_lines(["*rankcheck: /dev/full: cannot be written: No space left*"])
