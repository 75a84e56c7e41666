"""Runs the script of a finding on real Gloo processes.

The ranks are forked from this process, which spares each the seconds that importing torch takes.
"""

import math
import os
import runpy
import socket
import sys
import tempfile
import time
from pathlib import Path

from rankcheck.reporting import Finding
from rankcheck.torch.audit.causes import STOPPING_KINDS
from rankcheck.torch.audit.forking import FORK, Send

SECONDS = 180
_STOPS = ("raises ", "has not ended ")


def _run_rank(script: Path, rank: int, size: int, port: int) -> None:
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), GLOO_SOCKET_IFNAME="lo")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    sys.stdout = sys.stderr = script.with_name(f"{rank}.log").open("w", buffering=1)
    for descriptor in (1, 2):
        os.dup2(sys.stdout.fileno(), descriptor)
    runpy.run_path(str(script), run_name="__main__")


def confirm(finding: Finding, send: Send) -> None:
    """Sends whether the ranks show a fault of the finding's kind, and what they said."""
    size = math.prod(finding["case"]["mesh"])
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "finding.py")
        script.write_text(finding["script"])
        ranks = [FORK.Process(target=_run_rank, args=(script, r, size, port)) for r in range(size)]
        for process in ranks:
            process.start()
        deadline = time.monotonic() + SECONDS
        for process in ranks:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
        logs = "".join(
            log.read_text(errors="replace") for log in sorted(Path(folder).glob("*.log"))
        )
    faults = [line for line in logs.splitlines() if line.startswith("FAULT")]
    raised = [line for line in faults if line.partition(": ")[2].startswith(_STOPS)]
    if finding["kind"] == "crash":
        raised.sort(key=lambda line: not line.startswith(f"FAULT on rank {finding.get('rank')}:"))
    stops = finding["kind"] in STOPPING_KINDS
    shown = raised if stops else [line for line in faults if line not in raised]
    # Gloo aborts the process that receives a message of another size.
    if finding["kind"] == "collective-mismatch" and "EnforceNotMet" in logs:
        shown.append("Gloo aborts on a message of the wrong size")
    silent = f"no rank said anything within {SECONDS} s"
    send((bool(shown), next(iter(shown or faults or logs.splitlines()[-1:]), silent)))
