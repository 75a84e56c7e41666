"""`python -m rankcheck.torch audit`, on a few operators."""

import itertools
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch.distributed.tensor import DTensor

import rankcheck.torch as rt
from rankcheck import _core
from rankcheck.torch.__main__ import main
from rankcheck.torch.audit import causes, command, tracing
from rankcheck.torch.audit.causes import find_cause
from rankcheck.torch.audit.forking import run_forked
from rankcheck.torch.audit.watchdog import TooSlow, Watchdog
from rankcheck.torch.calls import Call
from rankcheck.torch.meshes import Meshes
from rankcheck.torch.trials import Code, searching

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
define("sinks", lambda x: torch.where(x == 500, 0.0, x))
define("flips", lambda x: torch.where(x < 0, 0.0, torch.where(x < 1, -0.0, x)))
define("dies", lambda x: os.abort())
define("trips", lambda x: os.abort() if x.isnan().any() else x.clone())

@torch.library.custom_op("mine::loops", mutates_args=())
def loops(x: torch.Tensor) -> torch.Tensor:
    return x.clone()

loops.register_fake(torch.empty_like)

@register_sharding(torch.ops.mine.loops.default)
def spin(x):
    turn = 0
    while x.placements[0].is_partial("max"):
        turn = abs(turn - 1)
    return [([Replicate()], [Replicate()])]
"""

FICKLE = """
rank = lambda: torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
define("fickle", lambda x: torch.where(x == 1000, 0.0, x) if {} else x.clone())
"""

KNOWN = "--baseline=known.json"
UPDATE = [KNOWN, "--update-baseline"]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "rules.py").write_text(OWN_RULES)
    names = "nan_to_num,amax,nansum,sin,rand_like,empty_like,mine.rises,mine.dips,mine::dies"
    names += ",mine.trips,amin,fill,histc,t,sgn"
    arguments = ["--import", "rules.py", "--op", names, "--confirm", "--jobs", "2"]
    done = subprocess.run(
        [sys.executable, "-m", "rankcheck.torch", "audit", "--report", "report.json", *arguments],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert (folder / "report.json").exists(), done.stderr
    return folder, done, json.loads((folder / "report.json").read_text())


@pytest.fixture
def audit(tmp_path, monkeypatch):
    """Runs in this process, which spares the seconds that importing OpInfo takes."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("rules.py").write_text(OWN_RULES)

    def run(*arguments):
        status = main(["audit", "--import=rules.py", "--report=report.json", *arguments])
        return status, json.loads(Path("report.json").read_text())

    threads = torch.get_num_threads()
    yield run
    torch.set_num_threads(threads)


def statuses(report):
    return {finding["subject"]: finding["status"] for finding in report["findings"]}


def listed():
    return [entry["id"] for entry in json.loads(Path("known.json").read_text())["entries"]]


def operator(report, name):
    return next(each for each in report["audit"]["operators"] if each["name"] == name)


has_the_faults = pytest.mark.skipif(
    not torch.__version__.startswith("2.14."), reason="these are the faults of torch 2.14"
)


def at_site(report, site):
    [finding] = [f for f in report["findings"] if f["site"] == site]
    return finding


@has_the_faults
def test_known_faults_are_found_ranked_and_confirmed(audited):
    _, done, report = audited
    ranks = {f["id"].removeprefix("torch-check/"): f["priority"] for f in report["findings"]}
    assert done.returncode == 1
    assert ranks["amax/shape/subject/amax:no-dims"] == 1
    assert ranks["amax/crash/subject/amax:uneven"] == 2
    assert ranks["nan_to_num/nonfinite/subject/nan_to_num:partial-max-min"] == 3
    assert ranks["nansum/nonfinite/subject/nansum:partial-sum"] == 3
    assert list(ranks.values()) == sorted(ranks.values())
    verdicts = report["audit"]["confirmation"]
    assert all(verdicts[f["id"]]["confirmed"] for f in report["findings"] if "mine" not in f["id"])


@has_the_faults
def test_one_rule_that_breaks_several_operators_is_one_finding(audited):
    _, _, report = audited
    assert at_site(report, "amax:uneven")["also"] == ["amin"]
    fault = report["audit"]["faults"][at_site(report, "amax:no-dims")["id"]]
    assert {"amax", "amin", "nansum"} <= set(fault["ops"])


@has_the_faults
def test_a_site_says_what_the_fault_needs(audited):
    _, _, report = audited
    sites = {f["site"] for f in report["findings"]}
    assert {"t:replicate", "nansum:partial-sum", "nansum:partial-sum+dtype"} <= sites
    assert "t:shard" not in sites


@has_the_faults
def test_a_cached_plan_misleads_neither_shrinking_nor_a_script(audited):
    _, _, report = audited
    out = at_site(report, "fill:partial-sum")["case"]["inputs"][-1]
    assert out["placements"] == ["Partial(sum)"]
    assert report["audit"]["confirmation"][at_site(report, "histc:cache")["id"]]["confirmed"]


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


def test_a_named_operator_that_only_crashes_does_not_pass_beside_a_known_finding(audit):
    assert audit("--op=mine.dips", *UPDATE)[0] == 0
    status, report = audit("--op=mine.dips,mine.dies", KNOWN)
    assert (status, statuses(report)) == (3, {"mine.dips": "known"})
    assert report["stopped"].startswith("mine.dies: its process died")


def test_a_finding_outlasts_a_crash_while_it_is_traced(audit, monkeypatch):
    monkeypatch.setattr(tracing, "find_cause", lambda *_: os._exit(7))
    status, report = audit("--op=mine.dips")
    assert (status, statuses(report)) == (1, {"mine.dips": "new"})


