"""`python -m rankcheck.torch audit`, on a few operators."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from rankcheck.torch.__main__ import main
from rankcheck.torch.audit.forking import run_forked

ROOT = Path(__file__).parents[2]

OWN_RULES = """
import os
import torch
from torch.distributed.tensor import Partial, Replicate
from torch.distributed.tensor.experimental import register_sharding

def define(name, kernel):
    schema = "(Tensor x) -> Tensor"
    op = torch.library.custom_op(f"mine::{name}", kernel, mutates_args=(), schema=schema)
    op.register_fake(torch.empty_like)
    register_sharding(getattr(torch.ops.mine, name).default)(
        lambda x: [([Replicate()], [Replicate()]), ([Partial("max")], [Partial("max")])]
    )

define("rises", lambda x: x * 2)
define("dips", lambda x: torch.where(x == 1000, 0.0, x))
define("dies", lambda x: os.abort())
"""


def audit(folder, *arguments):
    command = [sys.executable, "-m", "rankcheck.torch", "audit", "--report", "report.json"]
    (folder / "report.json").unlink(missing_ok=True)
    done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True, text=True)
    assert (folder / "report.json").exists(), done.stderr
    return done, json.loads((folder / "report.json").read_text())


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "rules.py").write_text(OWN_RULES)
    names = "nan_to_num,amax,nansum,sin,rand_like,empty_like,mine.rises,mine.dips,mine::dies"
    return folder, *audit(folder, "--import", "rules.py", "--op", names, "--confirm", "--jobs", "2")


def operator(report, name):
    return next(each for each in report["audit"]["operators"] if each["name"] == name)


@pytest.mark.skipif(not torch.__version__.startswith("2.14."), reason="faults of torch 2.14")
def test_known_faults_are_found_ranked_and_confirmed(audited):
    _, done, report = audited
    ranks = {f["id"].removeprefix("torch-check/"): f["priority"] for f in report["findings"]}
    assert done.returncode == 1
    assert ranks["amax/shape/subject/amax:shard"] == 1
    assert ranks["amax/crash/subject/amax:shard"] == 2
    assert ranks["nan_to_num/nonfinite/subject/nan_to_num:partial-max-min"] == 3
    assert ranks["nansum/nonfinite/subject/nansum:partial-sum"] == 3
    assert list(ranks.values()) == sorted(ranks.values())
    verdicts = report["audit"]["confirmation"]
    assert all(verdicts[f["id"]]["confirmed"] for f in report["findings"] if "mine" not in f["id"])


def test_right_random_and_unspecified_operators_give_no_finding(audited):
    _, _, report = audited
    blamed = {name for f in report["findings"] for name in (f["subject"], *f.get("also", []))}
    assert not blamed & {"sin", "rand_like", "empty_like", "mine.rises"}
    assert operator(report, "sin")["compared"] > 20
    assert "random numbers" in operator(report, "rand_like")["gaps"][0]
    assert "nothing wrote" in operator(report, "empty_like")["gaps"][0]


def test_a_rule_is_proved_or_refuted_on_every_value(audited):
    _, _, report = audited
    rules = {(r["op"], r["dtype"]): r["counterexamples"] for r in report["audit"]["rules"]}
    assert rules["mine.rises", "bfloat16"] == rules["mine.rises", "float16"] == []
    assert rules["mine.dips", "float16"] == [[999.5, 1000]]
    [finding] = [f for f in report["findings"] if f["subject"] == "mine.dips"]
    assert (finding["kind"], finding["expected"]["value"]) == ("wrong-value", 0)
    assert report["audit"]["confirmation"][finding["id"]]["confirmed"]


def test_a_native_crash_costs_one_operator(audited):
    _, done, _ = audited
    assert "not covered: mine.dies: its process died: Aborted" in done.stdout


def test_the_page_of_findings_lists_the_confirmed_ones(audited):
    folder, _, report = audited
    script = ROOT / "scripts" / "list-findings.py"
    page = subprocess.check_output([sys.executable, script, folder / "report.json"], text=True)
    confirmed = sum(v["confirmed"] for v in report["audit"]["confirmation"].values())
    assert page.count("\n| `") == confirmed > 0


def test_a_baseline_passes_what_it_lists(audited):
    folder, _, report = audited
    entries = [
        {"id": f["id"], "case": f["case"]}
        for f in report["findings"]
        if f["subject"].startswith("mine.")
    ]
    (folder / "known.json").write_text(json.dumps({"format": 1, "entries": entries}))
    done, again = audit(folder, "--import=rules.py", "--op=mine.dips", "--baseline=known.json")
    assert (done.returncode, [f["status"] for f in again["findings"]]) == (0, ["known"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--jobs", "0"], "--jobs"),
        (["--time", "soon"], "--time"),
        (["--import", "absent.py"], "--import: absent.py"),
        (["--op", "nan_to_nun"], "did you mean nan_to_num"),
    ],
)
def test_bad_options_are_named(arguments, message, capsys):
    assert main(["audit", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_a_task_that_hangs_or_exits_keeps_what_it_sent():
    def hangs(send):
        send("so far")
        time.sleep(60)

    tasks = [hangs, lambda send: os._exit(7), lambda send: send("done")]
    ends = sorted(run_forked(tasks, jobs=3, seconds=3), key=lambda ended: ended.index)
    assert [(ended.message, ended.trouble) for ended in ends] == [
        ("so far", "it did not end within 3 s"),
        (None, "its process exited with status 7"),
        ("done", ""),
    ]
