import json

from support import run


def layout(shape, mesh, placements):
    result = run("layout", "--shape", shape, "--mesh", mesh, "--placements", placements, "--json")
    return json.loads(result.stdout)["ranks"]


def test_an_empty_shard_lies_at_the_end():
    assert layout("5,3", "4", "Shard(0)")[2:] == [
        {"shape": [1, 3], "offset": [4, 0], "ranges": [[[4, 5]], [[0, 3]]]},
        {"shape": [0, 3], "offset": [5, 0], "ranges": [[], [[0, 3]]]},
    ]


def test_a_strided_shard_has_several_ranges():
    assert layout("8", "2", "_StridedShard(dim=0, sf=2)")[1]["ranges"] == [[[2, 4], [6, 8]]]


def test_sizes_are_64_bit_and_a_scalar_has_no_dims():
    assert layout(2**63 - 1, "2", "S(0)")[1]["offset"] == [2**62]
    assert layout("", "2", "R")[1] == {"shape": [], "offset": [], "ranges": []}


def test_the_table_shows_nested_shards():
    result = run("layout", "--shape", "[6]", "--mesh", "2x2", "--placements", "(S(0), S(0))")
    assert result.stdout == (
        "rank  coordinate  shape  offset  holds\n"
        "0     [0, 0]      [2]    [0]     [0:2]\n"
        "1     [0, 1]      [1]    [2]     [2:3]\n"
        "2     [1, 0]      [2]    [3]     [3:5]\n"
        "3     [1, 1]      [1]    [5]     [5:6]\n"
    )


def test_list_names_properties_subjects_profiles_and_backends():
    listed = run("list").stdout
    for word in ["op-order", "single-row-by-columns", "gloo", "ideal", "simulator"]:
        assert word in listed
    assert "unconfirmed on several GPUs" in listed
