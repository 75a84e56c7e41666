"""What the tests of the checks share."""

import subprocess
import sys

import pytest

import rankcheck


def findings_of(check, *args, **kwargs):
    with pytest.raises(rankcheck.Discrepancy) as raised:
        check(*args, **kwargs)
    return raised.value.findings


def one(findings, kind, site=""):
    matching = [f for f in findings if f["kind"] == kind and f["site"].startswith(site)]
    assert len(matching) == 1, [f["id"] for f in findings]
    return matching[0]


def values(finding):
    return finding["expected"]["value"], finding["actual"]["value"]


def torchrun(script, world_size, folder):
    """Runs a script on real Gloo processes that cannot import rankcheck."""
    (folder / "rankcheck.py").write_text("raise ImportError('the script must stand alone')")
    (folder / "finding.py").write_text(script)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    return subprocess.run(
        [*launcher, "--local-addr=127.0.0.1", f"--nproc-per-node={world_size}", "finding.py"],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=300,
    )
