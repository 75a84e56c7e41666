"""Quantising and folding large tensors, against torch on the same bytes."""

from collections.abc import Iterator

import torch
from measure import Line, Programs, against, best_seconds, figure, require

FLOAT8 = torch.float8_e4m3fn
LARGEST = torch.finfo(FLOAT8).max


def our_seconds(
    programs: Programs, benchmark: str, given: torch.Tensor, right: torch.Tensor
) -> float:
    given.view(torch.uint8).numpy().tofile(programs.scratch / "input")
    seconds = programs.library_seconds(benchmark)
    output = (programs.scratch / "output").read_bytes()
    require(output == right.flatten().view(torch.uint8).numpy().tobytes(), f"{benchmark} is wrong")
    return seconds


def quantize(weight: torch.Tensor) -> torch.Tensor:
    """torchao's tensorwise recipe."""
    scale = (LARGEST / weight.abs().max().double().clamp(min=1e-12)).float()
    return weight.float().mul_(scale).clamp_(-LARGEST, LARGEST).to(FLOAT8)


def cast(programs: Programs) -> Iterator[Line]:
    weight = torch.randn(4096, 4096).bfloat16()
    right, compiled, out = quantize(weight), torch.compile(quantize), weight.to(FLOAT8)
    require(torch.equal(compiled(weight).float(), right.float()), "torch.compile is wrong")
    billions = weight.numel() / 1e9
    ours = billions / our_seconds(programs, "quantize_weight", weight, right)
    name, unit = "amax, scale and cast of [4096, 4096] bfloat16", "G elements/s"
    for peer, function, target in [
        ("torch's cast alone", lambda: out.copy_(weight), 2),
        ("torch.compile", lambda: compiled(weight), None),
        ("torch eager", lambda: quantize(weight), None),
    ]:
        yield against(name, ours, unit, peer, billions / best_seconds(function), target)


def torch_fold(terms: torch.Tensor, out: torch.Tensor, wide: torch.Tensor) -> torch.Tensor:
    """Allocates nothing. torch cannot add float8, so that goes through `wide` at every hop."""
    for rank in range(1, len(terms)):
        running = out if rank > 1 else terms[0]
        if out.dtype == FLOAT8:
            out.copy_(wide[0].copy_(running).add_(wide[1].copy_(terms[rank])))
        else:
            torch.add(running, terms[rank], out=out)
    return out


def fold(dtype: str, programs: Programs) -> Iterator[Line]:
    terms = torch.randn(8, 4 << 20).to(getattr(torch, dtype))
    out, wide = torch.empty_like(terms[0]), torch.empty(2, terms.size(1))
    theirs = best_seconds(lambda: torch_fold(terms, out, wide))
    ours = our_seconds(programs, f"sum_of_8/{dtype}", terms, out)

    # Far more than the caches hold, whatever the dtype.
    words = torch.arange(32 << 20)
    bandwidth = words.nbytes / our_seconds(programs, "read_memory", words, words.sum())
    share = terms.nbytes / ours / bandwidth
    billions = terms.numel() / 1e9
    peer = "torch by way of float32" if terms.dtype == FLOAT8 else "torch"
    line = against(f"Sum of 8 x 4M {dtype}", billions / ours, "G inputs/s", peer, billions / theirs)
    line.ours += f", {share:.0%} of {figure(bandwidth / 1e9)} GB/s"
    line.target, line.met = "2x, or 70%", theirs / ours >= 2 or share >= 0.7
    yield line
