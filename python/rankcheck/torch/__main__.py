"""`python -m rankcheck.torch COMMAND`, with the exit statuses of the `rankcheck` command."""

import argparse
import os
import sys

from rankcheck import _core
from rankcheck.arguments import require_seed
from rankcheck.torch import script

BAD_INPUT = 2
CANNOT_RUN = 3
INTERRUPTED = 130


def _parser() -> argparse.ArgumentParser:
    judging = argparse.ArgumentParser(add_help=False)
    judging.add_argument("--seed", type=int, default=0, metavar="N", help="by default 0")
    judging.add_argument("--report", metavar="FILE", help="write the JSON report here")
    judging.add_argument(
        "--fail-on", action="append", default=[], metavar="KIND", help="fail on these notes too"
    )
    judging.add_argument("-v", "--verbose", action="store_true", help="show notes in full")
    parser = argparse.ArgumentParser(prog="python -m rankcheck.torch", allow_abbrev=False)
    commands = parser.add_subparsers(dest="command", required=True)
    summary = "run a torchrun script on simulated ranks, at each world size"
    run = commands.add_parser(
        "run", parents=[judging], help=summary, description=summary, allow_abbrev=False
    )
    script.add_arguments(run)
    run.set_defaults(action=script.run)
    return parser


def _judge(options: argparse.Namespace) -> int:
    fail_on = [kind for kinds in options.fail_on for kind in kinds.split(",")]
    report = _core.Report(f"torch-{options.command}", require_seed(options.seed), fail_on)
    if options.report:
        _core.require_writable(options.report)
    try:
        options.action(options, report)
    except KeyboardInterrupt:
        report.stop(INTERRUPTED, "interrupted")
    except (_core.CannotRun, _core.OutOfMemory) as error:
        report.stop(CANNOT_RUN, str(error))
    try:
        if options.report:
            _core.write_file(options.report, report.json())
    finally:
        colour = sys.stdout.isatty() and "NO_COLOR" not in os.environ
        print(report.text(colour, options.verbose), end="", flush=True)
    trouble = report.to_dict().get("stopped")
    if trouble or report.exit_status == CANNOT_RUN:
        print(f"error: {trouble or 'every case was skipped'}", file=sys.stderr)
    return report.exit_status


def main(arguments: list[str] | None = None) -> int:
    try:
        return _judge(_parser().parse_args(arguments))
    except (_core.BadInput, _core.CannotRun) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, _core.BadInput) else CANNOT_RUN


if __name__ == "__main__":
    sys.exit(main())
