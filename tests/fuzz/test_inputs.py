"""The fuzz targets, without libFuzzer: on their seeds, and on what once showed a fault."""

import os
import subprocess
from pathlib import Path

import pytest
from seeds import seeds, write_corpus

PROGRAM = Path(os.environ["RANKCHECK_BIN"]) / "replay_fuzz_inputs"
KEPT = sorted(Path(__file__).parent.glob("inputs/*/*"))


def replay(reader, mutations, *paths):
    result = subprocess.run([PROGRAM, reader, str(mutations), *paths], capture_output=True)
    assert result.returncode == 0, result.stderr.decode(errors="replace")
    return result.stderr.decode()


@pytest.mark.parametrize("reader", seeds())
def test_seeds_are_accepted_and_their_neighbours_do_no_harm(tmp_path, reader):
    write_corpus(tmp_path)
    paths = [tmp_path / reader / f"seed-{number}" for number in range(len(seeds()[reader]))]
    assert replay(reader, 4, *paths).count(": accepted\n") == len(paths)


@pytest.mark.parametrize("path", KEPT, ids=[path.name for path in KEPT])
def test_an_input_that_showed_a_fault_no_longer_does(path):
    """Some faults show only under the sanitizers, so a name says whether the input is valid."""
    verdict = "accepted" if path.name.startswith("valid-") else "refused"
    assert replay(path.parent.name, 0, path).endswith(f": {verdict}\n")
