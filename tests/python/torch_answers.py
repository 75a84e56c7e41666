"""What PyTorch and torchao give for layouts, casts and quantisation.

The differential tests ask the installed versions. As a script, this freezes a sample for the C++
tests, with tensors as the hex of their little-endian bytes:

    python torch_answers.py ../local_tensor/golden.json

That needs torchao 0.19 or later: before it, MX treats non-finite and very small blocks differently.
"""

import argparse
import itertools
import json
import math
import random
from pathlib import Path

import torch
import torchao
from torch.distributed.tensor._utils import _compute_local_shape_and_global_offset
from torch.distributed.tensor.placement_types import Replicate, Shard, _StridedShard
from torchao.float8.config import ScalingGranularity
from torchao.float8.float8_scaling_utils import hp_tensor_to_float8_dynamic
from torchao.float8.float8_training_tensor import LinearMMConfig
from torchao.prototype.blockwise_fp8_training import kernels as blockwise
from torchao.prototype.mx_formats.mx_tensor import to_mx

FLOAT8 = [torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e4m3fnuz, torch.float8_e5m2fnuz]
FLOATS = [torch.float32, torch.bfloat16, torch.float16, torch.float64, *FLOAT8]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
DTYPES = [*FLOATS, *INTEGERS, torch.bool]
# For each scaling, the dtypes that torchao quantises from and to.
QUANTIZED_DTYPES = {
    "tensorwise": (FLOATS[:4], FLOAT8),
    "rowwise": (FLOATS[:4], FLOAT8),
    "blockwise": (FLOATS[:3], FLOAT8[:2]),
    "mx": (FLOATS[:2], FLOAT8[:2]),
}


def record(tensor):
    data = tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes()
    return {"dtype": str(tensor.dtype), "shape": list(tensor.shape), "hex": data.hex()}


def positions(mesh):
    return itertools.product(*map(range, mesh))


def shard_of(tensor, mesh, placements, position):
    for size, placement, coordinate in zip(mesh, placements, position, strict=True):
        if hasattr(placement, "dim"):
            tensor = placement._split_tensor(tensor, size, with_padding=False)[0][coordinate]
    return tensor


def held_indices(length, dim, mesh, placements, position):
    along = [p if getattr(p, "dim", None) == dim else Replicate() for p in placements]
    indices = torch.arange(length).reshape([1] * dim + [length])
    return shard_of(indices, mesh, along, position).flatten().tolist()


def layout_of(shape, mesh, placements):
    """For each rank: its shape, its offset, and the indices that it holds along each dim."""
    ranks = []
    for position in positions(mesh):
        sizes, offset = _compute_local_shape_and_global_offset(shape, mesh, position, placements)
        held = [held_indices(n, dim, mesh, placements, position) for dim, n in enumerate(shape)]
        ranks.append([list(sizes), list(offset), held])
    return ranks


def draw_layout(rng, most_dims=2):
    mesh_dims = rng.randint(1, 3)
    mesh = [rng.randint(1, [7, 4, 3][mesh_dims - 1]) for _ in range(mesh_dims)]
    shape = [rng.choice([0, 1, 2, 3, 5, 7, 8, 13, 22]) for _ in range(rng.randint(1, most_dims))]
    placements = []
    for _ in mesh:
        dim = rng.randrange(len(shape))
        strided = _StridedShard(dim, split_factor=rng.randint(2, 5))
        placements += rng.choices([Replicate(), Shard(dim), strided], [1, 3, 3])
    return shape, mesh, placements


def layout_case(rng):
    shape, mesh, placements = draw_layout(rng)
    ranks = layout_of(shape, mesh, placements)
    return {"shape": shape, "mesh": mesh, "placements": repr(tuple(placements)), "ranks": ranks}


def edge_values():
    """The limits and ties of every float format, with neighbours that expose double rounding."""
    values = [0.0, 0.5, 1.5, 2.5, 127.9, 128.0, 255.5, 465.0, 61439.0, 1e9, 1e300, math.inf]
    for info in map(torch.finfo, FLOATS[:3] + FLOAT8):
        step = 2.0 ** math.floor(math.log2(info.max)) * info.eps
        values += [info.max, info.tiny, info.tiny * info.eps]
        for tie in [1 + info.eps / 2, info.max + step / 2, info.tiny * info.eps / 2]:
            values += [tie, tie * (1 + 2**-40), tie * (1 + 2**-23), tie * (1 - 2**-23)]
    return torch.tensor([math.nan, *values, *(-v for v in values)], dtype=torch.float64)


