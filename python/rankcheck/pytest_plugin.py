"""The pytest plugin: world sizes as parameters, a seed, and one report of all checks.

pytest loads it wherever rankcheck is installed, so it must not import PyTorch.
"""

import sys
from collections.abc import Iterator
from typing import Any

import pytest

from rankcheck import _core
from rankcheck.arguments import parse_world_sizes, require_seed
from rankcheck.reporting import session

DEFAULT_WORLD_SIZES = "1..4"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rankcheck")
    group.addoption(
        "--rankcheck-world",
        metavar="SIZES",
        help="World sizes for all tests marked world_sizes, such as 1..8 or 3,64",
    )
    group.addoption(
        "--rankcheck-seed",
        metavar="N",
        type=int,
        default=0,
        help="The seed of checks that are given none; by default 0",
    )
    group.addoption(
        "--rankcheck-report", metavar="FILE", help="Write the JSON report of all checks here"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "world_sizes(*sizes): run the test once for each value of its argument world_size. "
        f"Takes sizes and ranges such as '1..8'; by default {DEFAULT_WORLD_SIZES}",
    )
    session.skips = (pytest.skip.Exception,)
    try:
        config.pluginmanager.register(_Checks(config))
    except _core.BadInput as error:
        raise pytest.UsageError(f"rankcheck: {error}") from None


class _Checks:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._seed = require_seed(config.getoption("rankcheck_seed"))
        sizes = config.getoption("rankcheck_world")
        self._sizes = None if sizes is None else parse_world_sizes(sizes)
        path = config.getoption("rankcheck_report")
        self._path = str(config.invocation_params.dir / path) if path else None
        if self._path:
            _core.require_writable(self._path)
        self._report = _core.Report("pytest", self._seed)

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        marker = metafunc.definition.get_closest_marker("world_sizes")
        if marker is None:
            return
        if marker.kwargs:
            raise _core.BadInput(f"world_sizes: takes sizes, not the keyword {min(marker.kwargs)}")
        # A class or module may mark tests that take no size. pytest rejects any other such test.
        if "world_size" in metafunc.fixturenames or marker in metafunc.definition.own_markers:
            marked = ",".join(map(str, marker.args)) or DEFAULT_WORLD_SIZES
            sizes = self._sizes or parse_world_sizes(marked)
            metafunc.parametrize("world_size", sizes, ids=lambda size: f"world{size}")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Iterator[None]:
        before = session.seed, session.reproduce
        session.seed, session.reproduce = self._seed, self._command(item)
        session.listeners.append(self._report.append)
        try:
            return (yield)
        finally:
            session.listeners.pop()
            session.seed, session.reproduce = before

    def _command(self, item: pytest.Item) -> list[str]:
        command = [sys.executable, "-m", "pytest", f"{item.path}::{item.nodeid.partition('::')[2]}"]
        if self._seed:
            command.append(f"--rankcheck-seed={self._seed}")
        if self._sizes:
            command.append(f"--rankcheck-world={self._config.getoption('rankcheck_world')}")
        return command

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Takes in the report of a worker of pytest-xdist."""
        if part := getattr(node, "workeroutput", {}).get("rankcheck"):
            self._report.append(_core.Report.from_dict(part))

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.INTERRUPTED:
            self._report.stop(130, "interrupted")
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["rankcheck"] = self._report.to_dict()
        elif self._path:
            try:
                _core.write_file(self._path, self._report.json())
            except _core.CannotRun as error:
                pytest.exit(f"rankcheck: {error}", pytest.ExitCode.INTERNAL_ERROR)
