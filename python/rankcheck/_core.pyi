"""The C++ core. Findings and reports cross as the dicts of a JSON report."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, final

version: str

dtype_names: list[str]
profile_names: list[str]

class BadInput(ValueError):
    """An argument or option that cannot be used as given."""

class OutOfMemory(BadInput):
    """Work that needs more memory than the process may take."""

class Unsupported(RuntimeError):
    """A clean refusal, such as a reduction that the simulated backend does not have."""

class CannotRun(RuntimeError):
    """The machine or the installation, not the input, prevents a run."""

@final
class Profile:
    """A backend's way of reducing, from what a case file takes as its `profile`."""

    def __init__(self, profile: str | Mapping[str, Any]) -> None: ...
    @property
    def base(self) -> str: ...

@final
class Tensor:
    """A copy of the bytes of a dense buffer: anything with DLPack or the buffer protocol."""

    def __init__(self, buffer: object, dtype: str, shape: Sequence[int]) -> None: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int]: ...
    def copy_to(self, buffer: object, offset_bytes: int = 0) -> int:
        """Fills `buffer` with the bytes from an offset on, and returns the offset after them."""

def concatenate(parts: Sequence[Tensor]) -> Tensor: ...
def quantize(
    tensor: Tensor, dtype: str, scaling: str, block_rows: int, block_columns: int
) -> list[Tensor]:
    """The float8 data and then the scales, which a recording does not hold."""

@final
class Group:
    """World ranks, in order. Groups with different tags never meet."""

    def __init__(self, ranks: Sequence[int], tag: int) -> None: ...

@final
class Request:
    @property
    def done(self) -> bool: ...
    def take_result(self) -> Tensor: ...

@final
class Simulation:
    """Matches and performs the calls of one run. It never blocks.

    `index` is the caller's position in the group, as roots and peers are. `origin` says where the
    call was made.
    """

    def __init__(self, world_size: int, profile: Profile, keep_cases: bool) -> None: ...
    def post(
        self,
        group: Group,
        index: int,
        origin: str,
        collective: str,
        input: Tensor,
        receive_count: int,
        op: str = "sum",
        scalar: float = 1.0,
        root: int = 0,
        send_splits: Sequence[int] = (),
        receive_splits: Sequence[int] = (),
    ) -> Request: ...
    def send(self, group: Group, index: int, origin: str, peer: int, tensor: Tensor) -> Request: ...
    def receive(
        self, group: Group, index: int, origin: str, peer: int, dtype: str, count: int
    ) -> Request: ...
    def take_done(self, rank: int) -> list[Request]:
        """The calls of a rank that have completed since it last asked."""

    def judge(
        self, thrown: Sequence[tuple[int, str, str, bool]], waits: Mapping[int, tuple[str, str]]
    ) -> dict[str, Any] | None:
        """Why the run did not finish, if it did not; without property and subject.

        `thrown` has the rank, type and message of each exception, and whether it is a refusal.
        `waits` has a site and a description for each rank that waits for anything but a call.
        """

    @property
    def differs_from_ideal(self) -> bool:
        """Whether any reduction so far would have gone differently under `ideal`."""

    @property
    def cases(self) -> list[str]:
        """With `keep_cases`, each distinct completed call as a line of a .jsonl case file."""

@final
class Turn:
    """A thread's permission to run. Waiting for it releases the GIL."""

    def give(self) -> None: ...
    def take(self) -> None: ...
    def take_within(self, seconds: float) -> bool: ...
    def pass_to(self, next: Turn) -> None:
        """Gives `next`, then takes this one."""

@final
class Report:
    seconds: float

    def __init__(
        self, command: str, seed: int | None = None, fail_on: Sequence[str] = ()
    ) -> None: ...
    @staticmethod
    def from_dict(report: Mapping[str, Any]) -> Report: ...
    def add_case(
        self,
        findings: Sequence[Mapping[str, Any]],
        profile: Profile,
        *,
        file: str = "",
        line: int = 0,
        name: str = "",
        property: str = "",
        subject: str = "",
    ) -> None:
        """Counts a case with its finding and notes.

        The first case that gives an id supplies its `case`, `reproduce` and `script`.
        `property` and `subject` say what was exercised, so that a baseline can tell what is gone.
        """

    def append(self, part: Report) -> None: ...
    def stop(self, exit_status: int, reason: str) -> None: ...
    @property
    def exit_status(self) -> int: ...
    def to_dict(self) -> dict[str, Any]: ...
    def json(self) -> str: ...
    def text(self) -> str: ...

