import json

import pytest
from support import OWN_PROGRAM, PASSING, UNEVEN, check, run, run_reporting, validator, with_input

ID = "float8-gather/unpadded/collective-mismatch/subject/all_gather"
EVEN = with_input(UNEVEN, shape=[3, 2])
EMPTY = with_input({**UNEVEN, "subject": "unguarded-amax"}, shape=[1, 2])


@pytest.fixture
def baseline(tmp_path):
    path = tmp_path / "baseline.json"
    assert run(*check(UNEVEN), "--baseline", path, "--update-baseline").returncode == 0
    validator("baseline").validate(json.loads(path.read_text()))
    return path


def edit(path, **changes):
    contents = json.loads(path.read_text())
    contents["entries"][0].update(changes)
    path.write_text(json.dumps(contents))


def ids(path):
    return [entry["id"] for entry in json.loads(path.read_text())["entries"]]


def test_a_known_finding_passes_with_its_reason_and_a_new_one_fails(tmp_path, baseline):
    edit(baseline, reason="waiting for the fix", link="https://example.com/1")
    result, report = run_reporting(tmp_path, *check(UNEVEN, UNEVEN), "--baseline", baseline)
    assert result.returncode == 0
    assert report["summary"] == {"cases": 2, "passed": 2, "failed": 0, "skipped": 0}
    assert report["findings"][0]["status"] == "known"
    assert "waiting for the fix" in result.stdout
    result, report = run_reporting(tmp_path, *check(UNEVEN, EMPTY), "--baseline", baseline)
    assert result.returncode == report["summary"]["failed"] == 1


def test_an_entry_that_the_run_misses_stands_while_its_own_case_shows_it(tmp_path, baseline):
    result, report = run_reporting(tmp_path, *check(EVEN), "--baseline", baseline)
    assert result.returncode == 0
    assert [(f["id"], f["status"], f["count"]) for f in report["findings"]] == [(ID, "known", 0)]


def test_an_entry_that_is_gone_fails_until_it_is_removed(tmp_path, baseline):
    edit(baseline, case=EVEN)
    assert run(*check(PASSING), "--baseline", baseline).returncode == 0, "it was not looked for"
    result, report = run_reporting(tmp_path, *check(EVEN), "--baseline", baseline)
    assert result.returncode == 1
    assert report["stale"] == [{"id": ID, "file": str(baseline)}]
    assert run(*check(EVEN), "--baseline", baseline, "--update-baseline").returncode == 0
    assert ids(baseline) == []


def test_an_entrys_case_that_now_fails_otherwise_is_a_new_finding(tmp_path, baseline):
    edit(baseline, case=EMPTY)
    _, report = run_reporting(tmp_path, *check(EVEN), "--baseline", baseline)
    assert [(f["kind"], f["status"]) for f in report["findings"]] == [("crash", "new")]


def test_updating_keeps_reasons_and_entries_that_were_not_looked_for(baseline):
    edit(baseline, reason="déjà vu", link="T-1")
    for case in (EMPTY, UNEVEN):
        assert run(*check(case), "--baseline", baseline, "--update-baseline").returncode == 0
    entries = {entry["id"]: entry for entry in json.loads(baseline.read_text())["entries"]}
    assert len(entries) == 2
    assert (entries[ID]["reason"], entries[ID]["link"]) == ("déjà vu", "T-1")


def test_whichever_part_runs_the_subject_sees_that_an_entry_is_gone(tmp_path, baseline):
    edit(baseline, case=EVEN)
    files = [tmp_path / f"{part}.json" for part in range(3)]
    for part, file in enumerate(files):
        run(*check(EVEN, EVEN), "--baseline", baseline, "--shard", f"{part}/3", "--report", file)
    result, report = run_reporting(tmp_path, "report", *files)
    assert (result.returncode, len(report["stale"])) == (1, 1)


def test_a_report_is_held_to_the_baseline_given_now(tmp_path, baseline):
    known, other = tmp_path / "known.json", tmp_path / "other.json"
    run(*check(UNEVEN), "--baseline", baseline, "--report", known)
    other.write_text('{"format": 1, "entries": []}')
    result, report = run_reporting(tmp_path, "report", known, "--baseline", other)
    assert result.returncode == report["summary"]["failed"] == 1
    assert run("report", known, "--baseline", other, "--update-baseline").returncode == 0
    assert ids(other) == [ID]


def test_a_program_without_the_subject_does_not_pass_its_entry(tmp_path, baseline):
    own = {**EVEN, "property": "redistribute", "subject": "throws", "args": {"to": ["R"]}}
    edit(baseline, id="redistribute/throws/crash/subject/x", case=own)
    path = tmp_path / "own.json"
    for options, status in [([], 3), (["--baseline", baseline], 1)]:
        run(*check(own), *options, "--report", path, program=OWN_PROGRAM)
        assert run("report", path, "--baseline", baseline).returncode == status


def test_a_baseline_does_not_excuse_an_unmet_expect(baseline):
    assert run(*check({**UNEVEN, "expect": "crash"}), "--baseline", baseline).returncode == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-5], "broken JSON"),
        (lambda text: text.replace('"format": 1', '"format": 2', 1), "2 is newer"),
        (lambda text: text.replace('"reason"', '"reasn"'), 'did you mean "reason"?'),
        (lambda text: text.replace('"mesh": [2]', '"mesh": [0]'), f"the case of {ID}: mesh"),
    ],
)
def test_a_bad_baseline_is_named_and_never_overwritten(baseline, change, cause):
    broken = change(baseline.read_text())
    baseline.write_text(broken)
    result = run(*check(EVEN), "--baseline", baseline, "--update-baseline")
    assert result.returncode == 2
    assert cause in result.stderr
    assert baseline.read_text() == broken


def test_misuse_is_refused(tmp_path, baseline):
    for arguments, cause in [
        (["--baseline", tmp_path / "missing.json"], "cannot be read"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", baseline, "--report", baseline], "is an input"),
        (["--baseline", baseline, "--update-baseline", "--shard", "0/2"], "one part cannot tell"),
    ]:
        result = run(*check(UNEVEN), *arguments)
        assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert ids(baseline) == [ID]


def test_a_known_finding_does_not_hide_a_difference_from_the_recording(tmp_path):
    faulty = {**with_input(UNEVEN, shape=[2, 1]), "subject": "local-amax", "mesh": [2]}
    gate = ["--baseline", tmp_path / "known.json"]
    assert run(*check(faulty), *gate, "--update-baseline").returncode == 0
    recording = {**faulty, "outputs": [[7, 7], [7, 7]]}
    _, report = run_reporting(tmp_path, *check(recording), *gate)
    assert [f["kind"] for f in report["findings"] if f["status"] == "new"] == ["backend-mismatch"]


def test_an_entry_with_null_for_its_case_is_kept(tmp_path):
    entry = {"id": "torch-check/f/rounding/subject/output", "reason": "known", "case": None}
    path = tmp_path / "known.json"
    path.write_text(json.dumps({"format": 1, "entries": [entry]}))
    assert run(*check(PASSING), "--baseline", path, "--update-baseline").returncode == 0
    assert json.loads(path.read_text())["entries"] == [{**entry, "link": "", "case": {}}]
