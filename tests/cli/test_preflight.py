import json
import random
import shlex
import struct
from xml.etree import ElementTree

import pytest
from support import CASE_SCHEMA, SANITIZED, check, run, run_reporting

LAYER = {
    "self_attn.q_proj.weight": [4096, 4096],
    "self_attn.k_proj.weight": [1024, 4096],
    "self_attn.o_proj.weight": [4096, 4096],
    "mlp.up_proj.weight": [14336, 4096],
    "mlp.down_proj.weight": [4096, 14336],
    "input_layernorm.weight": [4096],
}
DECODER = {
    "model.embed_tokens.weight": [128256, 4096],
    "lm_head.weight": [128256, 4096],
    **{f"model.layers.{i}.{name}": shape for i in range(12) for name, shape in LAYER.items()},
}


def safetensors(header, data=b""):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text + data


def header_of(shapes, dtype="BF16"):
    entries = {n: {"dtype": dtype, "shape": s, "data_offsets": [0, 0]} for n, s in shapes.items()}
    return {"__metadata__": {"format": "pt"}, **entries}


def write_shapes(folder, shapes):
    path = folder / "shapes.json"
    path.write_text(json.dumps(shapes))
    return path


def preflight(folder, model, *options):
    path = write_shapes(folder, model) if isinstance(model, dict) else model
    result, report = run_reporting(folder, "preflight", path, *options)
    return result, report["preflight"]


def hazards_by_world(answer):
    return {world["size"]: set(world.get("hazards", ())) for world in answer["worlds"]}


def test_it_names_the_safe_sizes_and_folds_the_layers(tmp_path):
    result, answer = preflight(tmp_path, DECODER, "--world", "2..512", "--float8", "tensorwise")
    assert result.returncode == 1
    assert answer["safe_world_sizes"] == [2, 4, 8, 16, 32, 64, 128, 256]
    assert "2, 4, 8, 16, 32, 64, 128, 256 (8 of 511 world sizes)" in result.stdout
    assert "8 passed, 503 failed" in result.stdout
    assert "model.layers.{0..11}.mlp.up_proj.weight" in result.stdout
    assert "layers.3." not in result.stdout
    assert answer["model"]["float8"] == 5 * 12 + 1


def test_one_size_is_answered_with_its_cause_padding_and_neighbours(tmp_path):
    model = {"w": [4096, 1024]}
    result, answer = preflight(tmp_path, model, "--world", 3, "--float8", "tensorwise")
    assert result.returncode == 1
    assert answer["worlds"] == [
        {
            "size": 3,
            "safe": False,
            "padding_elements": 2 * 1024,
            "broken_parameters": 1,
            "hazards": {"uneven-float8": 1},
            "nearest_safe": [2, 4],
            "repairable": False,
        }
    ]
    assert "dim 0: 4096 = 2 x 1366 + 1364" in result.stdout
    result, _ = preflight(tmp_path, model, "--world", 4, "--float8", "tensorwise")
    assert result.returncode == 0
    assert "world size 4 is safe" in result.stdout


def test_uneven_shards_alone_cost_only_padding(tmp_path):
    result, answer = preflight(tmp_path, DECODER, "--world", 24)
    assert result.returncode == 0
    padding = sum(-s[0] % 24 * (s[1] if len(s) > 1 else 1) for s in DECODER.values())
    assert answer["worlds"][0]["padding_elements"] == padding


def test_the_printed_repair_makes_the_size_safe(tmp_path):
    model = {f"layers.{i}.gate.weight": [1, 128] for i in (0, 1, 2, 5)}
    model |= {"layers.3.gate.weight": [4, 129], "odd {*?\\'name": [1, 6], "scale": [1]}
    options = ["--world", 2, "--muon"]
    result, answer = preflight(tmp_path, model, *options)
    assert answer["repairs"][0] == "layers.{0..2,5}.gate.weight=Shard(1)"
    assert "scale=Replicate" in answer["repairs"]
    lines = [line for line in result.stdout.splitlines() if line.lstrip().startswith("--placement")]
    assert len(lines) == 3
    assert preflight(tmp_path, model, *options, *shlex.split(" ".join(lines)))[0].returncode == 0