@final
class Result:
    """One result of a call, as a rank holds it. `shape` is that of the whole."""

    def __init__(
        self, name: str, dtype: str, shape: Sequence[int], placements: str, tensor: Tensor
    ) -> None: ...

@final
class Trial:
    """A case of a search, made ready to run."""

    @property
    def mesh(self) -> list[int]: ...
    @property
    def profile(self) -> str | dict[str, Any]: ...
    @property
    def backward(self) -> bool: ...
    @property
    def precision(self) -> str | None:
        """The floating dtype that is to stand in for all others, if any."""

    @property
    def whole(self) -> list[Tensor]: ...
    def local(self, input: int) -> list[Tensor]: ...
    def placements(self, input: int) -> list[tuple[int, int, str]]:
        """Per mesh dim: the sharded dim or -1, the split factor, and the op of a Partial."""
    def in_precision_of(self, other: Trial) -> Trial: ...

def kind_afresh(code: object, trial: Trial) -> str | None:
    """The kind of finding that the case of a trial gives on ranks that have cached no plan."""

@final
class Progress:
    @property
    def cases(self) -> int: ...
    @property
    def compared(self) -> int:
        """The cases that were not skipped."""

    @property
    def backward(self) -> int:
        """Of those, the ones with gradients."""

    @property
    def distributed(self) -> int:
        """Of those, the ones whose results stayed sharded or Partial."""

    @property
    def pending(self) -> int: ...
    @property
    def failed(self) -> int: ...

@final
class Search:
    """Draws, judges and shrinks the cases of one subject, and keeps each fault once.

    `code` is a `rankcheck.torch.trials.Code`.
    """

    def __init__(self, subject: str, seed: int, profile: Profile, shrink_runs: int) -> None: ...
    def explore(
        self,
        code: object,
        examples: Sequence[Tensor],
        meshes: Sequence[Sequence[int]],
        cases: int,
        backward: bool,
    ) -> Progress: ...
    def explore_layout(
        self,
        code: object,
        examples: Sequence[Tensor],
        meshes: Sequence[Sequence[int]],
        theme: str,
        backward: bool,
    ) -> Progress: ...
    def tabulate(self, code: object, dtype: str, op: str) -> dict[str, Any] | None:
        """Proves or refutes, for all pairs of values, that `code` may keep a Partial `op`."""

    def try_case(
        self, code: object, mesh: Sequence[int], settings: Mapping[str, int | Sequence[int]]
    ) -> Progress: ...
    def add_plan(
        self,
        mesh: Sequence[int],
        name: str,
        whole: Tensor,
        placements: str,
        ranks: Sequence[tuple[Tensor, Sequence[tuple[int, int, int]]]],
    ) -> None:
        """Judges each rank's buffer and pieces by the property `transfer-plan`."""

    def add_stopped_plan(self, mesh: Sequence[int], finding: Mapping[str, Any]) -> None: ...
    @property
    def dropped(self) -> int: ...
    def report(
        self,
        file: str,
        reproduce: str,
        script: Callable[[int, Trial, dict[str, Any]], str],
        line: int = 0,
    ) -> Report:
        """`script` is told which of the calls above, counted from 0, gave the finding."""

class Publisher:
    """The end of a command: the baseline, the report files and the terminal. "" means no file."""

    def __init__(
        self,
        *,
        report: str,
        junit: str,
        html: str,
        markdown: str,
        baseline: str,
        update_baseline: bool,
        github: bool | None,
        verbose: bool,
        inputs: Sequence[str],
        outputs: Sequence[str],
    ) -> None:
        """`inputs` and `outputs` are the command's other files; no output may replace one."""
    @property
    def known_cases(self) -> dict[str, Any]:
        """By id, the case of each of the baseline's entries."""

    def publish(self, report: Report, look_for: Callable[[list[Any]], Report] | None) -> int:
        """Returns the exit status. `look_for` runs the cases of baseline entries not yet seen."""

def load_profile(text: str) -> str | dict[str, Any]:
    """From a name, a file or JSON, as `--profile` takes it."""

def parse_seconds(option: str, text: str) -> float: ...
def parse_interval(option: str, text: str, least: int, most: int) -> tuple[int, int]: ...
def write_file(path: str, text: str) -> None:
    """Replaces the file all at once, and makes the folders above it."""

def require_writable(path: str) -> None: ...
