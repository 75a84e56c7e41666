"""The command `run`: a script written for torchrun, on simulated ranks."""

import argparse
import builtins
import importlib
import json
import os
import sys
import traceback
from collections.abc import Callable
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
        try:
            exec(code, vars(module))
        except SystemExit as end:
            if end.code not in (None, 0):
                raise

    return main


def _import_shared(names: list[str]) -> None:
    for name in names:
        try:
            importlib.import_module(name)
        except Exception as error:
            raise _core.BadInput(f"--share: {name}: {type(error).__name__}: {error}") from None


def _command(options: argparse.Namespace, size: int) -> list[str]:
    command = [sys.executable, "-m", "rankcheck.torch", "run", "--world", str(size)]
    for name, default in {"profile": "nccl", "seed": 0, "timeout": DEFAULT_TIMEOUT_SECONDS}.items():
        if getattr(options, name) != default:
            command += [f"--{name}", str(getattr(options, name))]
    command += [f"--share={name}" for name in options.share]
    return [*command, options.script, *options.arguments]


def _launch(
    main: Callable[[int, int], None],
    options: argparse.Namespace,
    size: int,
    profile: ProfileLike,
    report: _core.Report,
) -> list[str]:
    """Returns the collectives as cases, if they are traced."""
    print(f"rankcheck: world size {size}", file=sys.stderr)
    how = running.Launch(
        subject=os.path.basename(options.script),
        world_size=size,
        profile=profile,
        seed=options.seed,
        timeout=options.timeout,
        place=(options.script, 0),
        command=_command(options, size),
        init_group=False,
        keep_cases=bool(options.trace),
    )
    outcome = running.launch(main, how, report)
    if error := running.first_error(outcome):
        traceback.print_exception(error)
    return outcome.cases


def _read_known(case: Any) -> tuple[int, ProfileLike, int]:
    match case:
        case {"mesh": [int(size)], "profile": profile, "seed": int(seed)}:
            return size, profile, seed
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
    cases: dict[str, None] = {}
    for size in sizes:
        cases |= dict.fromkeys(_launch(main, options, size, profile, report))
        if options.trace:
            running.write_trace(options.trace, list(cases))

    def look_for(case: Any, again: _core.Report) -> None:
        size, known_profile, seed = _read_known(case)
        if size not in sizes or (known_profile, seed) != (profile, options.seed):
            text = known_profile if isinstance(known_profile, str) else json.dumps(known_profile)
            changed = vars(options) | {"profile": text, "seed": seed, "trace": None}
            _launch(main, argparse.Namespace(**changed), size, known_profile, again)

    return look_for
