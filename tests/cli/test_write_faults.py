"""A write that fails loses no earlier file, and is never a pass."""

import ctypes
import json
import os
import resource
import shutil
import signal
import subprocess

import pytest
from support import FORMAT_1, PASSING, PROGRAM, UNEVEN, check, run, with_input

SUM = with_input({**PASSING, "property": "collective", "mesh": [2]}, placements=None, shape=[4])
SUM["args"] = {"collective": "all_reduce"}
REPLAY = ["replay", "--backend", "gloo", *check(SUM)[1:]]
SEARCH = ["fuzz", "float8-gather", "--subject", "unpadded", "--runs", "20"]

# The command, and the earlier file in `out` that it replaces or writes beside.
WRITERS = {
    **{
        form: ([*check(PASSING), f"--{form}", "out/sweep.json"], "reports/sweep.json")
        for form in ["report", "junit", "html", "markdown"]
    },
    "baseline": (
        [*check(UNEVEN), "--update-baseline", "--baseline", "out/baseline.json"],
        "baseline.json",
    ),
    "profile": (
        [*REPLAY, "--learn", "--save-profile", "out/tuned-profile.json"],
        "tuned-profile.json",
    ),
    "recording": ([*REPLAY, "--record", "out"], "recording.jsonl"),
    "corpus": ([*SEARCH, "--corpus", "out"], "cases.jsonl"),
}


def kill_in_the_write():
    """The kernel ends a process with SIGXFSZ once a file has reached the limit."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (64, 64))


def fill_the_disk():
    kill_in_the_write()
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)


def heed_permissions():
    """Only root has the capability, and only root may drop it."""
    capbset_drop, dac_override = 24, 1
    if os.geteuid() == 0 and ctypes.CDLL(None).prctl(capbset_drop, dac_override, 0, 0, 0) != 0:
        raise OSError("cannot drop CAP_DAC_OVERRIDE")


def contents(folder, pattern="*"):
    return {path.name: path.read_bytes() for path in folder.glob(pattern)}


@pytest.fixture(params=WRITERS.values(), ids=WRITERS)
def writer(request, tmp_path):
    arguments, earlier = request.param
    (tmp_path / "out").mkdir()
    shutil.copy(FORMAT_1 / earlier, tmp_path / "out")
    return lambda fault: run(*arguments, cwd=tmp_path, preexec_fn=fault)


def test_a_full_disk_is_named_and_leaves_nothing_behind(tmp_path, writer):
    before = contents(tmp_path / "out")
    result = writer(fill_the_disk)
    assert result.returncode == 3
    assert "cannot be written: File too large" in result.stderr
    assert contents(tmp_path / "out") == before


def test_a_kill_leaves_the_earlier_file_and_a_draft_that_does_no_harm(tmp_path, writer):
    before = contents(tmp_path / "out")
    assert writer(kill_in_the_write).returncode == -signal.SIGXFSZ
    assert contents(tmp_path / "out", "[!.]*") == before
    assert [len(draft) for draft in contents(tmp_path / "out", ".*").values()] == [64]
    assert writer(None).returncode in (0, 1)


def test_a_read_only_folder_is_refused_before_the_run(tmp_path, writer):
    before = contents(tmp_path / "out")
    (tmp_path / "out").chmod(0o555)
    result = writer(heed_permissions)
    assert (result.returncode, result.stdout) == (2, "")
    assert "cannot be written: Permission denied" in result.stderr
    assert contents(tmp_path / "out") == before


@pytest.mark.parametrize("locked", ["out/kept.json", "out"])
def test_what_is_read_only_behind_a_link_is_refused_too(tmp_path, locked):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/kept.json").write_text("kept")
    (tmp_path / "link.json").symlink_to("out/kept.json")
    (tmp_path / locked).chmod(0o555)
    result = run(*check(PASSING), "--report", tmp_path / "link.json", preexec_fn=heed_permissions)
    assert (result.returncode, result.stdout) == (2, "")
    assert (tmp_path / "link.json").read_text() == "kept"


def test_a_baseline_that_was_not_saved_excuses_nothing_and_its_entry_stays_stale(tmp_path):
    entry = {"id": "float8-gather/reference/crash/subject/gone", "case": PASSING}
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "entries": [entry]}))
    options = ["--baseline", "known.json", "--update-baseline", "--report", "/dev/stdout"]
    result = run(*check(PASSING, UNEVEN), *options, cwd=tmp_path, preexec_fn=fill_the_disk)
    report, _ = json.JSONDecoder().raw_decode(result.stdout)
    assert [finding["status"] for finding in report["findings"]] == ["new"]
    assert (report["exit_status"], report["stale"][0]["id"]) == (3, entry["id"])


@pytest.mark.parametrize(
    "arguments",
    [
        [*check(PASSING), "--profile", "kept.json", "--report", "kept.json"],
        ["sweep", "equal-shards", "--profile", "kept.json", "--html", "./kept.json"],
        [*SEARCH, "--profile", "kept.json", "--junit", "link.json"],
        [*REPLAY, "--save-profile", "kept.json", "--report", "kept.json"],
        [*REPLAY, "--save-profile", "kept.json", "--baseline", "kept.json"],
    ],
    ids=lambda arguments: " ".join([arguments[0], *arguments[-4:]]),
)
def test_no_output_replaces_another_file_of_the_command(tmp_path, arguments):
    (tmp_path / "kept.json").write_text('"gloo"')
    (tmp_path / "link.json").symlink_to("kept.json")
    result = run(*arguments, cwd=tmp_path)
    assert (result.returncode, (tmp_path / "kept.json").read_text()) == (2, '"gloo"')
    assert "replace" in result.stderr


@pytest.mark.parametrize("stream", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_a_report_to_a_redirected_stream_keeps_what_the_file_held(tmp_path, stream):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        subprocess.run([PROGRAM, *check(PASSING), "--report", stream], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith('earlier\n{\n  "format": 1')


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-", ">/dev/full 2>/dev/full"])
@pytest.mark.parametrize(
    "arguments",
    [
        check(PASSING),
        ["report", FORMAT_1 / "reports" / "replay.json"],
        ["layout", "--shape", "5", "--mesh", "2", "--placements", "S(0)"],
        ["layout", "--shape", "5", "--mesh", "512", "--placements", "S(0)", "--json"],
        ["list"],
        ["--version"],
        ["--help"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_full_or_closed_standard_output_is_named_once(arguments, redirection):
    result = run("-c", f'"$@" {redirection}', "-", PROGRAM, *arguments, program="sh")
    assert result.returncode == 3
    assert "2>" in redirection or result.stderr.count("error: standard output") == 1


def test_a_reader_that_has_gone_is_no_pass_and_the_report_is_written(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    command = [PROGRAM, *check(PASSING), "--report", tmp_path / "report.json"]
    with open(writing) as pipe:
        assert subprocess.run(command, stdout=pipe).returncode == -signal.SIGPIPE
    assert json.loads((tmp_path / "report.json").read_text())["summary"]["passed"] == 1


def test_no_form_of_the_report_says_passed_once_another_could_not_be_written(tmp_path):
    page, summary = tmp_path / "page.html", tmp_path / "summary.md"
    step = {**os.environ, "GITHUB_STEP_SUMMARY": str(summary)}
    result = run(*check(PASSING), "--report", "/dev/full", "--html", page, "--github", env=step)
    assert result.returncode == 3
    assert all("/dev/full: cannot be written" in path.read_text() for path in (page, summary))
