"""What `rt.check` compares, and how it treats its arguments. The faults here are planted."""

import collections
import functools
import types
import warnings

import numpy
import pytest
import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

import rankcheck
import rankcheck.torch as rt
from findings_support import findings_of, one, torchrun, values

VECTOR = torch.tensor([1.0, 2.0, 3.0, 4.0])
check = functools.partial(rt.check, meshes=[2], cases=25)


def gathered(x):
    return x.redistribute(placements=[Replicate()]) if isinstance(x, DTensor) else x


def locally(fn, x):
    """Applies `fn` to each rank's part, as if that were right."""
    if not isinstance(x, DTensor):
        return fn(x)
    local = fn(x.to_local())
    return DTensor.from_local(local, x.device_mesh, x.placements, shape=x.shape, stride=x.stride())


def only_on_ranks(change):
    return lambda x: change(gathered(x)) if isinstance(x, DTensor) else x


@pytest.mark.parametrize(
    ("change", "kind"),
    [
        (lambda x: x.double(), "dtype"),
        (lambda x: x.unsqueeze(0), "shape"),
        (lambda x: (x, x), "shape"),
        (lambda x: locally(lambda part: part + dist.get_rank(), x), "replica-divergence"),
        (lambda x: x * float("inf"), "nonfinite"),
        (lambda x: x.to_local()[99], "crash"),
        (lambda x: dist.barrier() if dist.get_rank() else x, "deadlock"),
    ],
)
def test_each_kind_of_difference_is_found(change, kind):
    assert {f["kind"] for f in findings_of(check, only_on_ranks(change), VECTOR, cases=2)} == {kind}


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.bfloat16, 2**-7), (torch.float32, 2**-23), (torch.float64, 2**-20)]
)
def test_a_fault_as_small_as_rounding_is_not_excused(dtype, error):
    scaled = only_on_ranks(lambda x: x * (1 + error))
    assert {f["kind"] for f in findings_of(check, scaled, VECTOR.to(dtype), cases=2)} == {
        "wrong-value"
    }


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_rounding_is_a_note_even_in_a_cast_of_the_function(dtype):
    def roundabout(x):
        return ((gathered(x) / 7 + 9).bfloat16().to(dtype) - 9) * 7 if isinstance(x, DTensor) else x

    assert "rounding" in {
        note["kind"] for note in check(roundabout, VECTOR.to(dtype), cases=1).notes
    }


def test_a_fault_in_the_branch_for_one_dtype_is_not_excused():
    doubled = only_on_ranks(lambda x: x * 2 if x.dtype == torch.bfloat16 else x * 1)
    findings = findings_of(check, doubled, VECTOR.bfloat16(), cases=2)
    assert {finding["kind"] for finding in findings} == {"wrong-value"}
    assert not any("cache" in finding["site"] for finding in findings)


def test_a_nan_from_one_term_is_not_excused_without_an_infinity():
    def normalised(x):
        """Divides each term of a pending sum by itself, unless all are zero."""
        if not isinstance(x, DTensor) or x.placements != (Partial(),):
            return x * 1
        nonzero = x.full_tensor() != 0
        return locally(lambda term: torch.where((term == 0) & nonzero, torch.nan, term), x)

    finding = one(findings_of(check, normalised, VECTOR, cases=100), "nonfinite")
    assert finding["site"] == "output:partial-sum"


def test_integers_are_compared_exactly():
    through_float = only_on_ranks(lambda x: x.float().long())
    findings = findings_of(check, through_float, VECTOR.long(), cases=100)
    assert {f["kind"] for f in findings} == {"wrong-value"}


def test_an_effect_in_place_is_compared():
    def zero_unless_distributed(x):
        if not isinstance(x, DTensor):
            x.zero_()

    findings = findings_of(check, zero_unless_distributed, VECTOR, cases=1)
    assert values(one(findings, "wrong-value", "input")) == (0, 1)
    assert VECTOR.tolist() == [1, 2, 3, 4]


class Holder:
    def __init__(self, value):
        self.me, self.layers = self, [types.SimpleNamespace(value=value)]


class Slotted:
    __slots__ = ("_hidden",)


class Callable(Slotted):
    __slots__ = ("labels",)

    def __init__(self, value):
        self._hidden, self.labels = value, numpy.array(["a"])

    def __call__(self):
        return self._hidden


