"""Just past each limit of docs/limits.md, and far past it, input is refused within 1 GB."""

import json
import re
import resource
import struct

import pytest
from support import PASSING, SANITIZED, check, run, with_input

pytestmark = pytest.mark.skipif(SANITIZED, reason="AddressSanitizer cannot start under ulimit -v")

GIB = 2**30


def capped(*arguments, memory_bytes=GIB, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))

    return run(*arguments, preexec_fn=cap, **options)


def assert_refused(result, cause):
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr
    assert len(result.stderr) < 1000


def assert_memory_is_stated(result, cap_bytes, share=1):
    """Fifteen sixteenths of the cap, less the program itself, which maps 8 to 64 MiB."""
    stated = float(re.search(r"([\d.]+) MiB", result.stderr)[1]) / share
    assert 8 < cap_bytes / 2**20 - stated * 16 / 15 < 64


def keys(count):
    return {str(number): 0 for number in range(count)}


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


# Each makes a case from a size; then come the first size that is too large, a huge one, and why.
CASE_LIMITS = [
    (lambda n: {**PASSING, "mesh": [n]}, 16385, 2**62, "limit of 16384 ranks"),
    (lambda n: {**PASSING, "mesh": [1] * n}, 9, 10**4, "1 to 8 dims"),
    (lambda n: with_input(PASSING, shape=[n]), 2**32 + 1, 2**62, "limit of 4294967296 elements"),
    (lambda n: with_input(PASSING, shape=[n, 0]), 2**32 + 1, 2**62, "limit of 4294967296"),
    (lambda n: with_input(PASSING, shape=[1] * n), 17, 10**4, "limit of 16"),
    (
        lambda n: with_input(PASSING, shape=[2**32], placements=[f"_S(0,{n})"]),
        65537,
        2**31,
        "limit of 65536 groups",
    ),
    (lambda n: {**PASSING, "inputs": PASSING["inputs"] * n}, 4097, 10**4, "takes 1 to 4096"),
    (lambda n: {**PASSING, "source": keys(n)}, 4097, 10**5, "limit of 4096 keys"),
    (lambda n: {**PASSING, "profile": {"channels": n}}, 65, 16384, "from 1 to 64"),
    (lambda n: '{"source":' + "[" * (n - 1), 129, 10**6, "limit of 128 levels"),
    (lambda n: {**PASSING, "source": nested(n)}, 65, 127, "limit of 64 levels"),
]


@pytest.mark.parametrize(
    ("make", "size", "cause"),
    [(make, size, cause) for make, *sizes, cause in CASE_LIMITS for size in sizes],
)
def test_a_case_past_a_limit(make, size, cause):
    case = make(size)
    text = case if isinstance(case, str) else json.dumps(case)
    assert_refused(capped("check", "/dev/stdin", input=text), cause)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check --jobs 1025", "to 1024"),
        ("check --shard 0/1048577", "to 1048576"),
        ("fuzz --world 1..16385", "to 16384"),
        ("fuzz --elements 16777217", "to 16777216"),
        ("fuzz --time 8761h", "at most a year"),
        ("sweep equal-shards --world 1 --size 0..1048576", "limit of 1048576"),
        ("sweep equal-shards --world 1..16384 --size 0..4294967296", "limit of 1048576"),
        ("preflight model.json --world 16385", "to 16384"),
        ("replay --backend gloo --max-ranks 257", "to 256"),
        ("replay --backend nccl --channels 65", "to 64"),
        ("layout --shape 4294967296 --mesh 16384 --placements _S(0,65536)", "4194304 ranges"),
        ("layout --shape 9223372036854775808 --mesh 2 --placements R", "9223372036854775807"),
    ],
)
def test_an_option_past_its_limit(arguments, cause):
    assert_refused(capped(*arguments.split()), cause)


def test_what_is_written_of_a_case_at_the_limits_can_be_read(tmp_path):
    recording = {**PASSING, "source": {**keys(4095), "deep": nested(63)}, "outputs": [[], [], []]}
    known = ["--baseline", "known.json"]
    first = run(*check(recording), *known, "--update-baseline", "--report", "a.json", cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert run("report", "a.json", *known, "--report", "b.json", cwd=tmp_path).returncode == 0
    assert json.loads((tmp_path / "b.json").read_text())["findings"][0]["case"] == recording


@pytest.mark.parametrize("length", [2**48 + 1, 2**63 - 1])
def test_a_models_tensor_past_its_limit(length):
    result = capped("preflight", "/dev/stdin", input=json.dumps({"w": [length]}))
    assert_refused(result, f"limit of {2**48} elements")


@pytest.mark.parametrize("length", [100_000_001, 2**55])
def test_a_safetensors_header_past_its_limit(tmp_path, length):
    (tmp_path / "model").write_bytes(struct.pack("<Q", length) + b"{}")
    assert_refused(capped("preflight", tmp_path / "model"), "limit of 100000000")


def test_a_case_that_needs_too_much_memory_is_refused_before_any_is_taken():
    result = capped("check", "--case", json.dumps(with_input(PASSING, shape=[2**15, 2**15])))
    assert_refused(result, "MiB are free")
    assert_memory_is_stated(result, GIB)


@pytest.mark.parametrize(
    "command", ["check", "check --profile", "check --baseline", "report", "preflight"]
)
@pytest.mark.parametrize("name", ["huge.json", "/dev/zero"])
def test_a_file_past_its_limit(tmp_path, command, name):
    with open(tmp_path / "huge.json", "wb") as sparse:
        sparse.truncate(100 * GIB)
    result = capped(*command.split(), name, cwd=tmp_path)
    assert_refused(result, "a twentieth of free memory")
    assert_memory_is_stated(result, GIB, share=1 / 20)


@pytest.mark.parametrize("item", ["0", '""', "[]", "[0]", '{"":0}'])
def test_a_small_file_whose_values_outgrow_the_memory(tmp_path, item):
    items = f"{item}," * (3 * 2**20 // (len(item) + 1))
    (tmp_path / "dense.json").write_text(f'{{"source": [{items}0]}}')
    result = capped("check", tmp_path / "dense.json", memory_bytes=GIB // 8)
    assert_refused(result, "values exceed the limit of")
    assert_memory_is_stated(result, GIB // 8)
