import json

import pytest

import rankcheck.torch  # noqa: F401  (pytester forgets the modules that a test is first to import.)

pytest_plugins = ["pytester"]

TESTS = """
import pytest, torch, torch.distributed as dist
import rankcheck.torch as rt

def even_only(rank, size):
    if size % 2 == 0 or rank > 0:
        dist.barrier()

@pytest.mark.world_sizes("2..4", 7)
def test_even(world_size):
    rt.run(even_only, world_size)
"""

# Stands in for a check, since importing PyTorch in every worker is slow.
WITHOUT_TORCH = """
import sys, pytest
from rankcheck import _core, reporting

@pytest.mark.world_sizes
def test_counts(world_size):
    assert "torch" not in sys.modules
    finding = {"kind": "crash", "site": "s", "message": "m", "cause": "subject",
               "property": "torch-run", "subject": "f"}
    report = _core.Report("torch-run")
    report.add_case([finding] if world_size > 2 else [], _core.Profile("nccl"))
    reporting.conclude(report)
"""


def test_marked_tests_run_at_each_world_size_and_share_one_report(pytester):
    pytester.makepyfile(test_model=TESTS)
    result = pytester.runpytest("--rankcheck-report=out/report.json", "--rankcheck-seed=5")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["E*Discrepancy: error?deadlock?: rank 1 waits forever*"])
    report = json.loads((pytester.path / "out/report.json").read_text())
    (finding,) = report["findings"]
    assert (report["summary"]["cases"], report["seed"], finding["case"]["seed"]) == (4, 5, 5)
    assert [at["name"] for at in finding["found_in"]] == ["world size 3", "world size 7"]
    assert finding["reproduce"].endswith("test_model.py::test_even[world3]' --rankcheck-seed=5")


def test_the_option_replaces_the_marked_sizes(pytester):
    pytester.makepyfile(TESTS)
    pytester.runpytest("--rankcheck-world=6,8,10").assert_outcomes(passed=3)


def test_an_unmarked_test_keeps_its_own_world_size(pytester):
    pytester.makepyfile(
        "import pytest\n"
        "@pytest.fixture\n"
        "def world_size(): return 99\n"
        "def test_own(world_size): assert world_size == 99\n"
    )
    pytester.runpytest("--rankcheck-world=1..3").assert_outcomes(passed=1)


@pytest.mark.parametrize(
    ("test", "complaint"),
    [
        ("world_sizes(3)\ndef test_it(): pass", "uses no argument 'world_size'"),
        ("world_sizes(sizes=7)\ndef test_it(world_size): pass", "not the keyword sizes"),
    ],
)
def test_a_marker_whose_sizes_would_not_run_is_an_error(pytester, test, complaint):
    pytester.makepyfile(f"import pytest\n@pytest.mark.{test}")
    result = pytester.runpytest()
    result.assert_outcomes(errors=1)
    assert complaint in result.stdout.str()


def test_a_marked_module_may_hold_tests_without_a_size(pytester):
    pytester.makepyfile(
        "import pytest\n"
        "pytestmark = pytest.mark.world_sizes(2, 3)\n"
        "def test_sized(world_size): pass\n"
        "def test_plain(): pass\n"
    )
    pytester.runpytest().assert_outcomes(passed=3)


def test_the_reports_of_xdist_workers_are_merged(pytester):
    pytester.makepyfile(WITHOUT_TORCH)
    result = pytester.runpytest_subprocess("-n2", "--rankcheck-report=report.json")
    result.assert_outcomes(passed=2, failed=2)
    report = json.loads((pytester.path / "report.json").read_text())
    assert (report["summary"]["cases"], report["findings"][0]["count"]) == (4, 2)


@pytest.mark.parametrize(
    "option", ["--rankcheck-world=0", "--rankcheck-seed=-1", "--rankcheck-report=."]
)
def test_a_bad_option_is_a_usage_error(pytester, option):
    result = pytester.runpytest(option)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: rankcheck: *"])
