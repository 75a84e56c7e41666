"""Runs the built programs as a user would. CTest says where they are."""

import copy
import json
import os
import subprocess
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parents[2]
FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
BIN = Path(os.environ.get("RANKCHECK_BIN", ROOT / "build" / "bin"))
PROGRAM = str(BIN / "rankcheck")
OWN_PROGRAM = str(BIN / "rankcheck_with_own_subjects")
SANITIZED = os.environ.get("RANKCHECK_SANITIZE") == "ON"

UNEVEN = {
    "format": 1,
    "property": "float8-gather",
    "subject": "unpadded",
    "mesh": [3],
    "inputs": [{"dtype": "bfloat16", "shape": [16, 48], "placements": ["Shard(0)"], "seed": 1}],
}
PASSING = {**UNEVEN, "subject": "reference"}
# Something that is special in each output format.
NASTY = "]]><img src=x onerror=alert(1)>&amp;\"' `` 100%0A ##[error] \x07\uffff\r\n::error::"


def validator(name):
    schema = json.loads((ROOT / "reports" / "schemas" / f"{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


CASE_SCHEMA = validator("case")
REPORT_SCHEMA = validator("report")


def run(*args, program=PROGRAM, **options):
    command = [program, *map(str, args)]
    return subprocess.run(command, capture_output=True, errors="replace", timeout=600, **options)


def read_report(path):
    """The report, once it and the cases in it have been held to the published schemas."""
    report = json.loads(path.read_text())
    REPORT_SCHEMA.validate(report)
    for entry in report["findings"] + report["notes"]:
        CASE_SCHEMA.validate(entry["case"])
    return report


def run_reporting(folder, *args, **options):
    path = folder / "report.out"
    result = run(*args, "--report", path, **options)
    assert path.exists(), result.stderr
    report = read_report(path)
    assert report["exit_status"] == result.returncode
    path.unlink()
    return result, report


def check(*cases):
    """The arguments that check these cases."""
    return ["check", *(word for case in cases for word in ("--case", json.dumps(case)))]


def with_input(case, **changes):
    """A copy whose first input has these keys changed; None removes one."""
    case = copy.deepcopy(case)
    changed = {**case["inputs"][0], **changes}
    case["inputs"][0] = {key: value for key, value in changed.items() if value is not None}
    return case