def test_folded_names_match_exactly_their_own_tensors(tmp_path):
    draw = random.Random(1)
    model = {
        f"l{layer}.e.{expert}.w_007": [draw.choice([3, 5]), 2]
        for layer in range(12)
        for expert in range(3)
    }
    problems = preflight(tmp_path, model, "--world", 2, "--muon")[1]["problems"]
    assert sum(problem["count"] for problem in problems) == len(model) > 2 * len(problems)
    for problem in problems:
        _, alone = preflight(
            tmp_path, model, "--world", 2, "--muon", "--only", problem["parameters"]
        )
        assert alone["problems"] == [problem]


def test_every_problem_and_finding_has_a_case_that_check_confirms(tmp_path):
    model = DECODER | {"flat": [1, 2**33 + 1], "x.q_proj.weight": [7, 3], "huge": [2**40 + 1, 2]}
    options = ["--float8", "blockwise", "--muon", "--tp", 2, "--placement", "flat=Shard(dim=-1)"]
    _, report = run_reporting(tmp_path, "preflight", write_shapes(tmp_path, model), *options)
    problems = report["preflight"]["problems"]
    assert len({problem["hazard"] for problem in problems}) == 6
    assert {problem["id"] for problem in problems} == {entry["id"] for entry in report["findings"]}
    for id_ in {problem["id"] for problem in problems}:
        cases = [each["case"] for each in problems + report["findings"] if each["id"] == id_]
        for case in cases:
            CASE_SCHEMA.validate(case)
        (finding,) = run_reporting(tmp_path, *check(*cases))[1]["findings"]
        assert (finding["id"], finding["count"]) == (id_, len(cases))


def test_tensor_parallel_cuts_first_and_replicas_do_not_shard(tmp_path):
    model = {"q_proj.weight": [12, 10], "o_proj.weight": [12, 10], "norm.weight": [12]}
    options = ["--tp", 2, "--replicate", 3, "--muon", "--world", "1..40"]
    _, answer = preflight(tmp_path, model, *options)
    assert [world["size"] for world in answer["worlds"]] == [6, 12, 18, 24, 30, 36]
    assert answer["safe_world_sizes"] == [6, 12, 18, 36]
    # 4 ranks hold 2, 2, 2 and 0 rows of each half of q_proj.
    assert answer["worlds"][3]["padding_elements"] == 2 * 2 * 10
    result, answer = preflight(tmp_path, model, "--tp", 4, "--world", 8)
    assert answer["worlds"][0]["hazards"] == {"uneven-tp": 1}
    assert answer["safe_tp_degrees"] == [1, 2]
    assert "4 breaks at any world size" in result.stdout


def test_buffers_and_embeddings_are_told_by_name_and_options_overrule_that(tmp_path):
    path = tmp_path / "model.safetensors"
    shapes = {"wte.weight": [7, 4], "fc.weight": [4, 4], "bn.running_mean": [1], "step": []}
    path.write_bytes(safetensors(header_of(shapes) | header_of({"ids": [1, 9]}, "I64")))
    job = [path, "--world", 2, "--float8", "mx", "--muon"]
    result, answer = preflight(tmp_path, *job)
    assert (result.returncode, answer["model"]["skipped"]) == (0, 3)
    for options, hazards in [
        (["--float8-only", "{wte,fc}.*"], {"uneven-float8"}),
        (["--muon-only", "*", "--muon-skip", "f?.weight"], {"unequal-muon"}),
        (["--only", "*", "--skip", "ids"], {"empty-shard"}),
        (["--only", "*", "--allow", "empty-shard,unequal-muon"], {"uneven-float8"}),
    ]:
        assert hazards_by_world(preflight(tmp_path, *job, *options)[1]) == {2: hazards}


