"""The core's layouts, redistribution, casts and ops, against the installed PyTorch."""

import functools
import itertools
import json
import math
import os
import random

import pytest
import torch
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Partial, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, TensorMeta
from torch.distributed.tensor._redistribute import redistribute_local_tensor
from torch.distributed.tensor.placement_types import _StridedShard

import rankcheck.torch as rt
import torch_answers as answers
from recordings import assert_reproduced, described, recording
from run_support import command

# Multiplies the number of random layouts and moves.
SCALE = int(os.environ.get("RANKCHECK_TEST_SCALE", "1"))


def test_layouts_are_dtensors():
    rng = random.Random(1)
    for _ in range(SCALE * 150):
        shape, mesh, placements = answers.draw_layout(rng, most_dims=3)
        arguments = [
            f"--{option}={','.join(map(repr, items))}"
            for option, items in {"shape": shape, "mesh": mesh, "placements": placements}.items()
        ]
        ours = [
            [rank["shape"], rank["offset"], [indices(ranges) for ranges in rank["ranges"]]]
            for rank in json.loads(command("layout", "--json", *arguments))["ranks"]
        ]
        assert ours == answers.layout_of(shape, mesh, placements), arguments


def indices(ranges):
    return [index for start, stop in ranges for index in range(start, stop)]


def draw_move(rng, mesh):
    """A shape and two lists of placements between which DTensor can move."""
    shape = [rng.choice([0, *[1, 2, 3, 4, 5, 7, 10] * 3]) for _ in range(rng.randint(1, 3))]
    partial = Partial(rng.choice(["sum", "sum", "avg", "max", "min"]))
    strided_weight = rng.choice([0, 0, 2])

    def draw(partial_weight):
        dim = rng.randrange(len(shape))
        kinds = [Replicate(), Shard(dim), _StridedShard(dim, split_factor=rng.randint(2, 3))]
        return rng.choices([*kinds, partial], [1, 3, strided_weight, partial_weight])[0]

    source = [draw(1.5) for _ in mesh]
    takes_partial = [
        not hasattr(placement, "dim") or (type(placement) is Shard and partial == Partial())
        for placement in source
    ]
    return shape, source, [draw(0.7 * takes) for takes in takes_partial]


def moved_by_dtensor(world, meshes, whole, source, target, shards, profile):
    def move(rank, size):
        meta = TensorMeta(whole.shape, whole.stride(), whole.dtype)
        before, after = (
            DTensorSpec(meshes[rank], tuple(placed), meta, use_strided_shard_as_shard_order=False)
            for placed in (source, target)
        )
        return redistribute_local_tensor(shards[rank].contiguous(), before, after)

    outcome = world.call(move, profile=profile)
    assert outcome.finding is None, (whole.shape, source, target, outcome.finding["message"])
    return outcome.results


def draw_shards(rng, mesh, shape, source, exact):
    dtype = rng.choice([torch.float32, torch.bfloat16])

    @functools.cache
    def term(_position):
        # Multiples of 6 stay exact when a mesh dim of 2 or 3 averages them, in any order.
        return 6 * torch.randint(1, 6, shape).double() if exact else torch.randn(shape).to(dtype)

    for position in answers.positions(mesh):
        along_partial = tuple(i for i, p in zip(position, source, strict=True) if p.is_partial())
        yield answers.shard_of(term(along_partial), mesh, source, position)


def reduces_in_dtensors_order(mesh, source, target):
    """docs/trust.md lists the three kinds of move whose sums may round in other places."""
    strided = any(isinstance(placement, _StridedShard) for placement in source + target)
    over_one = any(p.is_shard() and size == 1 for p, size in zip(source, mesh, strict=True))
    changed = [b for a, b in zip(source, target, strict=True) if a.is_partial() != b.is_partial()]
    return not (strided or over_one or (Partial() in changed and len(changed) > 1))


