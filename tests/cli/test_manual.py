"""The manual's examples, options and links. tests/python runs the examples that need PyTorch."""

import json
import re
import shutil
import textwrap

import pytest
from manual import (
    EXAMPLE,
    FAILING,
    NOT_RUN,
    PAGES,
    STAND_INS,
    Example,
    assert_shown,
    examples,
    is_about_torch,
    run_command,
)
from support import BIN, CASE_SCHEMA, ROOT, SANITIZED, check, run
from test_preflight import header_of, safetensors

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# The shapes in the checkpoint of HuggingFaceTB/SmolLM2-135M-Instruct.
SMOL_LAYER = {
    "input_layernorm": [576],
    "post_attention_layernorm": [576],
    "mlp.down_proj": [576, 1536],
    "mlp.gate_proj": [1536, 576],
    "mlp.up_proj": [1536, 576],
    "self_attn.q_proj": [576, 576],
    "self_attn.k_proj": [192, 576],
    "self_attn.v_proj": [192, 576],
    "self_attn.o_proj": [576, 576],
}
SMOL = {
    "model.embed_tokens.weight": [49152, 576],
    "model.norm.weight": [576],
    **{f"model.layers.{i}.{n}.weight": shape for i in range(30) for n, shape in SMOL_LAYER.items()},
}

MPIRUN_ON_THIS_MACHINE = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_oob_tcp_if_include": "lo",
}


@pytest.fixture
def checkout(tmp_path):
    """With the cases and models that the manual takes its reader to have."""
    for name in ("corpus", "docs"):
        (tmp_path / name).symlink_to(ROOT / name)
    for name in ("cases", "my-cases"):
        (tmp_path / name).mkdir()
        shutil.copy(EXAMPLE / "sum.json", tmp_path / name)
    for name in ("my-model", "SmolLM2-135M-Instruct"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").write_bytes(safetensors(header_of(SMOL)))
    return tmp_path


def commands_of(page):
    return [e for e in examples(page) if e.language == "sh" and e.runs and not e.needs_torch]


def workflow_steps():
    scripts = re.findall(
        r"^( +)run: \|\n((?:\1 .*\n)+)", (EXAMPLE / "workflow.yml").read_text(), re.M
    )
    return [Example("sh", textwrap.dedent(script)) for _, script in scripts]


@pytest.mark.skipif(SANITIZED, reason="the manual's searches are full size")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if commands_of(page) and not is_about_torch(page)],
    ids=lambda page: page.name,
)
def test_the_commands_run_and_print_what_is_shown(checkout, page):
    job = {"MODEL": "my-model", "WORLD_SIZE": "24"}
    for command in commands_of(page):
        run_command(command, checkout, BIN, **job, **MPIRUN_ON_THIS_MACHINE)


def test_the_steps_of_the_example_workflow_run(tmp_path):
    search, gate = workflow_steps()
    (tmp_path / "rankcheck-baseline.json").write_text('{"format": 1, "entries": []}')
    for part in "0123":
        run_command(search, tmp_path, BIN, PART=part, GITHUB_RUN_NUMBER="1")
    run_command(gate, tmp_path, BIN)
    assert {path.name for path in tmp_path.glob("rankcheck.*")} == {
        "rankcheck.xml",
        "rankcheck.html",
    }


@each_page
def test_every_other_block_is_checked_or_has_its_reason(page):
    for example in examples(page):
        if example.language == "json":
            case = json.loads(example.code)
            if "format" not in case:
                case = json.loads((EXAMPLE / "sum.json").read_text()) | {"profile": case}
                case |= {"mesh": [2], "inputs": [{"dtype": "float32", "shape": [3], "seed": 1}]}
            CASE_SCHEMA.validate(case)
            assert run(*check(case)).returncode == 0, example.code
        elif example.language in ("cpp", "cmake"):
            assert any(example.code in file.read_text() for file in EXAMPLE.iterdir()), example.code
        else:
            assert example.language in ("sh", "python") or not example.runs, example.code


@each_page
def test_a_script_that_is_not_run_exists_and_has_its_options(page):
    for example in examples(page):
        if script := re.match(r"(?:\S+python )?((?:scripts|tests)/\S+)([^#]*)", example.code):
            source = (ROOT / script[1]).read_text()
            for option in [] if example.runs else re.findall(r"--[\w-]+", script[2]):
                assert option in source, example.code


def test_the_packages_to_install_are_among_those_that_ci_builds_with():
    scripts = [ROOT / "scripts" / name for name in ("common.sh", "test-python.sh")]
    installed = set(re.findall(r"[\w+-]+", "".join(script.read_text() for script in scripts)))
    text = "".join(page.read_text() for page in PAGES)
    named = " ".join(re.findall(r"apt-get install ([^#`\n]*)", text)).split()
    assert named and set(named) <= installed


def test_every_exception_still_names_an_example():
    codes = [example.code for page in PAGES for example in examples(page)]
    codes += [step.code for step in workflow_steps()]
    for start in [*NOT_RUN, *FAILING]:
        assert any(code.startswith(start) for code in codes), start
    for lacking in STAND_INS:
        assert any(re.search(lacking, code) for code in codes), lacking


@pytest.mark.parametrize("shown", ["a c", "b ... a", "a.b"])
def test_output_that_was_not_printed_is_noticed(shown):
    assert_shown("a\n... c", "a b c")
    with pytest.raises(AssertionError):
        assert_shown(shown, "a b c")


def test_the_manual_names_every_option_and_its_commands_have_no_others():
    text = "".join(page.read_text() for page in PAGES)
    commands = re.findall(r"^  (\w+)  ", run("--help").stdout, re.M)
    assert "fuzz" in commands
    for command in commands:
        options = set(re.findall(r"--[\w-]+", run(command, "--help").stdout))
        assert not options - set(re.findall(r"--[\w-]+", text))
        for quoted in re.findall(rf"`(?:rankcheck )?{command} ([^`]*)`", text):
            assert set(re.findall(r"--[\w-]+", quoted)) <= options, f"{command} {quoted}"


@each_page
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"
