import json

import pytest
from support import SANITIZED, run, run_reporting

WORLDS, SIZES = (6, 14) if SANITIZED else (16, 40)
GRID = ["--world", f"1..{WORLDS}", "--size", f"1..{SIZES}"]


@pytest.mark.parametrize(
    ("arguments", "condition"),
    [
        ("float8-gather --subject unpadded --shape N,12", "rows % world != 0"),
        ("float8-gather --subject unpadded --shape 6,N --placements S(1)", "cols % world != 0"),
        ("float8-gather --subject unguarded-amax", "empty_shard"),
        ("float8-gather --subject skip-empty-ranks --mesh 2,W", "empty_shard"),
        ("float8-gather --subject local-amax", "world > 1"),
        ("float8-gather", "0"),
        ("equal-shards --subject rows", "rows % world != 0"),
        (
            "equal-shards --subject single-row-by-columns",
            "rows % world != 0 && (cols % world != 0 || rows > 1)",
        ),
        ("transfer-plan --subject dim0-offsets --placements S(1)", "world > 1"),
        ("redistribute --subject keeps-padding", "rows % world != 0"),
        (
            "redistribute --subject balanced-split --placements R --arg to=Shard(0)",
            "rows % world != 0 && rows > world && (rows + 1) % world != 0",
        ),
        ("op-order --subject keep-partial --arg op=add --arg other=1", "world > 1"),
    ],
)
def test_the_failing_region_is_stated_as_a_condition(tmp_path, arguments, condition):
    result, report = run_reporting(tmp_path, "sweep", *arguments.split(), *GRID)
    assert report["condition"] == condition
    assert report["summary"]["cases"] == WORLDS * SIZES
    assert result.returncode == (condition != "0")
    assert condition == "0" or f"fails exactly where {condition}\n" in result.stdout


def test_the_grid_holds_each_combination_and_the_finding_has_the_condition_too(tmp_path):
    _, report = run_reporting(tmp_path, "sweep", "float8-gather", "--subject", "unpadded", *GRID)
    cells = {(world, size): failed for world, size, _, failed, *_ in report["grid"]["cells"]}
    assert cells == {
        (world, size): size % world != 0
        for world in range(1, WORLDS + 1)
        for size in range(1, SIZES + 1)
    }
    assert report["findings"][0]["condition"] == "rows % world != 0"


AVERAGE = (
    "sweep collective --arg op=avg --dtype float16 --seed 2 --world 2..3 --size 1..4 --shape N"
)


def test_a_findings_condition_does_not_depend_on_the_others_in_its_cells(tmp_path):
    def conditions(kinds):
        notes = run_reporting(tmp_path, *AVERAGE.split(), "--fail-on", kinds)[1]["notes"]
        return {note["kind"]: note.get("condition") for note in notes}

    both = conditions("order-dependent,backend-dependent")
    assert both == {kind: conditions(kind)[kind] for kind in both}
    assert all(both.values())
    assert "cols" not in "".join(both.values())


def test_a_grid_that_no_longer_tells_what_fails_is_left_out(tmp_path):
    passed, other = tmp_path / "sweep.json", tmp_path / "fuzz.json"
    assert "no combination fails" in run(*AVERAGE.split(), "--report", passed).stdout
    run("fuzz", "--runs", 6, "--report", other)
    for arguments in (["--fail-on", "order-dependent"], [other]):
        _, report = run_reporting(tmp_path, "report", passed, *arguments)
        assert ("condition" in report, report["grid"]["cells"]) == (False, [])


def refit(tmp_path, fails):
    """The condition for a made-up region, which `report` fits as it does for merged parts."""
    path = tmp_path / "sweep.json"
    run(
        "sweep", "float8-gather", "--arg", "scaling=mx", "--arg", "block=4", *GRID, "--report", path
    )
    report = json.loads(path.read_text())
    for cell in report["grid"]["cells"]:
        cell[3] = int(fails(world=cell[0], rows=cell[1]))
    path.write_text(json.dumps(report))
    return run_reporting(tmp_path, "report", path)


@pytest.mark.parametrize(
    "condition",
    [
        "rows % block != 0",
        "numel % world != 0",
        "(rows + world - 1) / world % block != 0",
        "rows % (world * block) == 0",
        "rows < world || rows % block == 0",
        "world >= 3 && world <= 5",
    ],
)
def test_the_vocabulary_has_blocks_counts_and_comparisons(tmp_path, condition):
    def holds(text, world, rows):
        python = text.replace("&&", "and").replace("||", "or").replace("/", "//")
        return eval(python, {"world": world, "rows": rows, "numel": 12 * rows, "block": 4})

    _, report = refit(tmp_path, lambda **at: holds(condition, **at))
    assert report["condition"] == condition


def test_a_region_that_follows_no_rule_gets_no_condition(tmp_path):
    result, report = refit(tmp_path, lambda world, rows: (7 * world + 3 * rows) % 5 == 0)
    assert report["condition"] is None
    assert "no short condition fits" in result.stdout


def test_combinations_that_the_property_does_not_take_are_counted(tmp_path):
    arguments = ["--arg", "collective=reduce_scatter", "--shape", "N"]
    result, report = run_reporting(
        tmp_path, "sweep", "collective", *arguments, "--world", "2", "--size", "1..6"
    )
    assert report["summary"]["cases"] == report["grid"]["sweep"]["left_out"] == 3
    assert "3 combinations left out" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--shape 4,4", "has no N to vary"),
        ("--mesh W,W", "needs one W"),
        ("--subject all", "a sweep is of one subject"),
        ("--placements Shard(2)", "no combination is a valid case: inputs[0].placements"),
        ("--arg too=R", 'did you mean "to"?'),
        ("--world 1..16384 --size 1..100000", "exceed the limit"),
        ("--world 1..16384 --mesh 2,W --size 1", "limit of 16384 ranks"),
        ("--shape N,N --size 1..70000 --world 2", "limit of 4294967296 elements"),
    ],
)
def test_a_bad_sweep_names_the_cause(arguments, cause):
    small = [] if "--world" in arguments else ["--world", "1..2", "--size", "1..2"]
    result = run("sweep", "redistribute", *arguments.split(), *small)
    assert result.returncode == 2
    assert cause in result.stderr
