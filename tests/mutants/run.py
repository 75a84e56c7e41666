"""Mutates the code of the `reference` subjects, and sees whether the default `fuzz` notices.

Exits with 1 if a mutant that the default `fuzz` passes fails on a further case.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

import rules
import scope

ROOT = Path(__file__).resolve().parents[2]
FATES = ["judged", "crash only", "missed", "other answer", "same bits", "not reached"]

Result = dict[str, Any]


def find_mutants() -> list[tuple[str, rules.Mutant]]:
    """Each with the name of its function. Headers come first, so that their numbers seldom move."""
    folders = ["local_tensor", "properties"]
    units = [scope.parse(sorted((ROOT / folder).rglob("*.cpp")), ROOT) for folder in folders]
    functions = sorted(
        scope.reachable(units, ROOT), key=lambda f: not str(f.location.file).endswith(".h")
    )
    return [(f.spelling, mutant) for f in functions for mutant in rules.mutants_of(f)]


def write_copy(mutants: list[rules.Mutant], copy: Path) -> None:
    """Touches only the files that change, so that a second run compiles little."""
    by_file = defaultdict(list)
    for number, mutant in enumerate(mutants):
        by_file[mutant.file].append((number, mutant))
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    wanted = {copy / name: ROOT / name for name in names if (ROOT / name).is_file()}
    for stale in [path for path in copy.rglob("*") if path.is_file() and path not in wanted]:
        stale.unlink()
    for target, source in wanted.items():
        content = source.read_bytes()
        if numbered := by_file.get(str(source)):
            content = rules.rewrite(content.decode("latin-1"), numbered).encode("latin-1")
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)


def build_driver(copy: Path, build: Path, jobs: int) -> Path:
    options = ["-DRANKCHECK_TESTS=ON", "-DCMAKE_CXX_FLAGS=-w", "--log-level=WARNING"]
    for command in (
        ["cmake", "-S", str(copy), "-B", str(build), "-G", "Ninja", *options],
        ["cmake", "--build", str(build), "--target", "mutant_driver", "-j", str(jobs)],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    return build / "bin" / "mutant_driver"


def run_driver(
    driver: Path, seed: int, further: int, numbers: list[int], jobs: int
) -> list[Result]:
    """Each job writes a log beside the driver, where its progress can be watched."""

    def run_part(part: int) -> str:
        log = driver.with_name(f"job-{part}.jsonl")
        with log.open("w") as output:
            command = [str(driver), str(seed), str(further), *map(str, numbers[part::jobs])]
            subprocess.run(command, stdout=output, check=True)
        return log.read_text()

    with ThreadPoolExecutor(jobs) as pool:
        lines = "".join(pool.map(run_part, range(jobs))).splitlines()
    return sorted(map(json.loads, lines), key=lambda result: result["mutant"])


def fate_of(result: Result) -> str:
    if not result["kind"]:
        if result["case"]:
            return "other answer"
        return "same bits" if result["compared"] else "not reached"
    if not result["by_default"]:
        return "missed"
    return "crash only" if result["kind"] == "crash" else "judged"


def describe(function: str, mutant: rules.Mutant) -> Result:
    source = rules.source_of(mutant.file)
    line = source.count("\n", 0, mutant.start) + 1
    return {
        "place": f"{Path(mutant.file).relative_to(ROOT)}:{line} {function}",
        "rule": mutant.rule,
        "original": " ".join(source[mutant.start : mutant.stop].split()),
        "changed": " ".join(mutant.changed.split()),
    }


def print_score(results: list[Result]) -> None:
    for result in results:
        if result["fate"] in FATES[2:]:
            print("{fate}: #{mutant} {place}: `{original}` -> `{changed}`".format(**result))
            if result["case"]:
                print("    in case {cases}: {case}".format(**result))
    print(f"\n| Rule | Mutants | {' | '.join(FATES)} |\n|{'---|' * (len(FATES) + 2)}")
    for rule in [*sorted({result["rule"] for result in results}), "all"]:
        fates = Counter(result["fate"] for result in results if rule in (result["rule"], "all"))
        print(f"| {rule} | {fates.total()} | {' | '.join(str(fates[fate]) for fate in FATES)} |")
    if cases := [result["cases"] for result in results if result["fate"] in FATES[:2]]:
        print(f"\nCases to detection: median {median(cases):g}, at most {max(cases)}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / "build-mutants", help="to work in")
    parser.add_argument("--seed", type=int, default=0, help="as `fuzz` takes it")
    parser.add_argument("--further", type=int, default=12000, help="cases after the default ones")
    parser.add_argument("--only", default="", help="a pattern for `FILE:LINE FUNCTION #NUMBER`")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    folder = options.folder.resolve()
    found = find_mutants()
    described = [describe(*each) for each in found]
    numbers = [n for n, d in enumerate(described) if re.search(options.only, f"{d['place']} #{n}")]
    if not numbers:
        parser.error("no mutant was selected")
    write_copy([mutant for _, mutant in found], folder / "source")
    driver = build_driver(folder / "source", folder / "build", options.jobs)
    results = [
        {"fate": fate_of(result), **described[result["mutant"]], **result}
        for result in run_driver(driver, options.seed, options.further, numbers, options.jobs)
    ]
    (folder / "results.jsonl").write_text("".join(json.dumps(each) + "\n" for each in results))
    print_score(results)
    return int(any(result["fate"] == "missed" for result in results))


if __name__ == "__main__":
    sys.exit(main())
