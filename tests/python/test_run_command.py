"""`python -m rankcheck.torch run`. Importing PyTorch is slow, so most tests call its `main`."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from rankcheck.torch.__main__ import main

TRAINING = """
import argparse, atexit, os, signal, sys
import torch, torch.distributed as dist
from helpers import RANK

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--backend")
    parser.add_argument("--world", type=int)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(options.backend, device_id=torch.device("cuda", RANK))
    atexit.register(dist.destroy_process_group)
    dist.all_reduce(total := torch.tensor([RANK + options.world]))
    import __main__
    atexit.register(lambda: print(f"{__main__.RANK}/{dist.get_world_size()}={total.item()}"))
    sys.exit(0)
"""

JOIN = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
"""

UNEVEN = f"""{JOIN}\
shard = torch.arange(8.0).tensor_split(dist.get_world_size())[dist.get_rank()]
dist.all_gather_into_tensor(torch.empty(len(shard) * dist.get_world_size()), shard)
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])

    def run(source, options, arguments=""):
        (tmp_path / "train.py").write_text(source)
        status = main(["run", *shlex.split(options), "train.py", *arguments.split()])
        return status, *capfd.readouterr()

    return run


@pytest.mark.parametrize("backend", ["nccl", "gloo", "cpu:gloo,cuda:nccl"])
def test_a_torchrun_script_runs_at_each_world_size(command, tmp_path, backend):
    (tmp_path / "helpers.py").write_text("import os\nRANK = int(os.environ['RANK'])\n")
    status, out, _ = command(TRAINING, "--world 1..3", f"--backend {backend} --world 10")
    assert status == 0
    assert sorted(out.splitlines()[:6]) == [
        "0/1=10",
        "0/2=21",
        "0/3=33",
        "1/2=21",
        "1/3=33",
        "2/3=33",
    ]
    assert out.endswith("3 passed, 0 failed, 0 skipped\n")


def test_one_finding_names_the_world_sizes_that_fail_and_its_script_repeats_it(command, tmp_path):
    status, out, _ = command(UNEVEN, "--world 1..8 --profile gloo --report out/report.json")
    report = json.loads((tmp_path / "out/report.json").read_text())
    (finding,) = report["findings"]
    assert status == 1
    assert report["summary"] == {"cases": 8, "passed": 4, "failed": 4, "skipped": 0}
    assert finding["id"] == "torch-run/train.py/collective-mismatch/subject/all_gather"
    assert [at["name"] for at in finding["found_in"]] == [f"world size {n}" for n in (3, 5, 6, 7)]
    assert f"{tmp_path}/train.py:5" in out
    assert finding["reproduce"].endswith("run --world 3 --profile gloo train.py")

    again = subprocess.run(
        [sys.executable, "-c", finding["script"]], cwd="/", capture_output=True, text=True
    )
    assert again.returncode == 1
    assert finding["message"] in again.stdout


def test_a_baseline_passes_a_known_finding_until_it_is_gone(command, tmp_path):
    command(UNEVEN, "--world 3 --baseline known.json --update-baseline")
    assert command(UNEVEN, "--world 3 --baseline known.json --junit junit.xml")[0] == 0
    assert "collective-mismatch" in (tmp_path / "junit.xml").read_text()
    assert command(JOIN, "--world 3 --baseline known.json")[0] == 1


def test_a_known_finding_is_looked_for_at_its_own_world_size(command, tmp_path):
    command(UNEVEN, "--world 3 --baseline known.json --update-baseline")
    assert command(UNEVEN, "--world 2 --baseline known.json --update-baseline")[0] == 0
    known = (tmp_path / "known.json").read_text()
    assert "collective-mismatch" in known
    status, out, _ = command(JOIN, "--world 2 --baseline known.json")
    assert status == 1
    assert "error[stale]" in out
    (tmp_path / "known.json").write_text(known.replace('"mesh"', '"ranks"'))
    status, _, err = command(JOIN, "--world 2 --baseline known.json")
    assert status == 2
    assert "needs a mesh" in err


def test_known_findings_that_share_a_case_are_looked_for_in_one_run(command, tmp_path):
    command(UNEVEN, "--world 3 --profile gloo --seed 7 --baseline known.json --update-baseline")
    known = json.loads((tmp_path / "known.json").read_text())
    (entry,) = known["entries"]
    known["entries"].append(entry | {"id": entry["id"].replace("all_gather", "barrier")})
    (tmp_path / "known.json").write_text(json.dumps(known))
    status, out, err = command(UNEVEN, "--world 2 --baseline known.json --report out.json")
    assert (status, out.count("error[stale]"), err.count("world size 3")) == (1, 1, 1)
    (finding,) = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert finding["reproduce"].endswith("run --world 3 --profile gloo --seed 7 train.py")


def test_a_script_that_never_makes_a_group_is_no_pass(command):
    source = UNEVEN.replace(
        "\ndist.init", "\nif not torch.cuda.is_available(): raise SystemExit\ndist.init"
    )
    status, _, err = command(source, "--world 3")
    assert status == 3
    assert "none of 3 ranks called init_process_group" in err


@pytest.mark.parametrize("profile", ["gloo.json", """'{"base": "gloo"}'"""])
def test_a_profile_is_a_file_or_json(command, tmp_path, profile):
    (tmp_path / "gloo.json").write_text('{"base": "gloo"}')
    source = UNEVEN + "dist.all_reduce(torch.ones(1).int(), dist.ReduceOp.AVG)"
    assert "Gloo does not average" in command(source, f"--world 2 --profile {profile}")[1]


def test_a_crash_shows_its_traceback(command):
    status, out, err = command("import os\nassert os.environ['RANK'] != '1', 'no'", "--world 2")
    assert status == 1
    assert "rank 1 throws: AssertionError: no" in out
    assert 'train.py", line 2, in <module>' in err


def test_a_failing_exit_status_is_a_crash(command):
    status, out, _ = command("raise SystemExit(4)", "--world 2")
    assert status == 1
    assert "SystemExit: 4" in out


def test_a_hard_exit_ends_only_its_rank(command):
    source = UNEVEN + "import atexit, os\natexit.register(print, 'handler')\nos._exit(0)"
    status, out, _ = command(source, "--world 1..3")
    assert status == 1
    assert out.endswith("2 passed, 1 failed, 0 skipped\n")
    assert "handler" not in out
    assert "SystemExit: 4" in command("import os\nos._exit(4)", "--world 2")[1]


@pytest.mark.parametrize(
    ("ending", "kind"),
    [
        ("os._exit(1)\nexcept SystemExit: pass", "crash"),
        ("os._exit(0)\nfinally: dist.barrier()", "deadlock"),
    ],
)
def test_a_hard_exit_cannot_be_caught(command, ending, kind):
    source = f"{UNEVEN}import os\ntry: dist.get_rank() == 1 and {ending}"
    status, out, _ = command(source, "--world 2")
    assert status == 1
    assert f"error[{kind}]" in out


def test_a_script_cannot_replace_the_process(command):
    status, _, err = command("import os\nos.execvp('false', ['false'])", "--world 2")
    assert status == 3
    assert "train.py:2: exec would replace" in err


def test_a_script_that_insists_on_cuda_is_told_what_to_change(command):
    status, _, err = command("import torch\ntorch.nn.Linear(1, 1).cuda()", "")
    assert status == 3
    assert "train.py:2: the code asks for a GPU" in err
    assert "`.to(device)` for `.cuda()`" in err


def test_a_script_that_is_refused_everywhere_could_not_run(command):
    source = UNEVEN + "dist.all_reduce(torch.ones(1).int(), dist.ReduceOp.AVG)"
    status, out, err = command(source, "--world 2 --profile gloo")
    assert status == 3
    assert "note[refused]: all_reduce: Gloo does not average integers" in out
    assert "every case was skipped" in err
    assert command(source, "--world 2 --profile gloo --fail-on refused")[0] == 1


def test_shapes_that_gloo_rejects_at_one_world_size_fail_the_run(command):
    source = UNEVEN.replace("dist.all_gather_into_tensor", "# ") + (
        "dist.all_gather(list(torch.zeros(8).tensor_split(dist.get_world_size())), shard)"
    )
    assert command(source, "--world 2..3")[0] == 0
    status, out, _ = command(source, "--world 2..3 --profile gloo")
    assert status == 1
    assert out.endswith("1 passed, 1 failed, 0 skipped\n")
    assert "torch-run/train.py/crash/backend/all_gather" in out


def test_a_shared_module_is_imported_once(command, tmp_path, monkeypatch):
    (tmp_path / "once.py").write_text("print('imported')")
    assert command(JOIN + "import once", "--world 3")[1].count("imported") == 3
    assert command(JOIN + "import once", "--world 3 --share once")[1].count("imported") == 1
    del sys.modules["once"]


def test_a_script_saved_on_windows_runs(command):
    assert command("\ufeffprint('\u00e9')\r\n", "--world 1")[1].startswith("\u00e9\n")


@pytest.mark.parametrize(
    ("source", "options", "complaint"),
    [
        ("", "--world 0..2", '"0" is not a whole number from 1 to 1024'),
        ("", "--world 4..2", '"2" is not a whole number from 4 to 1024'),
        ("", "--world many", '"many" is not a whole number'),
        ("", "--profile nccll", "nccll"),
        ("", "--profile {", "--profile"),
        ("", "--seed -1", "seed: -1"),
        ("", "--fail-on everything", "everything"),
        ("", "--share absent_module", "absent_module"),
        ("", "--report train.py", "is an input"),
        ("", "--html ./train.py", "is an input"),
        ("", "--report t.jsonl --trace t.jsonl", "two purposes"),
        ("", "absent.py", "absent.py: No such file"),
        ("def (", "", "train.py: invalid syntax"),
    ],
)
def test_bad_input_is_named_and_nothing_runs(command, source, options, complaint):
    status, out, err = command(source + "\nprint('ran')", options)
    assert (status, out) == (2, "")
    assert complaint in err


def test_ctrl_c_keeps_the_findings_so_far(tmp_path):
    (tmp_path / "train.py").write_text(
        UNEVEN + "print('started', flush=True)\nwhile True: dist.barrier()"
    )
    arguments = ["run", "--world", "3,4", "--report", "report.json", "train.py"]
    with subprocess.Popen(
        [sys.executable, "-m", "rankcheck.torch", *arguments],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"started\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["stopped"], len(report["findings"])) == ("interrupted", 1)
