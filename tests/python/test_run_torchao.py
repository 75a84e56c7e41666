"""torchao's float8 all-gather under FSDP2, unmodified, and with a hook that pads."""

import pytest
import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torchao.float8 import Float8LinearConfig, convert_to_float8_training
from torchao.float8.fsdp_utils import WeightWithDynamicFloat8CastTensor as Float8Weight

import rankcheck.torch as rt
from run_support import only_finding, place_of, states


def float8_linear(rows, columns, gathers_float8):
    model = nn.Sequential(nn.Linear(columns, rows, bias=False, dtype=torch.bfloat16))
    with torch.no_grad():
        ramp = torch.linspace(0.5, 2, rows)[:, None]
        model[0].weight.copy_(ramp * torch.linspace(-1, 0.7, columns))
    config = Float8LinearConfig(enable_fsdp_float8_all_gather=gathers_float8, emulate=True)
    return convert_to_float8_training(model, config=config)


def step(model, columns):
    output = model(torch.linspace(-1, 2, 2 * columns).view(2, columns).bfloat16())
    output.sum().backward()
    return output


def sharded_step(rows, columns):
    def train(rank, size):
        model = fully_shard(
            float8_linear(rows, columns, True), mesh=init_device_mesh("cpu", (size,))
        )
        return step(model, columns), model[0].weight.grad.full_tensor()

    return train


def assert_matches_one_process(rows, columns, world_size):
    model = float8_linear(rows, columns, False)
    output = step(model, columns)
    for sharded_output, gradient in rt.run(sharded_step(rows, columns), world_size):
        assert torch.equal(sharded_output, output)
        # The average of equal bfloat16 gradients rounds at every rank.
        torch.testing.assert_close(gradient, model[0].weight.grad, rtol=world_size / 256, atol=0)


def test_a_4096_by_1024_weight_gives_unequal_messages_at_three_ranks():
    finding = only_finding(sharded_step(4096, 1024), 3)
    assert (finding["kind"], finding["site"]) == ("collective-mismatch", "all_gather")
    place = place_of(step, "output = model")
    assert states(finding) == {
        "0-1": f"all_gather sends {1366 * 1024} float8_e4m3fn, expects 4196352 at {place}",
        "2": f"all_gather sends {1364 * 1024} float8_e4m3fn, expects 4190208 at {place}",
    }


def test_the_same_weight_is_right_at_four_ranks():
    assert_matches_one_process(4096, 1024, 4)


def test_an_empty_shard_crashes_its_rank_and_strands_the_other():
    finding = only_finding(sharded_step(1, 128), 2)
    assert (finding["kind"], finding["rank"]) == ("crash", 1)
    assert "max()" in finding["message"]
    assert states(finding)["0"].startswith("waits for rank 1: all_reduce(max) sends 1 bfloat16")


@pytest.fixture
def padding_hook(monkeypatch):
    before = Float8Weight.fsdp_pre_all_gather

    def pad(self, mesh, outer_size, outer_stride, module, mp_policy):
        missing = -(-outer_size[0] // mesh.size()) - len(self._tensor)
        padded = nn.functional.pad(self._tensor, (0, 0, 0, missing))
        return before(Float8Weight(padded, self._linear_mm_config, self._dtype), mesh)

    monkeypatch.setattr(Float8Weight, "fsdp_pre_all_gather", pad)


@pytest.mark.usefixtures("padding_hook")
@pytest.mark.parametrize("world_size", range(1, 9))
@pytest.mark.parametrize("shape", [(4096, 1024), (1, 128)], ids=str)
def test_a_hook_that_pads_is_right_at_every_world_size(shape, world_size):
    assert_matches_one_process(*shape, world_size)
