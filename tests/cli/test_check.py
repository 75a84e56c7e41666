import json
import os
import subprocess

import pytest
from support import CASE_SCHEMA, PASSING, ROOT, UNEVEN, check, run, run_reporting

REFUSED = {
    "format": 1,
    "property": "collective",
    "mesh": [2],
    "profile": "gloo",
    "inputs": [{"dtype": "int32", "shape": [1], "seed": 1}],
    "args": {"collective": "all_reduce", "op": "avg"},
}
ORDERED = {
    **REFUSED,
    "mesh": [3],
    "inputs": [{"dtype": "float32", "shape": [1], "ranks": [[2**24], [1], [1]]}],
    "args": {"collective": "all_reduce"},
}


def regressions():
    files = sorted((ROOT / "corpus" / "regressions").glob("*.jsonl"))
    return [json.loads(line) for file in files for line in file.read_text().splitlines()]


def test_the_built_in_corpus_passes_from_anywhere_and_writes_nothing(tmp_path):
    result = run(cwd=tmp_path)
    assert result.returncode == 0, result.stdout
    assert "expects 4190208" in result.stdout
    assert "both claim elements [0, 64)" in result.stdout
    assert "nan_to_num is 5 (0x40a00000), but should be 0" in result.stdout
    lines = sum(len(file.read_text().splitlines()) for file in ROOT.glob("corpus/*/*.jsonl"))
    assert f"{lines} passed, 0 failed, 0 skipped" in result.stdout
    assert not list(tmp_path.iterdir())


def test_each_regression_fits_the_schema_and_fails_without_its_expect(tmp_path):
    failing = []
    for case in regressions():
        CASE_SCHEMA.validate(case)
        if not case.pop("expect", "dependent").endswith("dependent"):
            failing.append(case)
    result, report = run_reporting(tmp_path, *check(*failing))
    assert result.returncode == 1
    assert report["summary"]["failed"] == len(failing) > 15


def test_a_finding_describes_the_given_case_and_carries_a_shrunk_one(tmp_path):
    path = tmp_path / "it's a case.json"
    path.write_text(json.dumps({**UNEVEN, "name": "sixteen rows"}))
    result, report = run_reporting(tmp_path, "check", path)
    (finding,) = report["findings"]
    assert result.returncode == 1
    assert finding["id"] == "float8-gather/unpadded/collective-mismatch/subject/all_gather"
    assert (finding["status"], finding["rank"]) == ("new", 2)
    assert f"expects {3 * 4 * 48}" in finding["message"]
    assert finding["found_in"] == [{"index": 0, "file": str(path), "name": "sixteen rows"}]
    assert finding["case"]["mesh"] == [2]
    assert finding["reproduce"] in result.stdout
    again = subprocess.run(finding["reproduce"], shell=True, capture_output=True, text=True)
    assert again.returncode == 1
    assert finding["id"] in again.stdout


@pytest.mark.parametrize(
    ("cases", "status", "passed_failed_skipped"),
    [
        ([PASSING], 0, (1, 0, 0)),
        ([{**UNEVEN, "expect": ["crash", "collective-mismatch"]}], 0, (1, 0, 0)),
        ([{**UNEVEN, "expect": "crash"}], 1, (0, 1, 0)),
        ([{**PASSING, "expect": "crash"}], 1, (0, 1, 0)),
        ([{**UNEVEN, "expect": "collective-mismatch"}, UNEVEN], 1, (1, 1, 0)),
        ([REFUSED], 3, (0, 0, 1)),
        ([REFUSED, PASSING], 0, (1, 0, 1)),
        ([{**REFUSED, "expect": "refused"}], 0, (1, 0, 0)),
        ([{**REFUSED, "expect": "crash"}], 1, (0, 1, 0)),
        ([ORDERED], 0, (1, 0, 0)),
    ],
)
def test_exit_status_and_counts(tmp_path, cases, status, passed_failed_skipped):
    result, report = run_reporting(tmp_path, *check(*cases))
    assert result.returncode == status
    assert tuple(report["summary"][key] for key in ("passed", "failed", "skipped")) == (
        passed_failed_skipped
    )


