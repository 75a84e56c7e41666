"""The command `run`: a script written for torchrun, on simulated ranks."""

import argparse
import builtins
import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from types import CodeType, ModuleType
from typing import Any

from rankcheck import _core
from rankcheck.arguments import parse_world_sizes
from rankcheck.torch import running
from rankcheck.torch.rank import current_rank
from rankcheck.torch.world import DEFAULT_TIMEOUT_SECONDS, ProfileLike


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--world", default="1..4", metavar="SIZES", help="such as 3, 1..8 or 2,64; by default 1..4"
    )
    parser.add_argument(
        "--profile",
        default="nccl",
        help=f"{', '.join(_core.profile_names)}, a profile file or its JSON; by default nccl",
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT_SECONDS,
        metavar="SECONDS",
        help="a run in which no rank communicates for so long is a deadlock; by default 600",
    )
    parser.add_argument("--trace", metavar="FILE.jsonl", help="save the collectives as cases")
    parser.add_argument(
        "--share",
        action="append",
        default=[],
        metavar="MODULE",
        help="import this module of yours once for all ranks, not once for each",
    )
    parser.add_argument("script", metavar="SCRIPT")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGS")


def _compile(path: str) -> CodeType:
    try:
        with open(path, "rb") as file:
            return compile(file.read(), os.path.abspath(path), "exec", dont_inherit=True)
    except OSError as error:
        raise _core.BadInput(f"{path}: {error.strerror}") from None
    except (SyntaxError, ValueError) as error:
        raise _core.BadInput(f"{path}: {error}") from None


def _parse_profile(text: str) -> ProfileLike:
    try:
        return _core.load_profile(text)
    except _core.BadInput as error:
        raise _core.BadInput(f"--profile: {error}") from None


def _as_main(code: CodeType, argv: list[str]) -> Callable[[int, int], None]:
    def main(_rank: int, _world_size: int) -> None:
        module = ModuleType("__main__")
        vars(module).update(__file__=code.co_filename, __builtins__=builtins)
        current_rank().state.modules.stand_in("__main__", module)
        sys.argv = list(argv)
        exec(code, vars(module))

    return main


def _import_shared(names: list[str]) -> None:
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise _core.BadInput(f"--share: {name}: {type(error).__name__}: {error}") from None


def _command(options: argparse.Namespace, how: running.Launch) -> list[str]:
    command = [sys.executable, "-m", "rankcheck.torch", "run", "--world", str(how.world_size)]
    for name, default in {"profile": "nccl", "seed": 0, "timeout": DEFAULT_TIMEOUT_SECONDS}.items():
        if (value := getattr(how, name)) != default:
            command += [f"--{name}", value if isinstance(value, str) else json.dumps(value)]
    command += [f"--share={name}" for name in options.share]
    return [*command, options.script, *options.arguments]


def _as_known(given: running.Launch, case: Any) -> running.Launch:
    match case:
        case {"mesh": [int(size)], "profile": profile, "seed": int(seed)}:
            return replace(given, world_size=size, profile=profile, seed=seed)
    raise _core.BadInput(
        f"--baseline: the case {case} needs a mesh of one dim, a profile and a seed"
    )


def run(options: argparse.Namespace, report: _core.Report) -> Callable[[Any, _core.Report], None]:
    """Returns what runs the case of a baseline's entry."""
    sizes = parse_world_sizes(options.world)
    profile = _parse_profile(options.profile)
    main = _as_main(_compile(options.script), [options.script, *options.arguments])
    if options.trace:
        running.require_trace_file(options.trace)
    # As `python SCRIPT` has it, in place of the working folder that `python -m` puts there.
    sys.path[: 0 if sys.flags.safe_path else 1] = [
        os.path.dirname(os.path.realpath(options.script))
    ]
    _import_shared(options.share)
    given = running.Launch(
        subject=os.path.basename(options.script),
        world_size=sizes[0],
        profile=profile,
        seed=options.seed,
        timeout=options.timeout,
        place=(options.script, 0),
        command=[],
        init_group=False,
        keep_cases=bool(options.trace),
    )
    done: list[running.Launch] = []

    def launch(how: running.Launch, into: _core.Report) -> list[str]:
        """Returns the collectives as cases, if they are traced."""
        done.append(how)
        print(f"rankcheck: world size {how.world_size}", file=sys.stderr)
        outcome = running.launch(main, replace(how, command=_command(options, how)), into)
        if error := running.first_error(outcome):
            traceback.print_exception(error)
        return outcome.cases

    cases: dict[str, None] = {}
    for size in sizes:
        cases |= dict.fromkeys(launch(replace(given, world_size=size), report))
        if options.trace:
            running.write_trace(options.trace, list(cases))

    def look_for(case: Any, again: _core.Report) -> None:
        if (how := _as_known(given, case)) not in done:
            launch(how, again)

    return look_for
