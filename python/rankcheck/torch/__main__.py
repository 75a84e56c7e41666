"""`python -m rankcheck.torch COMMAND`, with the exit statuses of the `rankcheck` command."""

import argparse
import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from rankcheck import _core
from rankcheck.arguments import require_seed
from rankcheck.torch import script
from rankcheck.torch.audit import command as audit

BAD_INPUT = 2
CANNOT_RUN = 3
INTERRUPTED = 130

_FILE_OPTIONS = {
    "report": "write the JSON report here",
    "junit": "write JUnit XML here",
    "html": "write an HTML report here",
    "markdown": "write a summary in Markdown here",
    "baseline": "pass the findings listed here, and fail if one is gone",
}


def _parser() -> argparse.ArgumentParser:
    judging = argparse.ArgumentParser(add_help=False)
    judging.add_argument("--seed", type=int, default=0, metavar="N", help="by default 0")
    for option, meaning in _FILE_OPTIONS.items():
        judging.add_argument(f"--{option}", default="", metavar="FILE", help=meaning)
    judging.add_argument(
        "--update-baseline", action="store_true", help="make the baseline list what this run finds"
    )
    judging.add_argument(
        "--github",
        action=argparse.BooleanOptionalAction,
        help="annotate and write the step summary; on under GitHub Actions",
    )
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
    run.set_defaults(action=script.run, imports=[])
    summary = "check every DTensor operator of the installed PyTorch"
    auditing = commands.add_parser(
        "audit", parents=[judging], help=summary, description=summary, allow_abbrev=False
    )
    audit.add_arguments(auditing)
    auditing.set_defaults(action=audit.run, script="", profile="", trace=None)
    return parser


def _flush_output() -> bool:
    try:
        sys.stdout.flush()
    except OSError:
        # Python would try once more at its exit, and replace the exit status.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


@contextlib.contextmanager
def _stopping(report: _core.Report) -> Iterator[None]:
    """What ends a run early becomes part of its report."""
    try:
        yield
    except KeyboardInterrupt:
        report.stop(INTERRUPTED, "interrupted")
    except (_core.CannotRun, _core.OutOfMemory, OSError) as error:
        report.stop(CANNOT_RUN, str(error))
    if not _flush_output():
        report.stop(CANNOT_RUN, "standard output cannot be written")


def _judge(options: argparse.Namespace) -> int:
    fail_on = [kind for kinds in options.fail_on for kind in kinds.split(",")]
    report = _core.Report(f"torch-{options.command}", require_seed(options.seed), fail_on)
    publisher = _core.Publisher(
        **{option: getattr(options, option) for option in _FILE_OPTIONS},
        update_baseline=options.update_baseline,
        github=options.github,
        verbose=options.verbose,
        inputs=[options.script, options.profile, *options.imports],
        outputs=[options.trace or ""],
    )
    options.known_cases = publisher.known_cases
    run_case = None
    with _stopping(report):
        run_case = options.action(options, report)
    if run_case is None:
        return publisher.publish(report, None)

    def look_for(cases: list[Any]) -> _core.Report:
        again = _core.Report("", None, fail_on)
        with _stopping(again):
            try:
                for case in cases:
                    run_case(case, again)
            except _core.BadInput as error:
                again.stop(BAD_INPUT, str(error))
        return again

    return publisher.publish(report, look_for)


def main(arguments: list[str] | None = None) -> int:
    try:
        if sys.stdout is None:
            raise _core.CannotRun("standard output is closed")
        return _judge(_parser().parse_args(arguments))
    except (_core.BadInput, _core.CannotRun) as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_INPUT if isinstance(error, _core.BadInput) else CANNOT_RUN


if __name__ == "__main__":
    sys.exit(main())