def test_a_note_fails_only_when_asked_to(tmp_path):
    result, report = run_reporting(tmp_path, *check(ORDERED), "--fail-on", "order-dependent")
    (note,) = (note for note in report["notes"] if note["kind"] == "order-dependent")
    assert result.returncode == 1
    assert {order["result"]["value"] for order in note["orders"]} == {2**24, 2**24 + 2}
    assert subprocess.run(note["reproduce"], shell=True, capture_output=True).returncode == 1


def test_a_note_can_be_made_to_fail_after_the_run(tmp_path):
    run(*check(ORDERED), "--report", tmp_path / "run.json")
    fail_on = ["--fail-on", "order-dependent"]
    _, later = run_reporting(tmp_path, "report", tmp_path / "run.json", *fail_on)
    _, at_once = run_reporting(tmp_path, *check(ORDERED), *fail_on)
    for key in ("exit_status", "summary", "subjects", "notes"):
        assert later[key] == at_once[key]


def test_merging_does_not_apply_the_fail_on_of_one_run_to_another(tmp_path):
    fail_on = ["--fail-on", "order-dependent"]
    strict, plain, noted = (tmp_path / f"{name}.json" for name in ("strict", "plain", "noted"))
    assert run(*check(PASSING), *fail_on, "--report", strict).returncode == 0
    assert run(*check(PASSING), "--report", plain).returncode == 0
    assert run(*check(ORDERED), "--report", noted).returncode == 0
    assert run("report", strict, plain).returncode == 0
    refused = run("report", strict, noted)
    assert refused.returncode == 2
    assert "give --fail-on order-dependent here too" in refused.stderr
    _, merged = run_reporting(tmp_path, "report", strict, noted, *fail_on)
    assert merged["summary"] == {"cases": 2, "passed": 1, "failed": 1, "skipped": 0}


def test_a_recording_that_differs_is_reported_whole(tmp_path):
    recording = {**ORDERED, "outputs": [[2**24 + 2], [2**24 + 2], [2**24]]}
    _, report = run_reporting(tmp_path, *check(recording))
    (finding,) = report["findings"]
    assert (finding["kind"], finding["cause"], finding["rank"]) == (
        "backend-mismatch",
        "backend",
        2,
    )
    assert finding["case"]["outputs"] == [["0x4b800001"], ["0x4b800001"], ["0x4b800000"]]


def test_folders_are_searched_and_hidden_or_foreign_files_passed_over(tmp_path):
    (tmp_path / "déjà vu").mkdir()
    (tmp_path / "déjà vu" / "a.JSON").write_text(json.dumps(PASSING))
    (tmp_path / "b.jsonl").write_text(f"{json.dumps(PASSING)}\n\n{json.dumps(UNEVEN)}\n")
    (tmp_path / "._a.json").write_bytes(b"\0")
    (tmp_path / "notes.txt").write_text("not a case")
    result = run("check", tmp_path)
    assert "b.jsonl:3" in result.stdout
    assert "2 passed, 1 failed" in result.stdout


def test_a_name_cannot_steer_the_terminal():
    result = run(*check({**UNEVEN, "name": "a\x1b[2J\n::error::b\x9b"}))
    assert r"(a\u001b[2J\n::error::b\u009b)" in result.stdout


def test_a_report_never_replaces_a_case_file(tmp_path):
    path = tmp_path / "case.json"
    path.write_text(json.dumps(PASSING))
    result = run("check", tmp_path, "--report", path)
    assert result.returncode == 2
    assert json.loads(path.read_text()) == PASSING


def test_output_that_cannot_be_written_is_not_a_pass():
    result = run(*check(UNEVEN), "--report", "/dev/full")
    assert result.returncode == 3
    assert "No space left" in result.stderr
    assert "collective-mismatch" in result.stdout
    assert os.stat("/dev/full").st_rdev != 0


def test_the_largest_world_runs():
    case = {
        **ORDERED,
        "mesh": [16384],
        "inputs": [{"dtype": "int32", "shape": [2], "seed": 1}],
        "args": {"collective": "all_gather"},
    }
    assert "1 passed" in run(*check(case)).stdout
