import json
import os
import pty
import signal
import subprocess

import pytest
from support import OWN_PROGRAM, PROGRAM, SANITIZED, read_report, run, run_reporting

UNPADDED = ["fuzz", "float8-gather", "--subject", "unpadded", "--runs", 40]


def without_time(report):
    return {key: value for key, value in report.items() if key != "seconds"}


@pytest.mark.skipif(SANITIZED, reason="36,000 cases take too long under sanitizers")
def test_the_default_search_finds_every_faulty_subject_and_blames_no_reference(tmp_path):
    result, report = run_reporting(tmp_path, "fuzz", "--subject", "all")
    faulty = {line.split()[0] for line in run("list").stdout.splitlines() if "faulty:" in line}
    assert result.returncode == 1
    assert {finding["subject"] for finding in report["findings"]} == faulty
    assert {
        "float8-gather/unpadded/collective-mismatch/subject/all_gather",
        "equal-shards/rows/collective-mismatch/subject/all_to_all",
        "transfer-plan/dim0-offsets/coverage/subject/pieces",
        "op-order/keep-partial/nonfinite/subject/nan_to_num",
        "op-order/reduce-first/nonfinite/backend/nan_to_num",
    } <= {finding["id"] for finding in report["findings"]}

    entries = report["findings"] + report["notes"]
    shrunk = tmp_path / "shrunk.jsonl"
    shrunk.write_text("".join(json.dumps(entry["case"]) + "\n" for entry in entries))
    _, again = run_reporting(tmp_path, "check", shrunk)
    assert {e["id"] for e in entries} <= {e["id"] for e in again["findings"] + again["notes"]}


def test_by_default_it_runs_the_references_prints_its_coverage_and_writes_nothing(tmp_path):
    result = run("fuzz", "--runs", 60, "--world", "1..4", "--profile", "ideal", cwd=tmp_path)
    assert result.returncode == 0
    assert "% uneven" in result.stdout
    assert "% with an empty shard" in result.stdout
    assert "% non-finite\n60 passed, 0 failed, 0 skipped" in result.stdout
    assert not list(tmp_path.iterdir())


def test_the_seed_decides_the_report_and_the_jobs_do_not(tmp_path):
    def report(seed, jobs):
        subjects = ["float8-gather", "transfer-plan"] if SANITIZED else []
        runs = 200 if SANITIZED else 3000
        options = ["--subject", "all", "--runs", runs, "--seed", seed, "--jobs", jobs]
        return without_time(run_reporting(tmp_path, "fuzz", *subjects, *options)[1])

    first = report(seed=5, jobs=1)
    assert first == report(seed=5, jobs=3)
    assert first["coverage"] != report(seed=6, jobs=2)["coverage"]


def test_a_corpus_gains_each_new_case_once_and_runs_it_first(tmp_path):
    corpus = tmp_path / "new" / "corpus"
    _, first = run_reporting(tmp_path, *UNPADDED, "--corpus", corpus)
    (saved,) = corpus.iterdir()
    assert json.loads(saved.read_text()) == first["findings"][0]["case"]
    _, second = run_reporting(tmp_path, *UNPADDED, "--corpus", corpus, "--seed", 9)
    assert list(corpus.iterdir()) == [saved]
    assert second["summary"]["cases"] == 41
    assert second["findings"][0]["found_in"][0] == {"index": 0, "file": str(saved)}


def test_time_alone_ends_a_search(tmp_path):
    result, report = run_reporting(tmp_path, "fuzz", "transfer-plan", "--time", "500ms")
    assert result.returncode == 0
    assert report["summary"]["cases"] > 0


@pytest.mark.parametrize("kill", [os.killpg, os.kill])
def test_progress_shows_on_a_terminal_and_ctrl_c_still_writes_the_report(tmp_path, kill):
    terminal, other_end = pty.openpty()
    path = tmp_path / "report.json"
    process = subprocess.Popen(
        [PROGRAM, *UNPADDED[:4], "--time", "5m", "--report", path],
        stdout=subprocess.PIPE,
        stderr=other_end,
        start_new_session=True,
        env={**os.environ, "TERM": "xterm"},
    )
    os.close(other_end)
    shown = b""
    while b"1 new finding" not in shown:
        shown += os.read(terminal, 4096)
    kill(process.pid, signal.SIGINT)
    output, _ = process.communicate(timeout=60)
    report = read_report(path)
    assert b"searching: " in shown
    assert b"collective-mismatch" in output
    assert process.returncode == report["exit_status"] == 130
    assert report["findings"][0]["subject"] == "unpadded"
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_a_program_with_its_own_subjects_searches_them_and_keeps_their_text_as_text(tmp_path):
    arguments = ["fuzz", "--subject", "throws", "--runs", 50]
    result, report = run_reporting(tmp_path, *arguments, program=OWN_PROGRAM)
    (finding,) = report["findings"]
    assert finding["id"] == "redistribute/throws/crash/subject/std::runtime_error"
    assert finding["message"] == "rank 1 throws: it's <b>empty</b> \x1b[2J\n::error::&\ufffd"
    assert finding["reproduce"].startswith(OWN_PROGRAM)
    assert "\x1b" not in result.stdout
    assert "\n::error::" not in result.stdout
