"""The first use of PyTorch may lie inside `torch.compile`, however early tdm was imported.

Each test starts a Python of its own, since the order of imports is what is tested.
"""

import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = """
import tdm
{early}
import torch
{late}
torch._dynamo.config.error_on_recompile = True
compiled = torch.compile({function}, fullgraph=True, backend="aot_eager")
for _ in range(2):
    result = compiled(x, w)
assert torch.equal({result}, expected), result
"""
OPERANDS = """
x, w = (torch.randint(-2, 3, (rows, 32), device="{device}").bfloat16() for rows in (4, 16))
expected = (x.float() @ w.float().T).bfloat16()
"""


def check(device, function, early="", late="", result="result"):
    late = OPERANDS.format(device=device) + late
    text = PROGRAM.format(early=early, late=late, function=function, result=result)
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def test_gemm_and_experts(device):
    late = "ids = torch.zeros_like(x[:, :1]).int()\nexpected *= 2"
    check(device, "lambda x, w: tdm.experts(x, w[None], ids)[:, 0] + tdm.gemm(x, w)", late=late)


def test_a_file_that_was_compiled_before_torch_was_imported(device):
    early = f"kernels = tdm.compile({str(Path(__file__).with_name('own_kernels.hip'))!r})"
    late = """
def doubled(x, w):
    out = torch.empty_like(x.float())
    kernels.scale(x.float(), out, 2.0)
    return out
expected = 2 * x.float()
"""
    check(device, "doubled", early, late)


@pytest.mark.usefixtures("simulator")
def test_dtensor(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    late = """
from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
store = torch.distributed.HashStore()
torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
mesh = init_device_mesh("cpu", (1,))
x, w = distribute_tensor(x, mesh, [Replicate()]), distribute_tensor(w, mesh, [Shard(0)])
"""
    check("cpu", "lambda x, w: tdm.gemm(x, w)", late=late, result="result.to_local()")
