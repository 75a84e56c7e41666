"""Timing rankcheck's two programs and a peer's function, and the lines that the table shows."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Case = dict[str, Any]


@dataclass
class Line:
    """A figure of ours. `met` is None where there is no target."""

    work: str
    ours: str
    peer: str = ""
    ratio: float | None = None
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        ratio = "" if self.ratio is None else f"{figure(self.ratio)}x"
        met = {None: "", True: "met", False: "MISSED"}[self.met]
        return f"| {' | '.join([self.work, self.ours, self.peer, ratio, self.target, met])} |"


HEADER = "| Work | rankcheck | Peer | Ratio | Target | |\n|---|---|---|---|---|---|"


def figure(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def against(
    work: str, ours: float, unit: str, peer: str, theirs: float, target: float | None = None
) -> Line:
    """Compares two rates. `target` is the least ratio."""
    line = Line(work, f"{figure(ours)} {unit}", f"{peer}: {figure(theirs)}", ours / theirs)
    if target is not None:
        line.target, line.met = f"{figure(target)}x", ours / theirs >= target
    return line


def case(name: str, mesh: list[int], *inputs: dict[str, Any], **keys: Any) -> Case:
    return {"format": 1, "property": name, "mesh": mesh, "inputs": inputs, **keys}


def seeded(dtype: str, shape: list[int], placements: str = "", seed: int = 1) -> dict[str, Any]:
    return {"dtype": dtype, "shape": shape, "seed": seed, "placements": placements or None}


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise RuntimeError(complaint)


def best_seconds(function: Callable[[], object], repeats: int = 9) -> float:
    timings = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        timings.append(time.perf_counter() - started)
    return min(timings)


@dataclass
class Run:
    seconds: float
    peak_bytes: int


@dataclass
class Programs:
    """The programs in `binaries`, run in the empty folder `scratch`."""

    binaries: Path
    scratch: Path

    def write_cases(self, cases: Iterable[Case]) -> str:
        (self.scratch / "cases.jsonl").write_text("".join(json.dumps(c) + "\n" for c in cases))
        return "cases.jsonl"

    def library_seconds(self, benchmark: str) -> float:
        """The best time for one iteration of a benchmark in `rankcheck_bench`."""
        options = [f"filter=^{benchmark}$", "format=json", "repetitions=7", "min_time=0.05"]
        command = [f"{self.binaries}/rankcheck_bench", *(f"--benchmark_{o}" for o in options)]
        output = subprocess.check_output(command, cwd=self.scratch)
        runs = [run for run in json.loads(output)["benchmarks"] if run["run_type"] == "iteration"]
        require(not any(run.get("error_occurred") for run in runs), f"{benchmark}: {runs[0]}")
        return float(min(run["real_time"] for run in runs)) / 1e9

    def command(self, *arguments: str, repeats: int = 3, status: int = 0) -> Run:
        """The fastest run of `rankcheck`, from process start. It must end with `status`."""
        runs = [self._run_once(arguments, status) for _ in range(repeats)]
        return min(runs, key=lambda run: run.seconds)

    def _run_once(self, arguments: tuple[str, ...], status: int) -> Run:
        # A child of this process would count this process's memory as its own peak.
        peak = self.scratch / "peak"
        command = ["time", "-q", "-f%M", f"-o{peak}", f"{self.binaries}/rankcheck", *arguments]
        started = time.perf_counter()
        ended = subprocess.run(
            command,
            cwd=self.scratch,
            env=os.environ | {"GITHUB_ACTIONS": ""},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
        complaint = f"{arguments} exits {ended.returncode}:\n{ended.stdout}{ended.stderr}"
        require(ended.returncode == status, complaint)
        return Run(seconds, int(peak.read_text()) * 1024)
