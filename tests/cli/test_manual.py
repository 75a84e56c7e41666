"""The commands, cases and links that the manual shows."""

import os
import re
import subprocess

import pytest
from support import BIN, ROOT, SANITIZED, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.skipif(SANITIZED, reason="the manual's searches are full size")
@pytest.mark.parametrize(
    ("page", "failing"), [("docs/command-line.md", "rankcheck sweep"), ("docs/ci.md", None)]
)
def test_the_commands_run(tmp_path, page, failing):
    (tmp_path / "corpus").symlink_to(ROOT / "corpus")
    commands = "".join(blocks(page, "sh")).splitlines()
    assert len(commands) > 4
    for command in commands:
        if command.startswith("rankcheck preflight"):
            continue  # It needs a model; test_preflight.py makes one.
        options = {"cwd": tmp_path, "env": {**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"}}
        result = subprocess.run(command, shell=True, capture_output=True, text=True, **options)
        expected = int(failing is not None and command.startswith(failing))
        assert result.returncode == expected, f"{command}\n{result.stdout}{result.stderr}"


def test_the_example_case_passes():
    (case,) = blocks("docs/cases.md", "json")
    assert run("check", "--case", case).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            slugs = [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]
            assert anchor in slugs, f"{target}#{anchor}"
