"""The ready-made checks of a module and its sharding."""

import functools

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.distributed.tensor import DTensor, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

import rankcheck
import rankcheck.torch as rt
from findings_support import findings_of, one, torchrun

BATCH = torch.linspace(-1, 1, 12).view(3, 4)


def mlp():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 5))


def fsdp(module, mesh):
    fully_shard(module, mesh=mesh)


def tensor_parallel(module, mesh):
    parallelize_module(module, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})


def both(module, mesh):
    tensor_parallel(module, mesh["tp"])
    fully_shard(module, mesh=mesh["dp"])


def ddp(module, mesh):
    return nn.parallel.DistributedDataParallel(module, process_group=mesh.get_group())


class TestModule:
    @pytest.mark.parametrize(
        ("shard", "options"),
        [
            (fsdp, {"meshes": [1, 3, 8]}),
            (ddp, {"meshes": [3]}),
            (tensor_parallel, {"meshes": [2, 3]}),
            (both, {"meshes": [(2, 2)], "dims": ("dp", "tp")}),
        ],
    )
    def test_right_shardings_pass(self, shard, options):
        module = mlp()
        assert rt.check_module(module, shard, BATCH, **options).compared == len(options["meshes"])
        assert all(type(p) is nn.Parameter and p.grad is None for p in module.parameters())

    def test_a_parameter_that_fsdp_ignores_misses_the_other_batches(self):
        def forgetful(module, mesh):
            fully_shard(module, mesh=mesh, ignored_params={module[0].bias})

        [finding] = findings_of(rt.check_module, mlp(), forgetful, BATCH, meshes=[1, 2, 3])
        assert (finding["kind"], finding["count"]) == ("replica-divergence", 2)
        assert "grad[0.bias]" in finding["message"]
        assert finding["case"]["mesh"] == [2]

    def test_gradients_that_are_summed_and_not_averaged(self, tmp_path):
        def summing(module, mesh):
            fully_shard(module, mesh=mesh).set_gradient_divide_factor(1.0)
            module.set_force_sum_reduction_for_comms(True)

        [finding] = findings_of(rt.check_module, mlp(), summing, BATCH, meshes=[2])
        assert (finding["kind"], finding["site"]) == ("wrong-value", "grad")
        done = torchrun(finding["script"], 2, tmp_path)
        assert "FAULT on rank 0: grad[0.bias] has" in done.stdout, done.stderr

    def test_heads_that_do_not_divide_are_a_crash_and_no_reason_to_skip(self):
        def by_columns(module, mesh):
            parallelize_module(module, mesh, {"0": ColwiseParallel(use_local_output=False)})

        module = nn.Sequential(nn.Linear(4, 8), nn.Unflatten(1, (2, 4)))
        [finding] = findings_of(rt.check_module, module, by_columns, BATCH, meshes=[1, 2, 4])
        assert (finding["kind"], finding["case"]["mesh"]) == ("crash", [4])

    def test_mixed_precision_is_rounding(self):
        def mixed(module, mesh):
            policy = MixedPrecisionPolicy(torch.bfloat16, output_dtype=torch.float32)
            fully_shard(module, mesh=mesh, mp_policy=policy)

        checked = rt.check_module(mlp(), mixed, BATCH, meshes=[3])
        assert {note["kind"] for note in checked.notes} == {"rounding"}

    def test_gradients_that_are_never_averaged_show_on_a_constant_batch(self):
        def unsynchronised(module, mesh):
            wrapped = ddp(module, mesh)
            wrapped.register_comm_hook(None, noop_hook)
            return wrapped

        findings = findings_of(rt.check_module, mlp(), unsynchronised, torch.ones(3, 4), meshes=[2])
        one(findings, "replica-divergence", "grad")

    def test_the_float8_all_gather_hook_fails_only_on_uneven_rows(self):
        float8 = pytest.importorskip("torchao.float8")
        config = float8.Float8LinearConfig(enable_fsdp_float8_all_gather=True, emulate=True)
        module = float8.convert_to_float8_training(
            nn.Sequential(nn.Linear(16, 16, bias=False)), config=config
        )
        check = functools.partial(rt.check_module, module, fsdp, torch.eye(16), grad=False)
        assert check(meshes=[2, 4]).compared == 2
        [finding] = findings_of(check, meshes=[2, 3])
        assert finding["case"]["mesh"] == [3]


class TestOptimizer:
    def test_adamw_passes(self):
        assert rt.check_optimizer(mlp(), fsdp, torch.optim.AdamW, meshes=[1, 4]).compared == 2

    def test_muon_differs_only_by_the_rounding_of_its_own_casts(self):
        module = nn.Linear(5, 7, bias=False)
        checked = rt.check_optimizer(module, fsdp, torch.optim.Muon, meshes=[2], steps=1)
        assert [note["kind"] for note in checked.notes] == ["rounding"]

    def test_a_step_that_normalises_each_shard_is_wrong(self):
        class Normalised:
            def __init__(self, parameters):
                self.parameters = parameters

            @torch.no_grad()
            def step(self):
                for p in self.parameters:
                    p, grad = (t.to_local() if isinstance(t, DTensor) else t for t in (p, p.grad))
                    p -= 1e-4 * grad / grad.norm()

        [finding] = findings_of(rt.check_optimizer, mlp(), fsdp, Normalised, meshes=[1, 2])
        assert (finding["kind"], finding["count"]) == ("wrong-value", 1)


def gate(width):
    return nn.Linear(width, 1, bias=False)