@pytest.mark.parametrize(
    "wrap", [Holder, Callable, torch.Tensor.numpy, lambda x: iter([x]), lambda x: {x.item()}]
)
def test_a_result_is_compared_however_it_is_wrapped(wrap):
    def total(x, held):
        return wrap((held(x).to_local() if isinstance(x, DTensor) else x).nan_to_num().max())

    assert check(total, VECTOR, gathered).compared > 0
    findings = findings_of(check, total, VECTOR, lambda x: x)
    assert "output" in {finding["site"].partition(":")[0] for finding in findings}


@pytest.mark.parametrize("batch", [collections.OrderedDict, collections.namedtuple("Batch", "x")])
def test_tensors_in_ordered_dicts_and_named_tuples_are_distributed(batch):
    def squared(given):
        return locally(torch.square, given["x"] if isinstance(given, dict) else given.x)

    assert findings_of(check, squared, batch(x=VECTOR))


def test_gradients_are_compared_only_on_request():
    def doubled_gradient(x):
        y = gathered(x) * 1
        if isinstance(y, DTensor) and y.requires_grad:
            y.register_hook(lambda grad: 2 * grad)
        return y

    assert check(doubled_gradient, VECTOR, cases=1).compared > 0
    findings = findings_of(check, doubled_gradient, VECTOR, grad=True)
    assert values(one(findings, "wrong-value", "grad")) == (1, 2)


def test_gradients_pass_through_a_function_that_works_in_place():
    assert check(lambda x: x.mul_(2), VECTOR, grad=True).compared > 0


def test_rejected_variations_are_dropped_and_counted():
    checked = check(lambda x: x.view(2, 2), VECTOR)
    assert checked.compared > 0
    assert checked.dropped == one(checked.notes, "refused", "dropped")["count"] > 0


def test_indices_stay_usable_and_other_arguments_pass_through():
    def pick(tensors, dim):
        return gathered(tensors["table"]).index_select(dim, gathered(tensors["index"]))

    examples = {"table": torch.eye(4), "index": torch.tensor([3, 0, 2])}
    assert check(pick, examples, 0).compared >= 25


def test_a_seed_decides_the_search():
    def run(seed):
        findings = findings_of(
            check, lambda x: locally(torch.exp, x), VECTOR, seed=seed, name="exp"
        )
        return [(f["id"], f["count"], f["case"]) for f in findings]

    assert run(5) == run(5)
    assert [found[0] for found in run(6)] == [
        "torch-check/exp/wrong-value/subject/output:partial-sum"
    ]


def test_the_generator_and_the_warning_filters_are_left_alone():
    state, filters = torch.get_rng_state(), list(warnings.filters)
    with pytest.raises(rankcheck.Unsupported, match="draws random numbers"):
        check(torch.rand_like, VECTOR, cases=2)
    assert torch.equal(state, torch.get_rng_state())
    assert filters == warnings.filters


def test_a_function_that_dtensor_always_declines_does_not_pass():
    with pytest.raises(rankcheck.Unsupported, match=r"mixed torch\.Tensor and DTensor"):
        check(lambda x: x + torch.ones(x.shape[0], 2, 1), VECTOR, cases=3)


def test_a_plain_operand_in_one_branch_does_not_pass_as_declined():
    def padded(x):
        return torch.cat([x, torch.zeros(2)])[:-2] if len(x) % 2 else x * 1

    with pytest.raises(rankcheck.Unsupported, match="in some cases the function mixes"):
        check(padded, VECTOR)


@pytest.mark.parametrize(
    ("use", "run_check"),
    [(torch.add, False), (lambda x, y: y.view(len(x)), False), (lambda x, y: y, True)],
    ids=["add", "view", "run_check"],
)
def test_a_shape_that_from_local_guesses_wrongly_is_a_crash_and_no_refusal(use, run_check):
    def residual(x):
        if not isinstance(x, DTensor):
            return use(x, x)
        x = x.redistribute(placements=[Shard(0)])
        y = DTensor.from_local(x.to_local(), x.device_mesh, x.placements, run_check=run_check)
        return use(x, y)

    finding = one(findings_of(check, residual, VECTOR), "crash")
    assert finding["case"]["inputs"][0]["shape"][0] % 2 == 1


