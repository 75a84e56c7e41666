"""The documented example, built outside the checkout against what a user would install."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["RANKCHECK_BIN"]).parent


def succeed(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after installing, so that nothing can depend on where it was put."""
    folder = tmp_path_factory.mktemp("installed")
    succeed("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "with space")


@pytest.fixture(scope="module")
def example(prefix, tmp_path_factory):
    source = shutil.copytree(ROOT / "docs" / "example", tmp_path_factory.mktemp("user") / "source")
    build = source / "build"
    succeed("cmake", "-S", source, "-B", build, "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    succeed("cmake", "--build", build)
    assert str(ROOT) not in (build / "build.ninja").read_text()
    return build


def test_the_examples_tests_pass(example):
    seeded = {**os.environ, "RC_PARAMS": "seed=1"}
    assert "[  PASSED  ] 4 tests." in succeed(example / "example_tests", env=seeded)


def test_the_examples_program_finds_and_shrinks_its_fault(example, tmp_path):
    path = tmp_path / "report.json"
    assert subprocess.run([example / "example", "fuzz", "--report", path]).returncode == 1
    findings = {finding["id"]: finding for finding in json.loads(path.read_text())["findings"]}
    assert all("/mean-of-means/" in id for id in findings)
    finding = findings["mean/mean-of-means/wrong-value/subject/result"]
    assert finding["case"]["mesh"] == [2]
    assert finding["case"]["inputs"][0]["values"] == [1]
    assert subprocess.run(finding["reproduce"], shell=True).returncode == 1


def test_the_examples_program_has_every_command(example):
    subject = ["--subject", "gather-first"]
    swept = succeed(example / "example", "sweep", "mean", *subject, "--world", "1..4")
    assert "no combination fails" in swept
    replay = ["--backend", "gloo", "--world", "2..3", "--runs", "20"]
    assert "20 passed" in succeed(example / "example", "fuzz", *subject, *replay)


def test_the_debian_package_has_what_is_installed_and_names_its_needs(prefix, tmp_path):
    succeed("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("rankcheck_*.deb")
    succeed("dpkg-deb", "--extract", package, tmp_path / "root")
    usr = tmp_path / "root" / "usr"
    assert " 0 failed" in succeed(usr / "bin" / "rankcheck", cwd=tmp_path)
    assert {path.name for path in usr.rglob("*")} == {path.name for path in prefix.rglob("*")}
    depends = succeed("dpkg-deb", "--field", package, "Depends")
    assert "libstdc++6" in depends
    assert "librapidcheck-dev" in depends


def test_fetch_content_gives_the_same_targets_and_leaves_the_project_alone(tmp_path):
    """Plans the build without running it, which would compile all of rankcheck once more."""
    source = shutil.copytree(ROOT / "docs" / "example", tmp_path / "source")
    lists = source / "CMakeLists.txt"
    fetch = f'include(FetchContent)\nFetchContent_Declare(rankcheck SOURCE_DIR "{ROOT}")\n'
    fetch += "FetchContent_MakeAvailable(rankcheck)"
    lists.write_text(lists.read_text().replace("find_package(rankcheck REQUIRED)", fetch))
    succeed("cmake", "-S", source, "-B", tmp_path / "build", "-G", "Ninja")
    commands = succeed("ninja", "-C", tmp_path / "build", "-t", "commands", "example_tests")
    assert "librankcheck_harness.a" in commands.splitlines()[-1]
    assert "CMAKE_BUILD_TYPE:STRING=\n" in (tmp_path / "build" / "CMakeCache.txt").read_text()
