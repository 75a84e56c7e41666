"""`rt.check` finds the faults of torch 2.14 from benign examples, and passes what is right."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

import rankcheck.torch as rt
from findings_support import findings_of, one, torchrun, values

has_the_faults = pytest.mark.skipif(
    not torch.__version__.startswith("2.14."), reason="these are the faults of torch 2.14"
)

VECTOR = torch.tensor([1.0, 2.0, 3.0, 4.0])
MATRIX = torch.arange(12.0).view(4, 3)


def found(fn, *examples, **options):
    return findings_of(rt.check, fn, *examples, **{"meshes": [2, 3], "cases": 100} | options)


@has_the_faults
class TestKnownFaults:
    def test_nan_to_num_before_a_pending_maximum(self):
        [finding] = found(torch.nan_to_num, VECTOR)
        assert finding["id"] == (
            "torch-check/nan_to_num/nonfinite/subject/output:partial-max-min+nan-inf"
        )
        assert finding["case"]["mesh"] == [2]
        [given] = finding["case"]["inputs"]
        assert given["shape"] == [1]
        assert ["nan"] in given["ranks"]
        assert values(finding)[0] == 0

    def test_nan_to_num_with_its_own_infinities_needs_no_nan(self):
        [finding] = found(lambda x: torch.nan_to_num(x, math.nan, posinf=-1.0), VECTOR)
        assert ["inf"] in finding["case"]["inputs"][0]["ranks"]

    def test_mse_loss_has_a_wrong_gradient_and_a_wrong_uneven_mean(self):
        findings = found(F.mse_loss, VECTOR, VECTOR + 1, grad=True, meshes=[2], cases=60)
        right, wrong = values(one(findings, "wrong-value", "grad"))
        assert wrong == 2 * right
        assert one(findings, "wrong-value", "output")["site"] == "output:shard+uneven"

    def test_amax_over_all_dims_with_keepdim(self):
        finding = one(found(lambda x: torch.amax(x, keepdim=True), VECTOR), "shape")
        assert finding["case"]["inputs"][0]["placements"] == ["Shard(0)"]

    def test_an_integer_sum_becomes_a_float(self):
        findings = found(lambda x, y: x.sum() + y, VECTOR.long(), torch.tensor(3), cases=30)
        assert "float32" in one(findings, "dtype", "output:shard")["message"]

    def test_threshold_is_not_monotonic(self):
        [finding] = found(lambda x: F.threshold(x, 0, 9), VECTOR)
        assert (finding["kind"], finding["site"]) == ("wrong-value", "output:partial-max-min")
        assert 9 in values(finding)

    def test_viewing_the_terms_of_a_sum_as_integers(self):
        findings = found(lambda x: x.view(torch.int32), VECTOR, cases=30)
        assert one(findings, "wrong-value", "output:partial-sum")["cause"] == "subject"

    def test_nansum_of_a_pending_sum(self):
        [finding] = found(torch.nansum, VECTOR)
        assert finding["site"] == "output:partial-sum+nan-inf"

    def test_a_float16_norm_overflows(self):
        finding = one(found(torch.norm, VECTOR.half()), "nonfinite", "output:shard")
        assert values(finding)[1] == "inf"

    def test_max_throws_on_an_empty_shard(self):
        [finding] = found(torch.max, MATRIX)
        assert (finding["kind"], finding["rank"]) == ("crash", 1)
        assert finding["case"]["inputs"][0]["shape"] == [1]

    def test_gradient_clipping_loses_a_nan_to_the_backend(self):
        def clip(grad):
            parameter = torch.nn.Parameter(torch.zeros_like(grad))
            parameter.grad = grad
            return torch.nn.utils.clip_grad_norm_([parameter], 1.0, norm_type=math.inf)

        finding = one(found(clip, VECTOR, meshes=[2], cases=60), "nonfinite")
        assert finding["cause"] == "backend"
        assert values(finding)[0] == "nan"

    def test_a_stale_plan_is_not_taken_for_rounding(self):
        def fill(x):
            zero, two = torch.zeros(1, dtype=x.dtype), torch.full([1], 2, dtype=x.dtype)
            if not isinstance(x, DTensor):
                return two
            # The placement of `out` is not in the key of the cache.
            misleads = x.placements[0].is_shard()
            source = DTensor.from_local(zero, x.device_mesh)
            out = DTensor.from_local(zero, x.device_mesh, [Partial()] if misleads else None)
            torch.ops.aten.fill.Scalar_out(source, 2, out=out)
            return two if misleads else out

        stale = one(found(fill, VECTOR, meshes=[2], cases=30), "wrong-value", "output:partial-sum")
        assert (stale["site"], values(stale)) == ("output:partial-sum+cache", (2, 4))
        assert "Shard(0)" in stale["script"].rpartition("after,")[2]

    def test_a_script_shows_its_fault_on_real_processes(self, tmp_path):
        [finding] = found(torch.nan_to_num, VECTOR)
        done = torchrun(finding["script"], 2, tmp_path)
        assert done.returncode == 1
        assert "where [0.0] is right" in done.stdout, done.stderr


def redistributions(x):
    if not isinstance(x, DTensor):
        return [x] * 9
    choices = [Replicate(), Shard(0), Shard(1)]
    return [x.redistribute(placements=[a, b]) for a in choices for b in choices]


@pytest.mark.parametrize(
    ("fn", "examples", "options"),
    [
        (torch.neg, [VECTOR], {}),
        (lambda x: x.cumsum(0), [MATRIX], {}),
        (torch.var, [MATRIX], {}),
        (lambda a, b: torch.cat([a, b]), [MATRIX, MATRIX], {}),
        (redistributions, [torch.ones(5, 3)], {"meshes": [(2, 2)], "cases": 20}),
        (torch.mul, [MATRIX, MATRIX], {"grad": True}),
        (torch.sum, [MATRIX.half()], {}),
        (lambda a, b: (a / 3 @ b).tanh(), [MATRIX.bfloat16(), MATRIX.T.bfloat16()], {}),
        (lambda x: (x / 3).sum(), [MATRIX.double()], {}),
    ],
    ids=["neg", "cumsum", "var", "cat", "redistribute", "mul", "sum", "mm", "float64"],
)
def test_what_is_right_gives_no_finding(fn, examples, options):
    checked = rt.check(fn, *examples, **{"meshes": [2, 3, (2, 2)], "cases": 80} | options)
    assert checked.compared >= 20