@pytest.mark.parametrize("mesh", [[3], [4], [2, 3], [3, 2], [2, 1, 3], [2, 2, 2]], ids=str)
def test_redistribute_gives_the_bits_of_dtensor_on_every_rank(mesh, tmp_path):
    rng = random.Random(str(mesh))
    torch.manual_seed(0)
    cases = []
    with rt.World(math.prod(mesh)) as world:
        meshes = world.call(lambda rank, size: init_device_mesh("cpu", tuple(mesh))).results
        for _ in range(SCALE * (12 if len(mesh) == 3 else 30)):
            shape, source, target = draw_move(rng, mesh)
            in_order = reduces_in_dtensors_order(mesh, source, target)
            exact = not in_order and any(placement.is_partial() for placement in source + target)
            shards = list(draw_shards(rng, mesh, shape, source, exact))
            whole = torch.empty(shape, dtype=shards[0].dtype)
            profile = "ideal" if exact else rng.choice(["nccl", "gloo", "ideal"])
            moved = moved_by_dtensor(world, meshes, whole, source, target, shards, profile)
            given, args = described(whole, source, shards), {"to": list(map(repr, target))}
            cases.append(recording("redistribute", mesh, given, args, moved, profile=profile))
    assert_reproduced(cases, tmp_path)


def applied(tensor, args, result):
    return recording("op-order", [1], described(tensor, [Replicate()]), args, [result])


@pytest.mark.parametrize("source", answers.DTYPES, ids=str)
def test_casts_to_every_dtype_are_pytorchs(source, tmp_path):
    """From every encoding of up to 16 bits; from wider ones, the edges and 4,096 random ones."""
    torch.manual_seed(0)
    values = answers.cast_inputs(source, 4096)
    if source.itemsize == 2:
        values = torch.arange(2**16).to(torch.int16).view(source)
    pairs = ((answers.castable(values, target), target) for target in answers.DTYPES)
    cases = (applied(x, {"op": "to", "dtype": str(to)}, x.to(to)) for x, to in pairs)
    assert_reproduced(cases, tmp_path)


OPS = [
    *((op, {}) for op in ("nan_to_num", "relu", "neg", "abs", "sign", "floor")),
    ("nan_to_num", {"nan": 0.1, "posinf": 3, "neginf": -5}),
    *(("clamp", limits) for limits in ({"min": 2}, {"max": 3}, {"min": 9, "max": 3})),
    ("clamp", {"min": -1.5, "max": 0.1}),
    ("threshold", {"threshold": 3, "value": 9}),
    ("threshold", {"threshold": 0.1, "value": -1.5}),
    *((op, {"other": x}) for op in ("add", "mul", "div") for x in (0, 3, -5, 0.1, 10000)),
]


@pytest.mark.parametrize("dtype", [*answers.FLOATS[:4], *answers.INTEGERS], ids=str)
def test_elementwise_ops_are_pytorchs(dtype, tmp_path):
    torch.manual_seed(0)
    values = answers.cast_inputs(dtype, 256)

    def result(op, scalars):
        # A CPU first rounds the scalar of `add` to 16 bits. CUDA and the core do not.
        if op == "add" and dtype.itemsize == 2:
            return values.float().add(**scalars).to(dtype)
        return getattr(torch, op)(values, **scalars)

    cases = [
        applied(values, {"op": op, **scalars}, result(op, scalars))
        for op, scalars in OPS
        if dtype.is_floating_point or scalars.get("threshold") != 0.1
    ]
    assert_reproduced(cases, tmp_path)


def test_a_partial_means_pytorchs_fold_in_rank_order(tmp_path):
    torch.manual_seed(0)
    steps = {"sum": torch.add, "avg": torch.add, "max": torch.maximum, "min": torch.minimum}
    cases = []
    for (op, step), dtype, size in itertools.product(steps.items(), answers.FLOATS[:4], [2, 3, 7]):
        terms = torch.randn(size, 64, dtype=torch.float64).to(dtype)
        terms.view(-1)[::29], terms.view(-1)[::31] = math.nan, math.inf
        total = functools.reduce(step, terms) / (size if op == "avg" else 1)
        given = described(total, [Partial(op)], list(terms))
        cases.append(recording("op-order", [size], given, {"op": "neg"}, [-total] * size))
    assert_reproduced(cases, tmp_path)
