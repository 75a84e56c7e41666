#!/usr/bin/env python3
"""Prints docs/findings.md from reports of `python -m rankcheck.torch audit --confirm`."""

import argparse
import json
import re
from pathlib import Path
from typing import Any

HEAD = """# Faults that the audit finds

Each row is one finding of [the audit](audit.md), whose script then showed it on
real Gloo processes. Whether PyTorch's maintainers know of them was not checked.
`scripts/list-findings.py REPORT...` writes this page.

The command of a row is `python -m rankcheck.torch audit --confirm --op OPERATOR`; its report
has the script. The cause names the op that fails by itself and
[what the fault needs](audit.md#findings); below it are the other ops with that fault. In an input,
`|` parts the ranks' terms."""

TITLES = {1: "Silent wrong results", 2: "Crashes and hangs", 3: "Non-finite cases"}


def cell(text: str, limit: int = 110) -> str:
    text = " ".join(text.replace("`", "'").split())
    text = text if len(text) <= limit else text[: limit - 3] + "..."
    return "`" + text.replace("|", "\\|") + "`" if text else ""


def input_text(given: dict[str, Any]) -> str:
    terms = given.get("ranks", [given.get("values")])
    values = " | ".join(", ".join(map(str, term)) for term in terms)
    shown = f" {{{values}}}" if len(values) <= 40 else ""
    return f"{given['dtype']}{given['shape']} {','.join(given['placements'])}{shown}"


def row(finding: dict[str, Any], ops: list[str]) -> str:
    case = finding["case"]
    inputs = "<br>".join(cell(input_text(given)) for given in case["inputs"][:4])
    if finding["kind"] in ("wrong-value", "nonfinite"):
        result = finding["message"].split()[0]
        right, wrong = (str(finding[key]["value"]) for key in ("expected", "actual"))
        outcome = f"{cell(result)} is {wrong}, not {right}"
    else:
        outcome = cell(re.sub(r" (is )?at /[^\s,]+(, and)?", "", finding["message"]))
    others = ", ".join(cell(op) for op in ops if op != finding["site"].partition(":")[0])
    cause = "<br>".join(filter(None, (cell(finding["site"]), others)))
    mesh = "x".join(map(str, case["mesh"]))
    return f"| {cell(finding['subject'])} | {cause} | {mesh} | {inputs} | {outcome} |"


def section(report: dict[str, Any]) -> list[str]:
    audit = report["audit"]
    shown = [f for f in report["findings"] if audit["confirmation"][f["id"]]["confirmed"]]
    exercised = sum(operator["compared"] > 0 for operator in audit["operators"])
    lines = [f"\n## torch {audit['torch']}\n"]
    lines.append(
        f"{len(shown)} of {len(report['findings'])} findings were confirmed, in an audit of "
        f"{len(audit['operators'])} operators, {exercised} of them exercised, with seed "
        f"{report['seed']}."
    )
    for priority, title in TITLES.items():
        rows = [row(f, audit["faults"][f["id"]]["ops"]) for f in shown if f["priority"] == priority]
        lines += [f"\n### {title} ({len(rows)})\n", "| Operator | Cause | Mesh | Inputs | Result |"]
        lines += ["|---|---|---|---|---|", *rows]
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    reports = [json.loads(path.read_text()) for path in parser.parse_args().reports]
    print(HEAD, *(line for report in reports for line in section(report)), sep="\n")
