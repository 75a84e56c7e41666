"""The script of a finding: a program for torchrun that shows it on Gloo."""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rankcheck import _core
from rankcheck.reporting import Finding
from rankcheck.torch import standalone
from rankcheck.torch.bundling import Bundle
from rankcheck.torch.meshes import headline
from rankcheck.torch.observers import Observer
from rankcheck.torch.trials import Code

ENDLESS_SECONDS = 10.0
"""How long the script of an endless call waits for it, if the check itself had no timeout."""

_Calls = Sequence[tuple[Code, _core.Trial]]


def triggers_of(finding: Finding) -> list[str]:
    """What its site says that it needs. `cache` is another call, whose plan DTensor has kept."""
    site: str = finding["site"]
    return site.partition(":")[2].split("+")


def _after(code: Code, earlier: _Calls) -> Code:
    def observer(trial: _core.Trial) -> Observer:
        calls = [other.observer(call.in_precision_of(trial)) for other, call in earlier]
        return functools.partial(standalone.after, calls, code.observer(trial))

    return replace(code, observer=observer)


def _with_history(code: Code, trial: _core.Trial, kind: str) -> Code:
    """The code after those earlier calls that make it fail."""

    def suffices(calls: _Calls) -> bool:
        return _core.kind_afresh(_after(code, calls), trial) == kind

    history = code.meshes.history
    before = list(history.values())[: list(history).index(code.layout(trial))]
    earlier = [(other, call) for other, call in before if call.mesh == trial.mesh]
    shapes = [tensor.shape for tensor in trial.whole]
    alike = [each for each in earlier if any(t.shape in shapes for t in each[1].whole)]
    earlier = alike if suffices(alike) else earlier
    while middle := len(earlier) // 2:
        half = next(filter(suffices, (earlier[middle:], earlier[:middle])), None)
        if half is None:
            break
        earlier = half
    return _after(code, earlier)


def script_of(code: Code, trial: _core.Trial, finding: Finding) -> str:
    values = [float(finding[key]["value"]) for key in ("expected", "actual") if key in finding]
    # Half of the difference that was found, so that rounding does not pass for the fault.
    gap = abs(values[0] - values[1]) / 2 if values else 0.0
    site = finding["site"].partition(":")[0]
    settings: dict[str, Any] = {
        "sizes": tuple(trial.mesh),
        "dim_names": code.meshes.dim_names,
        "site": site,
        "gap": gap if math.isfinite(gap) else sys.float_info.max,
    }
    if site == "timeout":
        settings["seconds"] = code.meshes.timeout or ENDLESS_SECONDS
    if "cache" in triggers_of(finding):
        code = _with_history(code, trial, finding["kind"])
    about = [finding["id"], finding["message"], ""]
    about.append(f"Run: torchrun --standalone --nproc-per-node {math.prod(trial.mesh)} FILE")
    head = "".join(f"# {ascii(line)[1:-1]}".rstrip() + "\n" for line in about)
    bundle = Bundle()
    try:
        call = bundle.call(standalone.show, (code.observer(trial),), settings)
    except Exception as error:
        reason = f"The code under test cannot be written into a script. {headline(error)}"
        return f"{head}raise SystemExit({reason!r})\n"
    return f"{head}{bundle.source()}\n\n\n{call}\n"
