import json
import os
import subprocess
import sys

import pytest

import gloo_programs
import rankcheck.torch as rt

WORLD_SIZE = 3


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    store = tmp_path_factory.mktemp("gloo") / "store"
    processes = [
        subprocess.Popen(
            [sys.executable, gloo_programs.__file__, str(rank), str(WORLD_SIZE), store],
            stdout=subprocess.PIPE,
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"},
        )
        for rank in range(WORLD_SIZE)
    ]
    try:
        return [json.loads(p.communicate(timeout=300)[0].splitlines()[-1]) for p in processes]
    finally:
        for process in processes:
            process.kill()


@pytest.mark.parametrize("program", gloo_programs.PROGRAMS)
def test_the_gloo_profile_gives_the_bits_of_real_processes(real, program):
    assert rt.run(program, WORLD_SIZE, "gloo") == [rank[program.__name__] for rank in real]


@pytest.mark.parametrize("profile", ["nccl", "ideal"])
def test_another_profile_trains_to_other_bits(real, profile):
    assert rt.run(gloo_programs.fsdp_training, WORLD_SIZE, profile)[0] != real[0]["fsdp_training"]
