"""Reads the manual's examples, for test_manual.py here and in tests/python.

| A block of   | Is                                                                     |
|--------------|------------------------------------------------------------------------|
| sh           | commands, one a line                                                   |
| console      | commands after `$ `, each followed by a part of what it prints         |
| python       | code, which sees the names of the page's earlier blocks                |
| text         | a part of what the code before it raises                               |
| json         | a case or a profile                                                    |
| cpp, cmake   | a part of a file in docs/example, which tests/package builds and runs  |

In output, `...` stands for any text, and lines may be wrapped. Every example runs as it stands, in
the order of its page, unless one of the tables below names it.
"""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "docs" / "example"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# By how the example starts. The scripts and options that these name are still checked.
NOT_RUN = {
    "Case -> per-rank inputs": "a diagram",
    "key = mix64(": "a definition, whose values seeded_test.cpp freezes",
    "scripts/test.sh": "it runs these tests",
    "scripts/gpu-check.sh": "needs a GPU",
    "scripts/mutants.sh": "takes minutes",
    ".venv/bin/python tests/bench/bench.py": "takes minutes",
    "python -m rankcheck.torch audit --report": "takes minutes",
    "python -m rankcheck.torch audit --baseline": "takes minutes",
    "python -m rankcheck.torch audit --op nan_to_num,": "slow; test_audit.py confirms findings",
    "sudo apt-get install": "installs packages",
    "python3 -m venv": "installs packages",
    "pip ": "installs packages; test_package.py has each way",
}

# What a command names that CI lacks, and what takes its place.
STAND_INS = {
    # The script installs packages and builds, then runs the program.
    r"(\S+/)?scripts/run\.sh": "rankcheck",
    # No GPU.
    "--backend nccl": "--backend gloo",
    # No cluster, and the tests of the program have no torchrun.
    "srun -N 2 --ntasks-per-node 8|torchrun --nproc-per-node 8 --no-python": "mpirun -n 3",
    "--interface eth0": "--interface lo",
    r"--rendezvous /\S+": "--rendezvous meet",
    # No time.
    "--runs 400000": "--runs 400",
}

# Commands that must exit with 1, by how they start. So must one that shows an error.
FAILING = (
    "scripts/run.sh fuzz --subject all",
    "rankcheck sweep float8-gather --subject unpadded",
    "rankcheck preflight SmolLM2",
    "python -m rankcheck.torch audit --op nan_to_num",
    "torchrun --standalone --nproc-per-node 2 finding.py",
)


@dataclass
class Example:
    language: str
    code: str
    output: str = ""

    @property
    def runs(self):
        return not self.code.startswith(tuple(NOT_RUN))

    @property
    def status(self):
        return int(self.code.startswith(FAILING) or self.output.startswith("error["))

    @property
    def needs_torch(self):
        starts = ("python ", "torchrun --standalone")
        return self.language == "python" or self.code.startswith(starts)


def examples(page):
    """Each command by itself, and each other block whole."""
    found = []
    for _, language, text in re.findall(
        r"^( *)```([^\n]*)\n(.*?)^\1```", page.read_text(), re.M | re.S
    ):
        if language == "sh":
            found += [Example("sh", line) for line in text.splitlines() if line]
        elif language == "console":
            before, *sessions = re.split(r"^\$ ", text, flags=re.M)
            assert not before, f"{page.name} shows output without its command:\n{before}"
            found += [Example("sh", *session.split("\n", 1)) for session in sessions]
        elif language == "text" and found and found[-1].language == "python":
            found[-1].output += text
        else:
            found.append(Example(language, text))
    return found


def is_about_torch(page):
    """Whether tests/python runs the whole page. Of the others, it runs what needs PyTorch."""
    return any(example.language == "python" for example in examples(page))


def assert_shown(shown, real):
    parts = [re.escape(part) for part in " ".join(shown.split()).split("...")]
    assert re.search(".*".join(parts), " ".join(real.split())), f"shown:\n{shown}\nreal:\n{real}"


def run_command(example, folder, programs, **environment):
    """Runs it in a shell, with the folder `programs` first on the path."""
    command = example.code
    for lacking, stand_in in STAND_INS.items():
        command = re.sub(lacking, stand_in, command)
    environment = {**os.environ, "PATH": f"{programs}:{os.environ['PATH']}", **environment}
    done = subprocess.run(
        command,
        shell=True,
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.returncode == example.status, f"{command}\n{done.stdout}{done.stderr}"
    # Python also exits with 1 on an exception.
    assert_shown(example.output or ("error[" if example.status else ""), done.stdout)