def failing_cases(folder, cases):
    """The positions of the cases that `check` fails: each is asked for a note that none gives."""
    path = folder / "real.jsonl"
    path.write_text("".join(json.dumps(case | {"expect": "refused"}) + "\n" for case in cases))
    unmet = run_reporting(folder, "check", path)[1]["unmet"]
    assert len(unmet) == len(cases)
    return {index for index, missed in enumerate(unmet) if missed["found"]}


def real_case(property_, subject, shape, mesh, placements, **args):
    """Every element doubles the one before it, so that no two blocks have one scale by chance."""
    values = [2.0 ** (row + column) for row in range(shape[0]) for column in range(shape[1])]
    tensor = {"dtype": "float32", "shape": shape, "placements": placements, "values": values}
    case = {"format": 1, "property": property_, "subject": subject, "mesh": mesh}
    return case | {"inputs": [tensor], "args": args}


@pytest.mark.parametrize("dim", [0, 1])
@pytest.mark.parametrize("scaling", ["tensorwise", "rowwise", "blockwise", "mx"])
def test_verdicts_agree_with_running_the_subjects_at_full_size(tmp_path, scaling, dim):
    recipe = {"scaling": scaling} | ({"block": 4} if scaling in ("blockwise", "mx") else {})
    shard = [f"Shard({dim})"]
    subjects = {
        "cut-block": ("float8-gather", "own-blocks", shard, recipe),
        "empty-shard": ("float8-gather", "unguarded-amax", shard, recipe),
        "uneven-inner-dim": ("redistribute", "pads-rows-only", ["Replicate"], {"to": shard}),
    }
    if dim == 0:
        subjects["uneven-float8"] = ("float8-gather", "unpadded", shard, recipe)
        subjects["unequal-muon"] = ("equal-shards", "rows", shard, {})
    lengths = range(1, 26, 3 if SANITIZED else 1)
    model = {f"w{n}x": [n, 6] if dim == 0 else [6, n] for n in lengths}
    options = ["--float8", scaling, "--muon", "--placement", f"*=S({dim})", "--world", "1..9"]
    options += ["--block", 4] if "block" in recipe else []
    problems = preflight(tmp_path, model, *options)[1]["problems"]
    told = {(p["parameters"], w, p["hazard"]) for p in problems for w in p["world_sizes"]}
    grid = [(name, w, hazard) for name in model for w in range(1, 10) for hazard in subjects]
    cases = []
    for name, world, hazard in grid:
        property_, subject, placements, args = subjects[hazard]
        cases.append(real_case(property_, subject, model[name], [world], placements, **args))
    assert told == {grid[index] for index in failing_cases(tmp_path, cases)} != set()