def test_a_fault_in_the_ops_that_warm_up_does_not_end_the_audit(audit, monkeypatch):
    monkeypatch.setattr(DTensor, "sum", lambda x: torch.sum(x) + 1, raising=False)
    assert audit("--op=mine.rises")[0] == 0


def test_an_operator_that_crashes_on_odd_values_is_run_again_without_them(audited):
    _, _, report = audited
    trips = operator(report, "mine.trips")
    assert "died" in trips["gaps"][0]
    assert "run again" in trips["gaps"][1]
    assert trips["compared"] > 5


def test_a_gradient_that_has_no_memory_is_compared(audited):
    _, _, report = audited
    assert not [gap for gap in operator(report, "sgn")["gaps"] if "died" in gap]


def test_time_goes_to_further_rounds_where_they_can_pay(audit, monkeypatch):
    each_round_takes_1000_seconds = itertools.count(time.monotonic(), 1000).__next__
    monkeypatch.setattr(command, "time", SimpleNamespace(monotonic=each_round_takes_1000_seconds))
    _, report = audit("--op=rand_like,mine.dips", "--time=2500s", "--jobs=1")
    assert [each["rounds"] for each in report["audit"]["operators"]] == [1, 2]
    [finding] = report["findings"]
    assert finding["subject"] == "mine.dips"
    assert finding["count"] >= 2


def test_operators_that_the_time_does_not_reach_are_not_covered(audit, capsys):
    _, report = audit("--op=sin,cos", "--time=0.001", "--jobs=1")
    printed = capsys.readouterr().out
    assert "not covered: sin: the run ended before its turn" in printed
    assert "not covered: cos: cut short" in printed
    assert operator(report, "cos")["compared"] > 0


def test_the_page_of_findings_lists_the_confirmed_ones(audited, tmp_path):
    _, _, report = audited
    (tmp_path / "report.json").write_text(json.dumps(report))
    script = ROOT / "scripts" / "list-findings.py"
    page = subprocess.check_output([sys.executable, script, tmp_path / "report.json"], text=True)
    confirmed = sum(v["confirmed"] for v in report["audit"]["confirmation"].values())
    assert page.count("\n| `") == confirmed > 0


@pytest.mark.parametrize("seed", [0, 7])
def test_an_entry_is_stale_only_if_the_round_that_found_it_does_not_again(audit, seed):
    def with_fault_on(condition, *arguments):
        Path("rules.py").write_text(OWN_RULES + FICKLE.format(condition))
        return audit("--op=mine.fickle", *arguments)

    with_fault_on(f"torch.initial_seed() - rank() == {seed}", f"--seed={seed}", *UPDATE)
    [name] = listed()
    if seed == 0:  # As an entry was before it had a source.
        entries = [{"id": name, "case": {}}]
        Path("known.json").write_text(json.dumps({"format": 1, "entries": entries}))
    status, report = with_fault_on(f"torch.initial_seed() - rank() == {seed}", "--seed=3", *UPDATE)
    assert (status, listed()) == (0, [name])
    assert [(f["status"], f["count"]) for f in report["findings"]] == [("known", 0)]

    status, report = with_fault_on(
        f"torch.initial_seed() - rank() == {seed} and os._exit(1)", "--seed=3", *UPDATE
    )
    assert (status, listed()) == (3, [name])
    assert name in report["stopped"]

    status, report = with_fault_on("False", "--seed=3", KNOWN)
    assert (status, [entry["id"] for entry in report["stale"]]) == (1, [name])


def test_a_fault_keeps_the_id_in_the_baseline_whichever_operators_show_it(audit, monkeypatch):
    monkeypatch.setattr(causes, "_fault", lambda *_: "one rule")
    audit("--op=mine.sinks", *UPDATE)
    for names in ("mine.dips", "mine.dips,mine.sinks"):
        status, report = audit(f"--op={names}", KNOWN)
        assert (status, statuses(report)) == (0, {"mine.sinks": "known"})
        assert report["findings"][0]["also"] == ["mine.dips"]


def test_a_baseline_can_list_a_note_that_fails(audit):
    arguments = ["--op=mine.flips", "--fail-on=signed-zero"]
    assert audit(*arguments, *UPDATE)[0] == 0
    assert ["/signed-zero/" in name for name in listed()] == [True]
    assert audit(*arguments, KNOWN)[0] == 0


def test_a_rule_that_never_ends_is_a_finding(audit):
    _, report = audit("--op=mine.loops")
    [finding] = report["findings"]
    assert finding["id"] == "torch-check/mine.loops/deadlock/subject/spin:partial-max-min"


def test_a_call_that_is_only_slow_is_given_up_and_is_no_finding():
    def counts(_rank, _size):
        turn = 0
        while True:
            turn += 1

    with rt.World(1) as world, pytest.raises(TooSlow):
        world.call(counts, watch=Watchdog(0.6, math.inf).start())


def test_an_infinity_that_follows_from_the_sign_of_a_zero_is_a_note():
    def fn(x, y):
        return 1 / (x.sum(0) * y)

    call = Call(fn, (torch.ones(2, 16), torch.ones(16)), {})
    code, kinds = Code(Meshes(0), call.observer), []
    search = _core.Search("fn", 0, _core.Profile("ideal"), 20)
    with searching(code.meshes):
        for _ in range(12):
            search.explore_layout(code, call.examples, [(2,)], "leading", False)
        search.report("", "", lambda _, *failure: kinds.append(find_cause(code, *failure)) or "")
    assert kinds == ["signed-zero"]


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
