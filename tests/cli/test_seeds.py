"""The manual's definition of a seeded element, written out again, against the program."""

import struct

import pytest
from support import check, run


def mix64(x):
    x = (x + 0x9E3779B97F4A7C15) % 2**64
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    return x ^ x >> 31


def mix32(x):
    x = (x ^ x >> 16) * 0x85EBCA6B % 2**32
    x = (x ^ x >> 13) * 0xC2B2AE35 % 2**32
    return x ^ x >> 16


def recast(value, source, target):
    return struct.unpack(target, struct.pack(source, value))[0]


def element(dtype, seed, input_index, term, index):
    key = mix64((mix64((mix64(seed) + input_index) % 2**64) + term) % 2**64)
    n = (index + key) % 2**32
    h = mix32(n * 0x9E3779B1 % 2**32 ^ key >> 32)
    odd = n & 1
    m = recast(0x51A00000 - (recast((h >> 2) + 1, "f", "I") >> 2) - ((h & 3) << 23), "I", "f")
    if dtype == "bool":
        return odd
    if dtype == "uint8":
        return h & 0xFE | odd
    if dtype == "int8":
        m = h % 127 + 1
    elif dtype.startswith("int"):
        m = int(m * 65536)
    elif dtype == "float64":
        m = recast(recast(m, "d", "Q") | mix32(h) >> 3, "Q", "d")
    return -m if odd else m


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "bfloat16", "float8_e5m2", "int8", "uint8", "int64", "bool"]
)
def test_a_seed_gives_the_documented_values(dtype):
    seed, count = 2**64 - 1, 100
    case = {
        "format": 1,
        "property": "collective",
        "mesh": [2],
        "inputs": [{"dtype": dtype, "shape": [count], "seed": seed}],
        "args": {"collective": "send_receive"},
        "outputs": [[element(dtype, seed, 0, term, i) for i in range(count)] for term in (1, 0)],
    }
    result = run(*check(case))
    assert result.returncode == 0, result.stdout
