"""Every version reads all that 0.1.0 wrote. The files in tests/fixtures/format-1 never change."""

import json
import math
import shutil

import pytest
from support import CASE_SCHEMA, FORMAT_1, check, run, run_reporting, validator

CASES = [json.loads(line) for line in (FORMAT_1 / "cases.jsonl").read_text().splitlines()]
RECORDINGS = [json.loads(line) for line in (FORMAT_1 / "recording.jsonl").read_text().splitlines()]


def load(name):
    return json.loads((FORMAT_1 / name).read_text())


def as_read(folder, case, *options):
    """A recording that differs comes back whole, which shows how every key was read."""
    (finding,) = run_reporting(folder, *check(case), *options)[1]["findings"]
    assert finding["kind"] == "backend-mismatch"
    return finding["case"]


def mismatching(case):
    kept = {key: value for key, value in case.items() if key != "expect"}
    return {**kept, "subject": "reference", "outputs": [[]] * math.prod(case["mesh"])}


def within(new, old):
    """`new` without the keys that a later version may have added."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: within(new[key], old[key]) for key in old if key in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(within, new, old))
    return new


def test_cases_and_recordings_pass_as_they_did(tmp_path):
    paths = [FORMAT_1 / "cases.jsonl", FORMAT_1 / "recording.jsonl"]
    result, report = run_reporting(tmp_path, "check", *paths)
    assert (result.returncode, report["summary"]["passed"]) == (0, 13)
    assert [finding["status"] for finding in report["findings"]] == ["expected"] * 3


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["property"])
def test_a_case_is_read_whole(tmp_path, case):
    CASE_SCHEMA.validate(case)
    assert as_read(tmp_path, mismatching(case)) == mismatching(case)


@pytest.mark.parametrize("recording", RECORDINGS)
def test_a_recording_is_read_whole_and_its_last_bit_counts(tmp_path, recording):
    CASE_SCHEMA.validate(recording)
    changed = json.loads(json.dumps(recording))
    bits = changed["outputs"][1][-1]
    changed["outputs"][1][-1] = f"{int(bits, 16) ^ 1:#0{len(bits)}x}"
    assert as_read(tmp_path, changed) == changed


@pytest.mark.parametrize("name", ["tuned-profile.json", "learned-profile.json"])
def test_a_profile_is_read_whole(tmp_path, name):
    case = as_read(tmp_path, mismatching(CASES[0]), "--profile", FORMAT_1 / name)
    assert case["profile"] == load(name)


@pytest.mark.parametrize(
    ("sources", "whole"),
    [
        *(([name], name) for name in ["check", "fuzz", "sweep", "replay", "preflight"]),
        *(([name], name) for name in ["torch-run", "torch-audit"]),
        (["sweep-part-0", "sweep-part-1"], "sweep"),
    ],
    ids=str,
)
def test_a_report_is_read_whole_and_converts(tmp_path, sources, whole):
    expected = load(f"reports/{whole}.json")
    validator("report").validate(expected)
    paths = [FORMAT_1 / "reports" / f"{name}.json" for name in sources]
    forms = [word for form in ["html", "junit", "markdown"] for word in (f"--{form}", form)]
    result = run("report", *paths, "--report", "json", *forms, cwd=tmp_path)
    assert result.returncode == expected["exit_status"], result.stderr
    # The versions, and what is said of each profile, come from the program that reads.
    del expected["versions"]
    report = json.loads((tmp_path / "json").read_text())
    assert report.pop("profiles").keys() == expected.pop("profiles").keys()
    if len(sources) > 1:
        del expected["seconds"]
    assert within(report, expected) == expected
    for finding in expected["findings"]:
        assert finding["id"] in (tmp_path / "html").read_text()


def test_a_baseline_is_read_whole_and_its_ids_still_hold(tmp_path):
    baseline = load("baseline.json")
    validator("baseline").validate(baseline)
    cases = [entry["case"] for entry in baseline["entries"]]
    path = shutil.copy(FORMAT_1 / "baseline.json", tmp_path)
    result, report = run_reporting(tmp_path, *check(*cases), "--baseline", path)
    assert result.returncode == 0
    assert [(each["id"], each.get("reason", "")) for each in report["findings"]] == [
        (entry["id"], entry["reason"]) for entry in baseline["entries"]
    ]
    assert run(*check(CASES[0]), "--baseline", path, "--update-baseline").returncode == 0
    assert json.loads((tmp_path / "baseline.json").read_text()) == baseline
