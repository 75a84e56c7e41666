"""Which differences `rt.check` takes for rounding or for an order of summation."""

import functools

import pytest
import torch
from torch.distributed.tensor import DTensor, Partial, Replicate

import rankcheck.torch as rt
from findings_support import findings_of

MATRIX = torch.ones(4, 3)
check = functools.partial(rt.check, meshes=[2], cases=60)


def whole(x):
    return x.redistribute(placements=[Replicate()]) if isinstance(x, DTensor) else x


def kinds_found(fn, *examples, **options):
    return {finding["kind"] for finding in findings_of(check, fn, *examples, **options)}


def test_a_nan_that_the_branch_for_one_dtype_drops():
    def drops_nan(x):
        if isinstance(x, DTensor) and x.dtype == torch.bfloat16:
            return torch.nan_to_num(whole(x), 0.0, 0.0, 0.0)
        return whole(x).clone()

    assert kinds_found(drops_nan, MATRIX.bfloat16()) == {"nonfinite"}


def test_a_result_that_is_wholly_wrong_but_small_beside_its_input():
    def step(x):
        if isinstance(x, DTensor) and x.dtype == torch.bfloat16:
            return torch.zeros_like(whole(x))
        return whole(x) * 0.01

    assert "wrong-value" in kinds_found(step, MATRIX.bfloat16(), cases=2)


def test_a_nan_that_one_rank_makes_of_its_own_infinity():
    def compensated_sum(x):
        if not isinstance(x, DTensor) or not x.placements[0].is_shard():
            return whole(x).sum()
        own = x.to_local().sum()
        return DTensor.from_local(own + (own - own), x.device_mesh, [Partial()])

    assert kinds_found(compensated_sum, MATRIX, cases=150) == {"nonfinite"}


def test_but_an_infinite_factor_may_meet_any_term():
    def scaled_sum(x, y):
        return x.sum() * whole(y)

    notes = check(scaled_sum, torch.ones(2), torch.ones(3), cases=150).notes
    assert "order-dependent" in {note["kind"] for note in notes}


def test_and_its_nan_may_go_into_a_comparison():
    notes = check(lambda a, b: a * b > 0, MATRIX, MATRIX, cases=300).notes
    assert "order-dependent" in {note["kind"] for note in notes}


def beside(large, change):
    """Zeros, which `change` alters on the ranks, in one result with `large`."""

    def fn(x):
        zeros = whole(x) * 0
        return torch.stack([zeros + large, change(zeros) if isinstance(x, DTensor) else zeros])

    return fn


@pytest.mark.parametrize("tiny", [1e-11, 1e-17])
def test_a_tiny_term_that_a_sum_absorbs_is_rounding(tiny):
    (note,) = check(beside(200, lambda x: x + tiny + 9 - 9 - tiny), torch.ones(2), cases=1).notes
    assert (note["kind"], note["case"]) == ("rounding", {})


def test_a_mask_in_the_result_excuses_no_other_element():
    assert kinds_found(beside(-3e38, lambda x: x + 1e-8), torch.ones(2), cases=1) == {"wrong-value"}


def test_a_result_that_cancels_is_rounding_in_a_branch_for_one_dtype_too():
    def centred_sum(x):
        if x.dtype == torch.bfloat16:
            return (x.float() - x.float().mean()).sum()
        return (x - x.mean()).sum()

    notes = check(centred_sum, torch.ones(6).bfloat16(), meshes=[3]).notes
    assert "rounding" in {note["kind"] for note in notes}


def test_an_infinite_factor_may_reach_only_one_line_of_a_mesh():
    def times_infinity(x):
        if not isinstance(x, DTensor):
            return torch.tensor(torch.inf, dtype=x.dtype)
        row, column = x.device_mesh.get_coordinate()
        term = torch.tensor(0 if row else (1 - column) * torch.inf, dtype=x.dtype)
        return DTensor.from_local(term, x.device_mesh, [Partial(), Partial()])

    notes = check(times_infinity, MATRIX, meshes=[(2, 2)], cases=1).notes
    assert [note["kind"] for note in notes] == ["order-dependent"]


def test_a_nan_that_one_of_pytorchs_kernels_drops_is_a_note():
    """CELU's gradient at NaN is NaN in whole vectors and 1 in the rest, which a shard may be."""
    by_kernel = {torch.float32: 1.0, torch.float64: torch.nan}

    def gradient(x):
        return whole(x) * 0 + (by_kernel[x.dtype] if isinstance(x, DTensor) else torch.nan)

    assert [note["kind"] for note in check(gradient, MATRIX, cases=1).notes] == ["order-dependent"]
