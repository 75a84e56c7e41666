"""Each way of installing gives the module and the command, away from the checkout."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import rankcheck
from rankcheck.torch import versions

ROOT = Path(__file__).resolve().parents[2]
PIP = [sys.executable, "-m", "pip", "--quiet"]


def run(*command, cwd, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_installed(prefix, cwd):
    source = "import rankcheck; print(rankcheck.__file__, rankcheck.__version__)"
    file, version = run(prefix / "bin/python", "-c", source, cwd=cwd).rsplit(maxsplit=1)
    assert Path(file).is_relative_to(prefix)
    assert Path(file).with_name("py.typed").exists()
    assert Path(file).with_name("_core.pyi").exists()
    assert version in run(prefix / "bin/rankcheck", "--version", cwd=cwd)
    assert " 0 failed" in run(prefix / "bin/rankcheck", "check", cwd=cwd)


def install(requirement, folder, **environment):
    """Into a new environment, which has no PyTorch."""
    venv.create(prefix := folder / "venv", symlinks=True)
    run(*PIP, "--python", prefix / "bin/python", "install", requirement, cwd=folder, **environment)
    return prefix


def test_pip_install_of_the_checkout(tmp_path):
    """scripts/test-python.sh has done that for this environment."""
    assert_installed(Path(sys.prefix), tmp_path)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = str(ROOT / "build-wheel")
    run(*PIP, "wheel", "--no-build-isolation", ROOT, cwd=folder, SKBUILD_BUILD_DIR=build)
    (built,) = folder.glob("*.whl")
    return built


def test_a_repaired_wheel_needs_only_the_c_and_cpp_runtimes(tmp_path, wheel):
    path = f"{sys.prefix}/bin:{os.environ['PATH']}"
    run("auditwheel", "repair", "--zip-compression-level=0", wheel, cwd=tmp_path, PATH=path)
    prefix = install(*tmp_path.glob("wheelhouse/*.whl"), tmp_path)
    assert_installed(prefix, tmp_path)
    (module,) = prefix.glob("lib/*/site-packages/rankcheck/_core*.so")
    (program,) = prefix.glob("lib/*/site-packages/rankcheck.scripts/rankcheck")
    found = re.findall(r"(\S+?)\.so\S* => (\S+)", run("ldd", module, program, cwd=tmp_path))
    outside = {name for name, file in found if not Path(file).is_relative_to(prefix)}
    assert outside == {"libc", "libm", "libgcc_s", "libstdc++"}


def test_a_wheel_works_without_torch(tmp_path, wheel):
    prefix = install(wheel, tmp_path)
    assert_installed(prefix, tmp_path)
    with pytest.raises(AssertionError, match=r"rankcheck.torch needs PyTorch.*pip install"):
        run(prefix / "bin/python", "-c", "import rankcheck.torch", cwd=tmp_path)


def test_a_git_url_builds_without_cuda_or_gloo(tmp_path):
    repository = tmp_path / "repository"
    for name in run("git", "ls-files", "-zco", "--exclude-standard", cwd=ROOT).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init"], ["add", "."], [*identity, "commit", "-m", "The working tree"]):
        run("git", *step, cwd=repository)
    prefix = install(
        f"git+{repository.as_uri()}",
        tmp_path,
        CMAKE_ARGS=os.environ.get("CMAKE_ARGS", "") + " -DRANKCHECK_CUDA=OFF -DRANKCHECK_GLOO=OFF",
        # With the build folder at the top of the clone, ccache knows most objects already.
        SKBUILD_BUILD_DIR="build",
        CCACHE_BASEDIR=str(tmp_path),
        TMPDIR=str(tmp_path),
    )
    assert_installed(prefix, tmp_path)
    with pytest.raises(AssertionError, match="Gloo"):
        run(prefix / "bin/rankcheck", "replay", "--backend", "gloo", cwd=tmp_path)


def test_the_stub_has_the_names_of_the_module():
    stub = {}
    source = Path(rankcheck.__file__).with_name("_core.pyi").read_text()
    exec(source.replace("\nfrom ", "\nfrom __future__ import annotations\nfrom ", 1), stub)

    def public(namespace):
        names = {*namespace, *namespace.get("__annotations__", ())}
        return {name for name in names if not name.startswith("_")}

    imported = {
        name
        for name, value in stub.items()
        if getattr(value, "__module__", None) in ("typing", "collections.abc", "__future__")
    }
    assert public(stub) - imported == public(vars(rankcheck._core))
    for name, real in vars(rankcheck._core).items():
        if isinstance(real, type):
            assert public(vars(stub[name])) == public(vars(real)), name


@pytest.mark.parametrize("version", ["2.10.0", "2.17.0a0+git1234", "3.0.0", "1.13.1+cu117"])
def test_an_unsupported_torch_is_named(version):
    with pytest.raises(ImportError, match=f"2.11 to 2.16, but torch {re.escape(version)} is"):
        versions.require_supported(version)


def test_only_the_files_of_internals_use_private_names_of_torch():
    private = re.compile(r"\b(torch|dist)(\.\w+)*\._[A-Za-z]|from torch[\w.]* import .*\b_[A-Za-z]")
    sources = (ROOT / "python").rglob("*.py")
    users = {file.name for file in sources if private.search(file.read_text())}
    assert users == {"internals.py", "c10d_internals.py", "audit_internals.py"}