def test_an_op_whose_shape_depends_on_values_is_declined():
    with pytest.raises(rankcheck.Unsupported, match="nonzero"):
        check(lambda x: x[x > 0], VECTOR, cases=2)


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        ([3], {}, "at least one must be a tensor"),
        ([VECTOR.cfloat()], {}, "example 0: is torch.complex64"),
        ([VECTOR, VECTOR], {}, "the plain call rejects the examples"),
        ([VECTOR.long()], {"grad": True}, "has no gradients"),
        ([VECTOR], {"meshes": [0]}, "meshes"),
        ([VECTOR], {"cases": 0}, "cases"),
        ([VECTOR], {"seed": -1}, "seed"),
        ([VECTOR], {"profile": "mpi"}, "mpi"),
    ],
)
def test_bad_arguments_are_named(examples, options, message):
    with pytest.raises(rankcheck.BadInput, match=message):
        check(torch.neg, *examples, **options)


class Shift(torch.nn.Module):
    def __init__(self, by):
        super().__init__()
        self.by = by

    def forward(self, x):
        return locally(lambda part: part + self.by, x)


def test_a_script_carries_closures_classes_and_helpers_to_real_processes(tmp_path):
    shift, scale = Shift(torch.tensor(1.0)), 2
    unused, fn = (lambda x: x), (lambda x, times=scale: shift(x) * times)
    finding = one(findings_of(check, fn, VECTOR), "wrong-value")
    assert unused(1) and values(finding) == (2, 4)
    done = torchrun(finding["script"], 2, tmp_path)
    assert done.returncode == 1
    assert "output has [4.0] where [2.0] is right" in done.stdout, done.stderr


def test_a_script_passes_once_the_fault_is_repaired(tmp_path):
    finding = one(findings_of(check, Shift(1), VECTOR), "wrong-value")
    repaired = finding["script"].replace("locally(lambda part: part + self.by, x)", "x + self.by")
    done = torchrun(repaired, 2, tmp_path)
    assert (done.returncode, done.stdout.count("no fault")) == (0, 2), done.stderr


def defined_by(script):
    definitions = {"__name__": __name__}
    exec(script.rpartition("\nshow(")[0], definitions)
    return definitions


def test_a_function_without_a_source_file_is_written_out_too():
    scope = {"locally": locally, "torch": torch}
    exec("def typed(x): return locally(torch.exp, x)", scope)
    script = one(findings_of(check, scope["typed"], VECTOR), "wrong-value")["script"]
    assert torch.equal(defined_by(script)["typed"](VECTOR), VECTOR.exp())


def test_a_script_holds_a_cached_helper_and_sees_the_last_digits_of_a_number():
    @functools.cache
    def error(on_ranks):
        return on_ranks * 2**-25

    def count(x):
        return len(x) + error(isinstance(x, DTensor))

    script = defined_by(one(findings_of(check, count, VECTOR), "wrong-value")["script"])
    assert script["count"](VECTOR) == 4
    assert list(script["differences"]("output", 1 + 2**-25, 1.0, 2**-26))


def test_a_nan_that_another_kernel_of_the_plain_call_gives_too_is_a_note():
    def skipping_zeros(dtypes):
        return lambda x: (
            torch.zeros_like(x) if type(x) is torch.Tensor and x.dtype in dtypes else x.sin() * 0
        )

    options = {"meshes": [2], "cases": 40}
    checked = rt.check(skipping_zeros([torch.float32]), torch.ones(4), **options)
    assert "order-dependent" in [note["kind"] for note in checked.notes]
    always = skipping_zeros([torch.float32, torch.float64])
    assert {f["kind"] for f in findings_of(rt.check, always, torch.ones(4), **options)} == {
        "nonfinite"
    }


def test_dims_of_length_one_do_not_all_grow_into_a_huge_input():
    sizes = []

    def fn(x, bias):
        sizes.append(x.numel())
        if x.shape[0] != x.shape[-1]:
            raise ValueError("the dims differ")
        return bias.clone()

    rt.check(fn, torch.ones(1, 1, 1, 1, 1), torch.ones(1), meshes=[2], cases=150)
    assert 1 < max(sizes) <= 65536
