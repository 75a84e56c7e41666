import json

import pytest
from support import PASSING, UNEVEN, run, run_reporting, with_input

MOVE = {**PASSING, "property": "redistribute", "args": {"to": ["Replicate"]}}
OP = {**PASSING, "property": "op-order"}
CALL = with_input({**PASSING, "property": "collective"}, placements=None, shape=[4])


def valued(dtype, *values):
    return with_input(MOVE, dtype=dtype, shape=[len(values)], seed=None, values=values)


BAD_CASES = [
    (" \n", "is empty"),
    ('{"mesh": [2,\n]}', "remove the comma before it"),
    ("// a case\n{}", "JSON has no comments"),
    ("```json\n{}\n```", "Markdown fence"),
    ('{\n<<<<<<< HEAD\n"format": 1}', "merge conflict"),
    (str(PASSING), "write it with json.dump"),
    ('{"mesh": [1, -inf]}', "go in quotes"),
    ('{"mesh": [nan]}', "go in quotes"),
    (f"{json.dumps(PASSING)}\n" * 2, "a .json file holds one case, and a .jsonl file one on each"),
    (json.dumps(PASSING).encode("utf-16-le").decode(), "save it as UTF-8"),
    ('{"format": 1,\n "mesh": [2],}', "broken JSON: parse error at line 2"),
    ('{"format": 1, "format": 1}', 'key "format" is given twice'),
    (json.dumps(PASSING) + "\0{", "NUL byte"),
    (json.dumps(valued("float32", float("nan"))), "go in quotes"),
    ([PASSING], "put several in a .jsonl file"),
    ({**PASSING, "format": 2, "novelty": 1}, "format: 2 is newer"),
    ({**PASSING, "format": None}, 'key "format" is missing'),
    ({**PASSING, "expects": "crash"}, 'unknown key "expects"; did you mean "expect"?'),
    ({**PASSING, "property": "float-gather"}, 'property: unknown property "float-gather"; did you'),
    ({**PASSING, "subject": "rows"}, 'subject: unknown subject "rows"'),
    ({**PASSING, "profile": "mpi"}, 'profile: unknown profile "mpi"'),
    ({**PASSING, "expect": ["crash", "hang"]}, 'expect[1]: unknown kind "hang"'),
    ({**PASSING, "mesh": [0]}, "mesh: mesh [0] has a size below 1"),
    ({**PASSING, "mesh": [2.5]}, "mesh[0]: expected a whole number, not 2.5"),
    ({**PASSING, "mesh": [2, 2]}, "inputs[0].placements: mesh [2, 2] needs one placement per dim"),
    ({**PASSING, "inputs": []}, "inputs: needs at least one"),
    ({**PASSING, "outputs": [[]]}, "outputs: needs one list per rank"),
    ({**PASSING, "args": {"dtyp": "x"}}, 'args: unknown key "dtyp"; did you mean "dtype"?'),
    ({**PASSING, "args": {"dtype": "float16"}}, "args.dtype: float16 is not a float8 type"),
    ({**PASSING, "args": {"block": 32}}, "args.block: only blockwise and mx"),
    ({**PASSING, "args": {"scaling": "mx", "block": 0}}, "args.block: must be at least 1"),
    (with_input(PASSING, placement=[]), 'inputs[0]: unknown key "placement"'),
    (with_input(PASSING, placements=["Shard(2)"]), "placements: Shard(2) names dim 2"),
    (with_input(PASSING, placements=["Shard"]), 'placements[0]: "Shard" is not a placement'),
    (with_input(PASSING, placements=["P(sum)"]), "placements: float8-gather takes no Partial"),
    (with_input(PASSING, dtype="int8"), "inputs[0].dtype: only floats"),
    (with_input(PASSING, shape=[-1]), "inputs[0].shape: shape [-1] has a negative size"),
    (with_input(PASSING, shape=[2**40, 2**40]), "overflows 64 bits"),
    (with_input(PASSING, seed=-1), "inputs[0].seed: expected a whole number that is not negative"),
    (with_input(PASSING, values=[1]), "exactly one of the keys"),
    (with_input(PASSING, seed=None, values=[1]), "values: shape [16, 48] needs 768 values"),
    (with_input(MOVE, shape=[2, 1], seed=None, values=[[1], [2]]), "values are flat"),
    (with_input(MOVE, shape=[2], seed=None, ranks=[[1], [2], [3]]), "ranks[2]: shape [0] needs 0"),
    (
        with_input(MOVE, shape=[1], placements=["R"], seed=None, ranks=[[1], [1], [2]]),
        "ranks[2]: differs from ranks[0]",
    ),
    (with_input(valued("float32", 1), placements=["P(sum)"]), 'takes "ranks" or "seed"'),
    (with_input(MOVE, dtype="bool", placements=["P(avg)"]), "bool cannot be averaged"),
    (valued("int8", 0, 128), "values[1]: 128 is outside int8, which holds -128 to 127"),
    (valued("int32", "nan"), '"nan" is outside int32'),
    (valued("float16", 70000), "70000 is outside float16"),
    (valued("float8_e4m3fn", "inf"), '"inf" is outside float8_e4m3fn'),
    (valued("bfloat16", "0x7fc00000"), "is not the bits of a bfloat16"),
    ({**MOVE, "args": None}, "args.to: is missing"),
    ({**MOVE, "args": {"to": ["S(5)"]}}, "args.to: Shard(5) names dim 5"),
    ({**MOVE, "inputs": MOVE["inputs"] * 2}, "inputs: redistribute takes one, not 2"),
    ({**OP, "args": {"op": "add"}}, "args.other: is missing"),
    ({**OP, "args": {"op": "relu", "min": 0}}, "args.min: relu has no such argument"),
    ({**CALL, "args": {"collective": "reduce_scatter"}}, "cannot divide 4 elements among 3"),
    ({**CALL, "args": {"collective": "gather", "root": 3}}, "args.root: 3 is outside"),
    ({**CALL, "args": {"collective": "gather", "op": "max"}}, "args.op: applies only to"),
    ({**CALL, "args": {"collective": "barrier", "mesh_dim": 1}}, "args.mesh_dim: mesh [3] has no"),
    ({**CALL, "args": {"collective": "all_to_all", "splits": [1, 1, 1]}}, "add up to 3"),
    (
        with_input({**CALL, "mesh": [16384], "args": {"collective": "all_reduce"}}, shape=[2**30]),
        "inputs: the case is too large",
    ),
]


