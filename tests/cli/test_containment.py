"""A user's subject that crashes the process or never returns."""

import json
import signal

import pytest
from support import OWN_PROGRAM, SANITIZED, check, run, run_reporting

ONE_ELEMENT = {"dtype": "float32", "shape": [1], "placements": ["Shard(0)"], "values": [0]}


@pytest.fixture(autouse=True)
def segfaults_end_the_process(monkeypatch):
    """AddressSanitizer would catch each one, and take a second to describe it."""
    monkeypatch.setenv("ASAN_OPTIONS", "handle_segv=0")


def search(folder, subject, *options):
    arguments = ["fuzz", "--subject", subject, "--world", "1..4", "--runs", 40, *options]
    return run_reporting(folder, *arguments, program=OWN_PROGRAM)


@pytest.mark.parametrize(
    ("subject", "id"),
    [
        ("segfaults", "crash/subject/SIGSEGV"),
        ("aborts", "crash/subject/SIGABRT"),
        ("exits", "crash/subject/process-exit"),
        ("spins", "deadlock/subject/endless-loop"),
    ],
)
def test_it_becomes_a_shrunk_finding_and_every_other_case_still_counts(tmp_path, subject, id):
    timeout = ["--case-timeout", "20s" if SANITIZED else "1s"]
    if SANITIZED and subject == "spins":
        pytest.skip("a timeout that suits sanitizers takes minutes to run into")
    result, report = search(tmp_path, subject, *timeout)
    (finding,) = report["findings"]
    assert result.returncode == 1
    assert finding["id"] == f"redistribute/{subject}/{id}"
    assert (finding["case"]["mesh"], finding["case"]["inputs"]) == ([2], [ONE_ELEMENT])
    assert report["summary"]["cases"] == 40
    assert 0 < report["summary"]["failed"] == finding["count"] < 40
    assert finding["id"] in run(*check(finding["case"]), *timeout, program=OWN_PROGRAM).stdout


@pytest.mark.skipif(SANITIZED, reason="a timeout that suits sanitizers takes minutes to run into")
def test_only_a_case_that_had_the_whole_timeout_is_called_endless(tmp_path):
    def counts(subject, timeout):
        summary = search(tmp_path, subject, "--case-timeout", timeout, "-j1")[1]["summary"]
        return summary["failed"], summary["skipped"]

    endless, _ = counts("throws", "1s")
    assert counts("spins", "200ms") == (1, endless - 1)
    assert counts("spins", "50ms") == (endless, 0)


@pytest.mark.parametrize(("subject", "site"), [("spins", "endless-loop"), ("aborts", "SIGABRT")])
def test_signals_that_were_ignored_by_inheritance_still_work(subject, site):
    case = {"format": 1, "property": "redistribute", "subject": subject, "mesh": [2]}
    case |= {"inputs": [ONE_ELEMENT], "args": {"to": "R"}}
    ignoring = ["--ignore-signal=PROF,ALRM,CHLD", "--block-signal=PROF,ALRM", OWN_PROGRAM]
    assert site in run(*ignoring, *check(case), "--case-timeout", "500ms", program="env").stdout


def test_a_subject_that_was_never_judged_is_no_pass(tmp_path):
    result, _ = search(tmp_path, "reference,always-declines", "redistribute")
    assert result.returncode == 3
    assert "redistribute/always-declines was not checked" in result.stderr
    parts = [tmp_path / f"{index}.json" for index in range(2)]
    for index, part in enumerate(parts):
        report = search(tmp_path, "reference,always-declines", "--shard", f"{index}/2")[1]
        part.write_text(json.dumps(report))
    assert "always-declines was not checked" in run("report", *parts).stderr


def test_the_report_does_not_depend_on_the_jobs(tmp_path):
    reports = [search(tmp_path, "aborts,throws", "--jobs", jobs)[1] for jobs in (1, 3)]
    assert {**reports[0], "seconds": 0} == {**reports[1], "seconds": 0}


def test_it_is_kept_from_a_real_backend(tmp_path):
    result, report = search(tmp_path, "aborts", "--backend", "gloo")
    assert (result.returncode, report["findings"][0]["site"]) == (1, "SIGABRT")
    assert report["summary"]["passed"] > 0


def test_a_kill_from_outside_is_no_finding_and_no_pass(tmp_path):
    result, report = search(tmp_path, "is-killed")
    assert (result.returncode, report["findings"]) == (3, [])
    assert f"signal {signal.SIGKILL:d}" in report["stopped"]