def cast_inputs(dtype, random_count):
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype.itemsize == 1:
        return torch.arange(256, dtype=torch.uint8).view(dtype)
    if dtype.is_floating_point:
        edges = edge_values().to(dtype)
    else:
        ties = [2**24 + 1, 2**24 + 2**16 + 1, 2**53 + 1, 2**60 + 2**36 + 1]
        values = [0, 1, 17, 128, 256, 257, 465, 2049, 61440, 65520, 2**31 - 1, 2**63 - 1, *ties]
        edges = torch.tensor([*values, *(-v for v in values), -(2**31), -(2**63)]).to(dtype)
    noise = torch.randint(256, (random_count * dtype.itemsize,), dtype=torch.uint8)
    return torch.cat([edges, noise.view(dtype)])


def castable(tensor, target):
    """A float outside an integer's range has no defined result."""
    if not tensor.is_floating_point() or target not in INTEGERS:
        return tensor
    wide, info = tensor.double(), torch.iinfo(target)
    return wide[(wide > info.min - 1.0) & (wide < info.max + 1.0)].to(tensor.dtype)


def cast_cases(dtype):
    def case(tensor, targets):
        return {"input": record(tensor), "outputs": [record(tensor.to(to)) for to in targets]}

    tensor = cast_inputs(dtype, 8)
    if not dtype.is_floating_point:
        return [case(tensor, DTYPES)]
    to_integers = [case(castable(tensor, target), [target]) for target in INTEGERS]
    return [case(tensor, [*FLOATS, torch.bool]), *to_integers]


def weight(rng, dtype, shape):
    magnitude = rng.choice([1, 1, 1, 0.02, 300, 1e-6, 1e-13, 1e-38, 1e30, 0])
    tensor = torch.randn(shape, dtype=torch.float64) * magnitude
    for special in rng.sample([math.nan, math.inf, -math.inf, -0.0, 1e4], rng.choice([0, 0, 1, 2])):
        tensor.view(-1)[rng.randrange(tensor.numel())] = special
    return tensor.to(dtype)


def quantized(tensor, target, scaling, block):
    """torchao's data and scales. For `blockwise`, it gives the reciprocals of the scales."""
    if scaling == "mx":
        scales, data = to_mx(tensor, target, block[1])
        return data, scales.view(torch.uint8)
    if scaling == "blockwise":
        square = blockwise.torch_blockwise_scale_weight_quant
        function = square if block[0] > 1 else blockwise.torch_blockwise_scale_act_quant_lhs
        return function(tensor, block[1], target)
    rowwise = {"scaling_granularity": ScalingGranularity.AXISWISE, "axiswise_dim": -1}
    result = hp_tensor_to_float8_dynamic(
        tensor, target, LinearMMConfig(), **(rowwise if scaling == "rowwise" else {})
    )
    return result._data, result._scale


def quantize_cases(rng):
    for scaling, (sources, targets) in QUANTIZED_DTYPES.items():
        for _ in range(25):
            shape = [rng.choice([2, 4]), 8]
            tensor = weight(rng, rng.choice(sources), shape)
            block = [1, 8] if scaling == "mx" else [1, 1]
            if scaling == "blockwise":
                block = rng.choice([[2, 2], [1, 2]])
            data, scales = quantized(tensor, rng.choice(targets), scaling, block)
            tensors = {"input": record(tensor), "data": record(data), "scales": record(scales)}
            yield {"scaling": scaling, "block": block, **tensors}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    rng = random.Random(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    golden = {
        "source": f"torch {torch.__version__}, torchao {torchao.__version__}, on a CPU",
        "layouts": [layout_case(rng) for _ in range(100)],
        "casts": [case for dtype in DTYPES for case in cast_cases(dtype)],
        "quantized": list(quantize_cases(rng)),
    }
    output.write_text(json.dumps(golden, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
