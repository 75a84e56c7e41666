import json
import os
import subprocess
import time

import pytest
from support import PASSING, PROGRAM, UNEVEN, check, run, run_reporting

FUZZ = ["fuzz", "float8-gather", "transfer-plan", "--subject", "all", "--runs", 101, "--seed", 3]
SWEEP = ["sweep", "equal-shards", "--subject", "rows", "--world", "1..5", "--size", "1..9"]


def timeless(report):
    return {**report, "seconds": 0}


def parts(folder, command, numbers, count):
    paths = [folder / f"part-{number}.json" for number in numbers]
    for number, path in zip(numbers, paths, strict=True):
        assert run(*command, "--shard", f"{number}/{count}", "--report", path).returncode <= 1
    return paths


@pytest.mark.parametrize("command", [FUZZ, SWEEP, check(PASSING, UNEVEN)], ids=lambda c: c[0])
@pytest.mark.parametrize("numbers", [[2, 0, 1], [1, 2, 3]], ids=["from 0", "from 1"])
def test_merged_parts_are_what_one_machine_finds(tmp_path, command, numbers):
    _, whole = run_reporting(tmp_path, *command)
    _, merged = run_reporting(tmp_path, "report", *parts(tmp_path, command, numbers, 3))
    assert timeless(merged) == timeless(whole)


def test_a_missing_repeated_or_foreign_part_is_no_pass(tmp_path):
    first, _, third = parts(tmp_path, check(PASSING, PASSING, PASSING), [0, 1, 2], 3)
    result = run("report", first, third)
    assert (result.returncode, "these are missing: 1" in result.stderr) == (3, True)
    assert "are both part 0" in run("report", first, first).stderr
    (other,) = parts(tmp_path, check(PASSING), [1], 3)
    assert "different campaigns" in run("report", first, other).stderr


@pytest.mark.parametrize("other", [["--world", "2..9"], ["--profile", "gloo"], ["equal-shards"]])
def test_a_part_of_another_search_with_as_many_cases_is_refused(tmp_path, other):
    files = parts(tmp_path, FUZZ, [0], 2) + parts(tmp_path, [*FUZZ, *other], [1], 2)
    assert "different campaigns" in run("report", *files).stderr


def test_parts_merge_though_their_corpus_grew_between_them(tmp_path):
    files = parts(tmp_path, [*FUZZ, "--corpus", tmp_path / "corpus"], [0, 1], 2)
    merged = run_reporting(tmp_path, "report", *files)[1]
    assert timeless(merged) == timeless(run_reporting(tmp_path, *FUZZ)[1])


def test_merged_sweeps_keep_each_findings_condition(tmp_path):
    for subject in ("unguarded-amax", "unpadded"):
        grid = ["--world", "1..8", "--size", "1..16", "--report", tmp_path / f"{subject}.json"]
        run("sweep", "float8-gather", "--subject", subject, *grid)
    _, report = run_reporting(tmp_path, "report", *tmp_path.glob("*.json"))
    assert [f["condition"] for f in report["findings"]] == ["empty_shard", "rows % world != 0"]
    assert "condition" not in report


def test_converting_never_replaces_the_report(tmp_path):
    path = tmp_path / "report.json"
    run(*check(PASSING), "--report", path)
    assert run("report", path, "--html", path).returncode == 2
    assert run("report", path).returncode == 0


def test_separate_runs_add_up_and_a_file_that_is_no_report_is_named(tmp_path):
    paths = [tmp_path / "a.json", tmp_path / "b.json"]
    run(*check(PASSING, UNEVEN), "--report", paths[0])
    run(*SWEEP, "--report", paths[1])
    result, report = run_reporting(tmp_path, "report", *paths)
    assert (result.returncode, report["summary"]["cases"], len(report["findings"])) == (1, 47, 2)
    paths[1].write_text(json.dumps(PASSING))
    assert f'{paths[1]}: key "command" is missing' in run("report", *paths).stderr


def test_the_merge_can_be_held_to_a_baseline(tmp_path):
    files = parts(tmp_path, FUZZ, [0, 1], 2)
    gate = ["--baseline", tmp_path / "baseline.json"]
    assert run("report", *files, *gate, "--update-baseline").returncode == 0
    _, whole = run_reporting(tmp_path, *FUZZ, *gate)
    _, merged = run_reporting(tmp_path, "report", *parts(tmp_path, [*FUZZ, *gate], [0, 1], 2))
    assert whole["exit_status"] == 0
    assert timeless(merged) == timeless(whole)


def test_under_mpirun_each_rank_takes_a_part(tmp_path):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    launcher += ["--mca", "oob_tcp_if_include", "lo"]
    command = [*launcher, PROGRAM, *map(str, FUZZ), "--report", tmp_path / "out.json"]
    assert subprocess.run(command, capture_output=True, timeout=300).returncode == 1
    files = sorted(tmp_path.glob("out.*"))
    assert [file.name for file in files] == ["out.0.json", "out.1.json", "out.2.json"]
    merged = run_reporting(tmp_path, "report", *files)[1]
    assert timeless(merged) == timeless(run_reporting(tmp_path, *FUZZ)[1])


def torchrun_variables(rank):
    return {**os.environ, "LOCAL_RANK": str(rank), "RANK": str(rank), "WORLD_SIZE": "2"}


def srun_variables(rank):
    step = {"SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS": "2"}
    return {**os.environ, **step, "SLURM_PROCID": str(rank)}


@pytest.mark.parametrize("variables", [srun_variables, torchrun_variables])
def test_the_variables_of_other_launchers_pick_the_part(tmp_path, variables):
    command = [PROGRAM, *check(PASSING), "--report", tmp_path / "out.json"]
    ranks = [subprocess.Popen(command, env=variables(rank)) for rank in (0, 1)]
    assert [rank.wait() for rank in ranks] == [0, 0]
    assert sorted(os.listdir(tmp_path)) == ["out.0.json", "out.1.json"]
    shard = json.loads((tmp_path / "out.1.json").read_text())["shard"]
    assert (shard["index"], shard["count"]) == (1, 2)


def test_a_run_that_only_inherited_a_launchers_variables_cannot_pass_on_one_part(tmp_path):
    inherited = {"env": torchrun_variables(1)}
    assert "1 passed, 1 failed" in run(*check(PASSING, UNEVEN), **inherited).stdout
    (tmp_path / "out.0.json").write_text("of the run before")
    time.sleep(0.05)
    result = run(*check(PASSING, PASSING), "--report", tmp_path / "out.json", **inherited)
    assert (result.returncode, "part 0 did not start" in result.stderr) == (3, True)
    assert run_reporting(tmp_path, *check(UNEVEN), "--shard", "0/1", **inherited)[0].returncode == 1


def test_searches_can_share_a_corpus(tmp_path):
    commands = [
        [PROGRAM, *map(str, FUZZ[:-1]), str(seed), "--corpus", tmp_path] for seed in range(4)
    ]
    searches = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for command in commands]
    assert [search.wait() for search in searches] == [1] * 4
    files = list(tmp_path.iterdir())
    assert all(file.suffix == ".json" for file in files)
    assert f"0 passed, {len(files)} failed" in run("check", tmp_path).stdout
