"""The core's quantisation, against the installed torchao."""

import itertools
import math
import random

import pytest
import torch
import torchao
from torch.torch_version import TorchVersion

import torch_answers as answers
from rankcheck import _core
from rankcheck.torch.tensors import DTYPE_NAMES, from_core, to_core
from recordings import assert_reproduced, described, elements, recording

SCALINGS = list(answers.QUANTIZED_DTYPES)


def comparable(tensor, scaling, block):
    """Before 0.19, torchao's MX has other bytes for blocks that are not finite, and for those so
    small that their scale is 2^-127. Such blocks become zeros; the frozen sample covers them."""
    if scaling != "mx" or TorchVersion(torchao.__version__) >= "0.19":
        return tensor
    blocks = tensor.view(-1, block[1])
    amax = blocks.abs().amax(1, keepdim=True)
    return blocks.where(amax.isfinite() & (amax >= 2.0**-111), 0).view(tensor.shape)


def assert_quantized_alike(tensor, target, scaling, block):
    tensor = comparable(tensor, scaling, block)
    data, scales = map(
        from_core, _core.quantize(to_core(tensor), DTYPE_NAMES[target], scaling, *block)
    )
    ours = data, 1 / scales if scaling == "blockwise" else scales
    for mine, theirs in zip(ours, answers.quantized(tensor, target, scaling, block), strict=True):
        assert mine.dtype == theirs.dtype
        mine, theirs = mine.flatten(), theirs.contiguous().flatten()
        same = (mine.view(torch.uint8) == theirs.view(torch.uint8)).view(len(mine), -1).all(1)
        wrong = (~same & ~(mine.double().isnan() & theirs.double().isnan())).nonzero()[:3, 0]
        assert not len(wrong), (wrong, elements(mine[wrong]), elements(theirs[wrong]), target)


@pytest.mark.parametrize("scaling", SCALINGS[1:])
def test_every_16_bit_maximum_gives_torchaos_scale_and_bytes(scaling):
    torch.manual_seed(0)
    sources, targets = answers.QUANTIZED_DTYPES[scaling]
    for source, target in itertools.product(sources, targets):
        maxima = answers.cast_inputs(source, 2**14)
        if source.itemsize == 2:
            maxima = torch.arange(2**16).to(torch.int16).view(source)
        rows = maxima[:, None] * (2 * torch.rand(len(maxima), 4) - 1).to(source)
        rows[:, 1] = maxima
        assert_quantized_alike(rows, target, scaling, [1, 4])


def draw_weight(rng, scaling):
    """A weight, its float8 dtype and its block. torchao takes only whole blocks."""
    sources, targets = answers.QUANTIZED_DTYPES[scaling]
    blocks = {"blockwise": [[2, 2], [4, 4], [1, 4]], "mx": [[1, 4], [1, 32]]}
    block = rng.choice(blocks.get(scaling, [[1, 1]]))
    shape = [side * rng.randint(1, 5) for side in block]
    return answers.weight(rng, rng.choice(sources), shape), rng.choice(targets), block


@pytest.mark.parametrize("scaling", SCALINGS)
def test_random_weights_give_torchaos_scales_and_bytes(scaling):
    rng = random.Random(scaling)
    torch.manual_seed(0)
    for _ in range(300):
        tensor, target, block = draw_weight(rng, scaling)
        assert_quantized_alike(tensor, target, scaling, block)


@pytest.mark.parametrize("scaling", SCALINGS)
def test_gathered_shards_hold_torchaos_bytes_of_the_whole(scaling, tmp_path):
    rng = random.Random(scaling)
    torch.manual_seed(1)

    def case(tensor, target, block, settings):
        tensor = comparable(tensor, scaling, block)
        data, _ = answers.quantized(tensor, target, scaling, block)
        _, mesh, placements = answers.draw_layout(rng) if settings else (None, [2], ["Shard(0)"])
        args = {"scaling": scaling, **settings}
        given = described(tensor, placements)
        return recording("float8-gather", mesh, given, args, [data] * math.prod(mesh))

    cases = []
    for _ in range(60):
        tensor, target, block = draw_weight(rng, scaling)
        sizes = {"blockwise": {"block": block}, "mx": {"block": block[1]}}.get(scaling, {})
        cases.append(case(tensor, target, block, {"dtype": str(target), **sizes}))
    # With no settings, the defaults must be torchao's.
    block = [1, 32] if scaling == "mx" else [128, 128]
    cases.append(case(torch.randn(128, 256).bfloat16(), torch.float8_e4m3fn, block, {}))
    assert_reproduced(cases, tmp_path)
