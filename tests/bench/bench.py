"""Times rankcheck and its peers on the same work, checks the results, and prints a Markdown table.

Each figure is the best of a few timings on the clock, so run it on an idle machine. Exits 1 if a
target is missed.
"""

import argparse
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import commands
import gloo
import growth
import kernels
import simulators
import torch
from measure import HEADER, Line, Programs

ROWS: dict[str, Callable[[Programs], Iterator[Line]]] = {
    **{f"redistribute/{n}": partial(simulators.redistribute, n) for n in (2, 8, 64, 256)},
    "cast": kernels.cast,
    **{f"fold/{d}": partial(kernels.fold, d) for d in ("bfloat16", "float32", "float8_e4m3fn")},
    "float8-gather": commands.float8_gather,
    "many-ranks": commands.many_ranks,
    "jobs": commands.jobs,
    "corpus": commands.corpus,
    "replay": gloo.replay,
    **{f"torch-run/{n}": partial(simulators.torch_run, n) for n in (2, 8, 64)},
    "preflight": commands.preflight,
    **growth.ROWS,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows",
        nargs="?",
        type=re.compile,
        default="(?!growth)",
        help="a regular expression for the start of a row's name; by default all but growth",
    )
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument(
        "--bin",
        type=Path,
        default=Path(__file__).parents[2] / "build" / "bin",
        help="the folder of rankcheck and rankcheck_bench",
    )
    options = parser.parse_args()
    names = [name for name in ROWS if options.rows.match(name)]
    if not names:
        parser.error(f"no row matches {options.rows.pattern}; `--list .` names them all")
    if options.list:
        print(*names, sep="\n")
        return 0

    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(HEADER)
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for line in ROWS[name](Programs(options.bin.resolve(), Path(scratch))):
                print(line, flush=True)
                missed |= line.met is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