@pytest.mark.parametrize("tp", [2, 3])
def test_verdicts_agree_with_running_both_mesh_dims(tmp_path, tp):
    model = {f"w{n}x": [n, 2] for n in range(1, 26)}
    options = ["--tp", tp, "--placement", "*=S(0),S(0)", "--world", f"1..{6 * tp}"]
    problems = preflight(tmp_path, model, *options, "--float8", "blockwise", "--block", 2)[1][
        "problems"
    ]
    told = {(p["parameters"], w, p["hazard"]) for p in problems for w in p["world_sizes"]}
    recipe = {"scaling": "blockwise", "block": 2}
    both = ["Shard(0)", "Shard(0)"]
    subjects = {
        "uneven-tp": ("transfer-plan", "floor-offsets", ["Shard(0)", "Replicate"], {}),
        "empty-shard": ("transfer-plan", "initialises-empty", both, {}),
        "cut-block": ("float8-gather", "own-blocks", both, recipe),
    }
    grid = [(name, tp * n, hazard) for name in model for n in range(1, 7) for hazard in subjects]
    cases = []
    for name, world, hazard in grid:
        property_, subject, placements, args = subjects[hazard]
        cases.append(
            real_case(property_, subject, model[name], [tp, world // tp], placements, **args)
        )
    ran = {grid[index] for index in failing_cases(tmp_path, cases)}
    assert {each for each in told if each[2] in subjects} == ran


def test_every_form_of_a_model_gives_one_answer(tmp_path):
    names = list(DECODER)
    folder = tmp_path / "model"
    folder.mkdir()
    files = {name: f"model-0000{i % 2 + 1}-of-00002.safetensors" for i, name in enumerate(names)}
    for file in set(files.values()):
        part = {name: DECODER[name] for name in names if files[name] == file}
        (folder / file).write_bytes(safetensors(header_of(part), b"data"))
    single = tmp_path / "blob"
    single.write_bytes(safetensors(header_of(DECODER)))
    windows = tmp_path / "SHAPES.JSON"
    typed = {name: {"dtype": "torch.bfloat16", "shape": shape} for name, shape in DECODER.items()}
    windows.write_text(json.dumps(typed, indent=2), encoding="utf-8-sig", newline="\r\n")
    options = ["--world", "2..32", "--muon"]
    expected = preflight(tmp_path, DECODER, *options)[1]
    for model in [folder, single, windows]:
        assert preflight(tmp_path, model, *options)[1] == expected
    index = folder / "model.safetensors.index.json"
    index.write_text(json.dumps({"metadata": {"total_size": 1}, "weight_map": files}))
    (folder / "consolidated.safetensors").write_bytes(safetensors(header_of({"other": [3, 3]})))
    for model in [folder, index]:
        assert preflight(tmp_path, model, *options)[1] == expected
    piped = run_reporting(tmp_path, "preflight", "/dev/stdin", *options, input=json.dumps(DECODER))
    assert piped[1]["preflight"] == expected


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("m.safetensors", b"", "is empty"),
        ("m.safetensors", b"abc", "is not a safetensors file"),
        ("m.safetensors", b"version https://git-lfs", "Git LFS pointer"),
        ("m.bin", b"PK\x03\x04" + bytes(30), "another format"),
        ("m.txt", b'{"abcde":{"shape": [1]}}', ".json file"),
        ("m.safetensors", safetensors(header_of({"w": [2]}))[:20], "12 of the"),
        ("m.safetensors", struct.pack("<Q", 3) + b'{"w', "broken JSON"),
        ("m.safetensors", safetensors({"w": {"dtype": "F32"}}), '"w": expected a shape'),
        ("m.safetensors", safetensors(header_of({})), "holds no tensors"),
        ("m.safetensors", safetensors(header_of({"w": [2]}, "I32")), "no parameters"),
        ("m.json", b'{"w": {"shape": [2], "dtype": "<f4"}}', '"w": unknown dtype "<f4"'),
        ("m.json", b'{"w": [2],}', "remove the comma"),
        ("m.json", b"[[1, 2]]", "expected an object"),
        ("m.json", b'{"hidden_size": 4096}', '"hidden_size": expected a shape'),
        ("m.json", b'{"w": [1], "w": [2]}', '"w" is given twice'),
        ("m.json", b'{"w": [4, -1]}', '"w": '),
        ("m.json", b'{"w": [4.5]}', "whole number"),
        ("m.json", b'{"w": ["4"]}', "whole number"),
        ("m.json", b'{"w": [[4], 2]}', "not a list"),
        ("m.json", b'{"w": [4294967296, 4294967296]}', "overflow"),
        ("m.json", b'{"w": [' + b"1," * 16 + b"1]}", "17 dims"),
        ("m.json", b'{"w": [1]}\0{"v": [1]}', "NUL"),
        ("m.json", b'{"weight_map": {"w": 3}}', "expected the name of a file"),
        (
            "m.json",
            b'{"weight_map": {"w": "gone.safetensors"}}',
            "gone.safetensors: cannot be read",
        ),
        ("m.json", b'{"weight_map": {"v": "w.safetensors"}}', 'does not hold "v"'),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, name, contents, cause):
    (tmp_path / "w.safetensors").write_bytes(safetensors(header_of({"w": [2]})))
    (tmp_path / name).write_bytes(contents)
    result = run("preflight", tmp_path / name)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_a_tensor_may_be_called_weight_map_and_have_a_short_dtype(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(safetensors(header_of({"weight_map": [2]}, "e4m3")))
    answer = preflight(tmp_path, tmp_path / "w.safetensors", "--world", "3")[1]
    assert hazards_by_world(answer) == {3: {"empty-shard"}}


def test_a_header_may_start_with_white_space(tmp_path):
    text = b"\n  " + json.dumps(header_of({"w": [2]})).encode()
    (tmp_path / "w.safetensors").write_bytes(struct.pack("<Q", len(text)) + text)
    answer = preflight(tmp_path, tmp_path / "w.safetensors", "--world", "3")[1]
    assert hazards_by_world(answer) == {3: {"empty-shard"}}


def test_4_bit_floats_count_in_pairs_as_pytorch_loads_them(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(safetensors(header_of({"w": [6]}, "F4")))
    answer = preflight(tmp_path, tmp_path / "w.safetensors", "--world", "6")[1]
    assert hazards_by_world(answer) == {6: {"empty-shard"}}


def test_a_folder_with_a_part_missing_gets_no_answer(tmp_path):
    def write(name, rows):
        (tmp_path / name).write_bytes(safetensors(header_of({f"w{rows}": [rows]})))

    write("best-of-3.safetensors", 4)
    write("model-00001-of-00002.safetensors", 4)
    write("model.fp16-00002-of-00002.safetensors", 1)
    write("model.fp16-00001-of-00002.safetensors", 4)
    result = run("preflight", tmp_path, "--world", "2")
    assert result.returncode == 2
    assert "only 1 of the 2 files model-*-of-00002.safetensors" in result.stderr
    write("model-00002-of-00002.safetensors", 1)
    assert hazards_by_world(preflight(tmp_path, tmp_path, "--world", "2")[1]) == {
        2: {"empty-shard"}
    }


def test_a_weight_that_another_file_holds_as_integers_still_counts(tmp_path):
    (tmp_path / "a.safetensors").write_bytes(safetensors(header_of({"w": [1]}, "I8")))
    (tmp_path / "b.safetensors").write_bytes(safetensors(header_of({"w": [1], "v": [2]})))
    assert hazards_by_world(preflight(tmp_path, tmp_path, "--world", 2)[1]) == {2: {"empty-shard"}}


def test_spaces_in_braces_and_a_wrappers_prefix_hide_no_parameter(tmp_path):
    answer = preflight(tmp_path, {"w": [1], "v": [2]}, "--world", 2, "--only", "{ w , v}")[1]
    assert answer["model"]["parameters"] == 2
    wrapped = {"module._orig_mod.output.weight": [3, 2], "wq.weight": [2, 2]}
    answer = preflight(tmp_path, wrapped, "--world", 2, "--tp", 2)[1]
    assert hazards_by_world(answer) == {2: {"uneven-tp"}}


def test_a_safe_model_is_one_passed_test_in_junit(tmp_path):
    preflight(tmp_path, {"w": [2]}, "--world", 2, "--junit", tmp_path / "junit.xml")
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("tests") == "1"


def test_a_subject_gets_its_finding_however_many_larger_groups_fail_another(tmp_path):
    model = {f"w{n}": [1, n] for n in range(2, 110)} | {"bias": [1]}
    answer = preflight(tmp_path, model, "--world", 2, "--float8", "tensorwise")[1]
    assert any("/initialises-empty/" in problem["id"] for problem in answer["problems"])


def test_a_folder_must_hold_one_model(tmp_path):
    assert "holds no .safetensors file" in run("preflight", tmp_path).stderr
    for size in (2, 3):
        (tmp_path / f"{size}.safetensors").write_bytes(safetensors(header_of({"w": [size]})))
    assert '"w" is [2] in one file and [3] in another' in run("preflight", tmp_path).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--placement v=Shard(1)", "matches no parameter"),
        ("--placement w=Shard(2)", '--placement: "w"'),
        ("--placement w=Partial(sum)", "give a Shard or Replicate"),
        ("--placement w", "PATTERN=Shard(1)"),
        ("--skip {w", "with no }"),
        ("--only {*w,v}", "braces hold plain words"),
        ("--float8 rowise", "rowwise"),
        ("--float8 rowwise --block 4", "only blockwise and mx"),
        ("--muon --muon-skip w", "applies to no parameter"),
        ("--muon-skip w", "requires --muon"),
        ("--tp 2", "no name says how"),
        ("--replicate 8 --world 20", "the next is 24"),
        ("--allow empty", "empty-shard"),
        ("--world 0..4", "--world"),
        ("--report shapes.json", "would be replaced"),
    ],
)
def test_a_bad_option_is_refused_with_its_cause(tmp_path, options, cause):
    path = write_shapes(tmp_path, {"w": [4, 4]})
    result = run("preflight", path, *options.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert json.loads(path.read_text()) == {"w": [4, 4]}


def test_problems_past_the_listed_ones_are_still_counted(tmp_path):
    model = {f"w{n}": [2 * n + 1, 2] for n in range(1, 5001)}
    result, answer = preflight(tmp_path, model, "--world", 2, "--muon")
    assert answer["worlds"][0]["broken_parameters"] == 5000
    assert (len(answer["problems"]), answer["unlisted_problems"]) == (100, 4900)
    assert answer["problems"][0]["parameters"] == "w5000"
    assert len(answer["repairs"]) == 5000
    assert len(result.stdout.splitlines()) < 60


def test_names_stay_text_and_a_baseline_passes_what_it_knows(tmp_path):
    name = "<b>\x1b[2J&\n"
    job = ["preflight", write_shapes(tmp_path, {name: [3, 2]}), "--world", "1..8", "--muon"]
    result = run(*job, "--junit", tmp_path / "junit.xml", "--html", tmp_path / "report.html")
    assert result.returncode == 1
    assert "<b>\\u001b[2J&\\n" in result.stdout
    failures = list(ElementTree.parse(tmp_path / "junit.xml").iter("failure"))
    assert any("unequal-muon" in each.get("message") and "<b>" in each.text for each in failures)
    assert "<b>\\u001b" not in (tmp_path / "report.html").read_text()
    baseline = ["--baseline", tmp_path / "known.json"]
    run(*job, *baseline, "--update-baseline")
    assert run(*job, *baseline).returncode == 0
    assert run(*job, *baseline, "--float8", "mx").returncode == 1


def test_merged_reports_keep_no_answer_that_holds_for_only_one(tmp_path):
    reports = {rows: tmp_path / f"{rows}.json" for rows in (5, 8)}
    for rows, report in reports.items():
        model = write_shapes(tmp_path, {"w": [rows, 4]})
        run("preflight", model, "--world", 4, "--muon", "--report", report)
    assert "preflight" in run_reporting(tmp_path, "report", reports[8], reports[8])[1]
    result, merged = run_reporting(tmp_path, "report", reports[5], reports[8], reports[8])
    assert result.returncode == 1
    assert "preflight" not in merged


def test_every_dtype_of_pytorch_that_is_no_real_float_is_skipped(tmp_path):
    names = ["bits8", "byte", "char", "short", "cfloat", "cdouble", "chalf", "quint4x2"]
    shapes = {name: {"shape": [5, 3], "dtype": f"torch.{name}"} for name in names}
    model = write_shapes(tmp_path, {"w": [4, 4], **shapes})
    _, report = run_reporting(tmp_path, "preflight", model, "--world", 2)
    assert report["preflight"]["model"]["skipped"] == len(names)
