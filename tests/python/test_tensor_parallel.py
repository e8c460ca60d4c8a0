"""PyTorch's tensor parallelism over two CPU processes, each with a simulator of its own."""

import copy

import tdm
import torch
from torch import distributed, multiprocessing, nn
from torch.distributed.tensor import Partial, Replicate, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module


def integers(*shape):
    return torch.randint(-1, 2, shape).bfloat16()


def check_placements(mesh):
    a, b, bias, residual = integers(4, 32), integers(16, 32), integers(16), integers(4, 16)
    sums = a.double() @ b.double().T + bias
    cases = [
        ((Replicate(), Shard(0), Shard(0), Shard(1)), "relu", Shard(1)),
        ((Shard(1), Shard(1), Replicate(), Replicate()), None, Partial()),
        ((Shard(0), Replicate(), Replicate(), Shard(0)), "relu", Shard(0)),
        # An activation of partial sums would be wrong, so DTensor has to move the operands first.
        ((Shard(1), Shard(1), Replicate(), Replicate()), "relu", None),
    ]
    for placements, activation, placement in cases:
        pairs = zip((a, b, bias, residual), placements, strict=True)
        *operands, added = (distribute_tensor(each, mesh, [where]) for each, where in pairs)
        c = tdm.gemm(*operands, residual=added, activation=activation)
        assert placement is None or c.placements == (placement,)
        assert torch.equal(
            c.full_tensor().double(), (sums.relu() if activation else sums) + residual
        )


def check_a_column_and_a_row_parallel_layer(mesh):
    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 16)).bfloat16()
    for each in model.parameters():
        each.data = integers(*each.shape)
    exact, x = copy.deepcopy(model).double(), integers(4, 16)
    parallelize_module(
        tdm.accelerate(model), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()}
    )
    with CommDebugMode() as traffic, torch.profiler.profile() as profile:
        y = model(x)
    assert traffic.get_total_counts() == 1
    assert "tdm::gemm" in {event.name for event in profile.events()}
    assert torch.equal(y.double(), exact(x.double()))
    y.sum().backward()
    exact(x.double()).sum().backward()
    for ours, theirs in zip(model.parameters(), exact.parameters(), strict=True):
        assert torch.equal(ours.grad.full_tensor().double(), theirs.grad)


def work(rank, meeting_file):
    distributed.init_process_group("gloo", f"file://{meeting_file}", rank=rank, world_size=2)
    torch.manual_seed(0)
    mesh = init_device_mesh("cpu", (2,))
    check_placements(mesh)
    check_a_column_and_a_row_parallel_layer(mesh)
    distributed.destroy_process_group()


def test_two_processes(simulator, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    multiprocessing.spawn(work, (tmp_path / "meeting",), nprocs=2)
