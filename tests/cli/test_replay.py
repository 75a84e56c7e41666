"""Replay's files against the published schemas. Its behaviour is tested in tests/replay."""

import json
import re

import pytest
from support import CASE_SCHEMA, ROOT, run, run_reporting


@pytest.mark.skipif(
    re.search(r"gloo .*not in this build", run("list").stdout) is not None, reason="no Gloo"
)
@pytest.mark.parametrize("options, status", [(["--learn"], 0), (["--profile", "ideal"], 1)])
def test_reports_and_recordings_fit_the_schemas(tmp_path, options, status):
    search = ["fuzz", "collective", "--backend", "gloo", "--world", "3", "--runs", "30"]
    result, report = run_reporting(tmp_path, *search, *options, "--record", tmp_path / "saved")
    assert result.returncode == status
    (recordings,) = (tmp_path / "saved").iterdir()
    lines = recordings.read_text().splitlines()
    assert len(lines) == report["replays"][0]["recordings"] > 0
    for line in lines:
        CASE_SCHEMA.validate(json.loads(line))


def test_the_profiles_in_the_manual_are_accepted():
    examples = re.findall(r"```json\n(.*?)```", (ROOT / "docs" / "profiles.md").read_text(), re.S)
    assert examples
    for example in examples:
        case = {
            "format": 1,
            "property": "collective",
            "mesh": [2],
            "inputs": [{"dtype": "float32", "shape": [3], "seed": 1}],
            "args": {"collective": "all_reduce"},
            "profile": json.loads(example),
        }
        CASE_SCHEMA.validate(case)
        assert run("check", "--case", json.dumps(case)).returncode == 0
