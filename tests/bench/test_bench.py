"""The benchmark's rows that need no torch still run. No time is asserted."""

import os
from pathlib import Path

import growth
import pytest
from measure import Programs, against, case, seeded


@pytest.fixture
def programs(tmp_path):
    return Programs(Path(os.environ["RANKCHECK_BIN"]), tmp_path)


def test_a_target_is_the_least_ratio():
    line = against("work", 123456, "cases/s", "peer", 100, target=2000)
    assert str(line) == "| work | 123,000 cases/s | peer: 100 | 1,230x | 2,000x | MISSED |"
    assert against("work", 4, "cases/s", "peer", 2, target=2).met


@pytest.mark.parametrize(("subject", "passes"), [("reference", True), ("rows", False)])
def test_only_work_with_the_right_result_is_timed(programs, subject, passes):
    given = case("equal-shards", [2], seeded("float32", [3, 2], "S(0)"), subject=subject)
    path = programs.write_cases([given])
    for timing in (
        lambda: programs.library_seconds("cases"),
        lambda: programs.command("check", path).seconds,
    ):
        if passes:
            assert timing() > 0
        else:
            with pytest.raises(RuntimeError):
                timing()


def test_a_growth_row_gives_both_sizes(programs):
    (line,) = growth.ROWS["growth/layouts/transfer-plan on [61]"](programs)
    assert line.peer.startswith("a tenth of it")