def single_rows_by_columns(module, mesh):
    def placement(p):
        by_columns = p.ndim == 2 and p.shape[0] == 1 and p.shape[1] % mesh.size() == 0
        return Shard(1 if by_columns else 0)

    fully_shard(module, mesh=mesh, shard_placement_fn=placement)


class OwnerStep:
    """Sends each gradient to its owner and back, in all-to-alls that assume equal shards."""

    def __init__(self, parameters):
        self.parameters = parameters

    @torch.no_grad()
    def step(self):
        for p in self.parameters:
            if not isinstance(p, DTensor):
                p -= p.grad / p.grad.abs().max()
                continue
            size, local = dist.get_world_size(), p.grad.to_local()
            sent = local.flatten().repeat(size)
            owned = torch.empty_like(sent)
            dist.all_to_all_single(owned, sent)
            dist.all_to_all_single(sent, owned / owned.abs().max())
            p.to_local().sub_(sent[: local.numel()].view_as(local))


def from_first_row(parameter):
    """One piece, which starts at the shard's first row."""
    mesh, [placement] = parameter.device_mesh, parameter.placements
    rows = -(-parameter.shape[0] // mesh.size())
    first = min(rows * mesh.get_local_rank(), parameter.shape[0]) if placement.dim == 0 else 0
    return [(first * parameter.shape[1:].numel(), 0, parameter.to_local().numel())]


class TestSingleRowGate:
    def test_sharding_by_rows_breaks_the_equal_split(self):
        [finding] = findings_of(rt.check_optimizer, gate(128), fsdp, OwnerStep, meshes=[2])
        assert finding["kind"] in ("collective-mismatch", "crash")

    def test_sharding_by_columns_repairs_it_where_the_width_divides(self):
        check = functools.partial(rt.check_optimizer, gate(128), single_rows_by_columns, OwnerStep)
        assert check(meshes=[2, 4]).compared == 2
        assert findings_of(check, meshes=[2, 3])[0]["case"]["mesh"] == [3]

    def test_the_repair_breaks_a_sender_that_assumes_rows(self, tmp_path):
        assert rt.check_transfer_plan(gate(128), fsdp, from_first_row, meshes=[2]).compared == 1
        [finding] = findings_of(
            rt.check_transfer_plan, gate(128), single_rows_by_columns, from_first_row, meshes=[2]
        )
        assert finding["id"] == "transfer-plan/from_first_row/coverage/subject/pieces"
        assert "ranks 0 and 1 both claim elements [0, 64)" in finding["message"]
        done = torchrun(finding["script"], 2, tmp_path)
        assert "pieces[weight] has [nan" in done.stdout, done.stderr

    @pytest.mark.parametrize(
        "shards", [(fsdp, single_rows_by_columns), (single_rows_by_columns, fsdp)]
    )
    def test_a_checkpoint_of_one_layout_loads_under_the_other(self, shards):
        assert rt.check_checkpoint(gate(128), *shards, meshes=[2, 3]).compared == 4


class TestTransferPlan:
    def test_rows_are_right_at_every_world_size(self):
        assert rt.check_transfer_plan(mlp(), fsdp, from_first_row).compared == 8 * 4

    def test_the_script_shows_pieces_that_are_all_published_twice(self, tmp_path):
        def twice(parameter):
            return 2 * from_first_row(parameter)

        [finding] = findings_of(rt.check_transfer_plan, nn.Linear(2, 2), fsdp, twice, meshes=[2])
        done = torchrun(finding["script"], 2, tmp_path)
        assert "FAULT on rank 0: pieces[" in done.stdout, done.stderr

    def test_swapped_pieces_are_found_even_where_all_weights_are_zero(self):
        def swapped(parameter):
            [(start, _, count)] = from_first_row(parameter)
            return [(parameter.numel() - start - count, 0, count)]

        module = nn.Linear(2, 2, bias=False)
        nn.init.zeros_(module.weight)
        one(findings_of(rt.check_transfer_plan, module, fsdp, swapped, meshes=[2]), "wrong-value")


def test_a_checkpoint_that_loses_bits_is_wrong():
    def narrow(_module, state, *_):
        state.update({name: value.bfloat16().float() for name, value in state.items()})

    def lossy(module, mesh):
        fsdp(module, mesh)
        module.register_state_dict_post_hook(narrow)

    one(findings_of(rt.check_checkpoint, mlp(), lossy, fsdp, meshes=[2]), "wrong-value", "loaded")


@pytest.mark.skipif(not torch.__version__.startswith("2.14."), reason="a fault of torch 2.14")
def test_uneven_columns_under_fsdp_save_but_do_not_load():
    def columns_then_fsdp(module, mesh):
        parallelize_module(module, mesh["tp"], ColwiseParallel())
        fully_shard(module, mesh=mesh["dp"])

    findings = findings_of(
        rt.check_checkpoint,
        lambda size: nn.Linear(1, size),
        columns_then_fsdp,
        meshes=[(3, 2)],
        dims=("dp", "tp"),
    )
    [finding] = findings
    assert (finding["site"], finding["case"]["args"]["size"]) == ("loaded", 7)
    assert finding["global_index"] == [6, 0]


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([BATCH.T], {}, "the unsharded run fails"),
        ([BATCH], {"meshes": [(2, 2)]}, "does not name each dim"),
        ([BATCH], {"sizes": [1]}, "needs a function"),
        ([BATCH], {"data_dims": ["tp"]}, "'tp' is not among"),
    ],
)
def test_bad_arguments_are_named(inputs, options, message):
    with pytest.raises(rankcheck.BadInput, match=message):
        rt.check_module(mlp(), fsdp, *inputs, **options)