@pytest.mark.parametrize(("case", "cause"), BAD_CASES, ids=[cause for _, cause in BAD_CASES])
def test_a_bad_case_stops_the_run_before_it_starts_and_names_file_key_and_cause(
    tmp_path, case, cause
):
    (tmp_path / "a.json").write_text(json.dumps(UNEVEN))
    (tmp_path / "b.json").write_text(case if isinstance(case, str) else json.dumps(case))
    result = run("check", tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"error: {tmp_path / 'b.json'}: ")
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("frobnicate", "frobnicate"),
        ("check missing.json", "missing.json: cannot be read: No such file"),
        ("check .", ".: has no cases"),
        ("check --jobs 0", "--jobs"),
        ("check --report .", "it is a folder"),
        ("check --fail-on round", "--fail-on: unknown kind"),
        ("fuzz redistribut", 'did you mean "redistribute"?'),
        ("fuzz op-order --subject unpadded", 'unknown subject "unpadded"'),
        ("fuzz op-order collective --subject keep-partial", "collective has none of the subjects"),
        ("fuzz --world 8..2", "--world"),
        ("fuzz --world 2,4", "neither one number nor a range"),
        ("fuzz --runs -5", "--runs"),
        ("fuzz --runs 0", "no case was run"),
        ("fuzz --runs 5", "cannot try each of the 6 subjects"),
        ("fuzz --time soon", "--time"),
        ("layout --shape 5 --mesh 2", "--placements"),
        ("layout --shape 5 --mesh 2 --placements Shard(1)", "--placements: Shard(1) names dim 1"),
        ("layout --shape 4294967296,4294967296 --mesh 1 --placements R", "overflows 64 bits"),
    ],
)
def test_bad_usage_names_the_cause(tmp_path, arguments, cause):
    result = run(*arguments.split(), cwd=tmp_path)
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize(
    "arguments", ["sweep redistribute --subject", "fuzz --corpus", "check --baseline", "check"]
)
def test_an_unset_shell_variable_is_not_taken_for_an_absent_option(arguments):
    result = run(*arguments.split(), "")
    assert (result.returncode, "is empty" in result.stderr) == (2, True)


CLEAN = with_input({**UNEVEN, "args": {"dtype": "float8_e5m2"}}, shape=[2, 1], seed=None)
CLEAN["inputs"][0]["values"] = ["-0", "-inf"]
TYPED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF and blank lines": lambda text: "\r\n" + text + "\r\n \r\n",
    "2.0 for 2": lambda text: text.replace("[2, 1]", "[2.0, 1e0]").replace(": 1,", ": 1.0,"),
    "bare -0": lambda text: text.replace('"-0"', "-0"),
    "-Infinity": lambda text: text.replace("-inf", "-Infinity"),
    "torch dtype": lambda text: text.replace("float8_e5m2", "torch.float8_e5m2"),
    "short dtype": lambda text: text.replace("bfloat16", "BF16"),
    "underscores": lambda text: text.replace("float8-gather", "Float8_Gather"),
    "printed placement": lambda text: text.replace("Shard(0)", " shard( dim = -2 )"),
    "printed tuple": lambda text: text.replace('["Shard(0)"]', '"(Shard(dim=0),)"'),
    "key order": lambda text: json.dumps(json.loads(text), sort_keys=True),
}


@pytest.mark.parametrize("suffix", ["json", "jsonl"])
@pytest.mark.parametrize("retype", TYPED.values(), ids=TYPED)
def test_a_case_as_people_type_it_reads_as_the_clean_one(tmp_path, retype, suffix):
    def finding(text):
        # A recording that cannot match comes back whole, which shows how every key was read.
        path = tmp_path / f"case.{suffix}"
        path.write_bytes(text.encode())
        return run_reporting(tmp_path, "check", path)[1]["findings"][0]["case"]

    recording = {**CLEAN, "subject": "reference", "outputs": [[], [], []]}
    assert retype(json.dumps(recording)) != json.dumps(recording)
    assert finding(retype(json.dumps(recording))) == recording
