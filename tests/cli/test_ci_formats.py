import json
import os
from xml.etree import ElementTree

from support import NASTY, OWN_PROGRAM, PASSING, UNEVEN, check, run, with_input


def junit(tmp_path, *arguments, **options):
    run(*arguments, "--junit", tmp_path / "out.xml", **options)
    return ElementTree.parse(tmp_path / "out.xml").getroot()


def outcomes(root):
    return {case.get("name"): [child.tag for child in case] for case in root.iter("testcase")}


def test_junit_has_a_test_for_each_finding_and_each_clean_subject(tmp_path):
    baseline = ["--baseline", tmp_path / "baseline.json"]
    known = with_input({**UNEVEN, "subject": "unguarded-amax"}, shape=[1])
    run(*check(known), *baseline, "--update-baseline")
    unmet = {**PASSING, "subject": "skip-empty-ranks", "expect": "crash", "name": "n"}
    root = junit(tmp_path, *check(PASSING, UNEVEN, known, unmet), *baseline)
    assert outcomes(root) == {
        "reference": [],
        "unguarded-amax": [],
        "float8-gather/unguarded-amax/crash/subject/amax": ["skipped"],
        "float8-gather/unpadded/collective-mismatch/subject/all_gather": ["failure"],
        "--case (n)": ["failure"],
    }
    assert [root.get(key) for key in ("tests", "failures", "errors", "skipped")] == list("5201")
    assert "reproduce: " in root.find(".//failure").text


def test_junit_shows_a_run_that_checked_nothing_as_an_error(tmp_path):
    assert outcomes(junit(tmp_path, "fuzz", "--runs", 0)) == {"run": ["error"]}


def test_users_text_stays_text_in_junit(tmp_path):
    root = junit(tmp_path, *check({**UNEVEN, "name": NASTY}))
    assert "]]><img src=x onerror=alert(1)>&amp;\"'" in root.find(".//failure").text
    root = junit(tmp_path, "fuzz", "--subject", "throws", "--runs", 50, program=OWN_PROGRAM)
    assert root.find(".//failure").get("message").endswith(r"<b>empty</b> \u001b[2J\n::error::&�")


def test_github_gets_an_annotation_at_the_case_and_a_summary_added_to_its_own(tmp_path):
    (tmp_path / "a,b.jsonl").write_text("\n" + json.dumps({**UNEVEN, "name": NASTY}))
    summary = tmp_path / "summary.md"
    summary.write_text("earlier\n")
    runner = {**os.environ, "GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": str(summary)}
    result = run("check", "./a,b.jsonl", cwd=tmp_path, env=runner)
    (command,) = (line for line in result.stdout.split("\n") if line.lstrip().startswith("::"))
    assert command.startswith("::error file=a%2Cb.jsonl,line=2,title=float8-gather/unpadded/")
    assert "100%250A" in command
    assert "##[" not in result.stdout
    assert summary.read_text().startswith("earlier\n## rankcheck failed\n\n0 passed, 1 failed")

    before = summary.read_text()
    result = run("check", "a,b.jsonl", "--no-github", cwd=tmp_path, env=runner)
    assert not result.stdout.startswith("::")
    assert summary.read_text() == before


def test_users_text_stays_inside_code_spans_in_markdown(tmp_path):
    run(*check({**PASSING, "expect": "crash", "name": NASTY}), "--markdown", tmp_path / "out.md")
    (line,) = (line for line in (tmp_path / "out.md").read_text().split("\n") if "<img" in line)
    assert line.startswith("- **unmet** ``` --case (")
    assert line.endswith(") ```\\")
