"""Replay's files against the published schemas. Its behaviour is tested in tests/replay."""

import json
import re

import pytest
from support import CASE_SCHEMA, run, run_reporting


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
