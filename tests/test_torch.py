"""The installed package with PyTorch, on the simulator and on a GPU where there is one."""

import pytest
import tdm
import torch

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def integers(*shape, device, dtype=torch.bfloat16):
    values = torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape)))
    return values.to(device, dtype)


def reference(a, b, bias=0):
    return a.double() @ b.double().mT + bias


@on_each_device
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("reduce", ["workspace", "fused"])
def test_a_linear_layer(device, dtype, reduce):
    a, b, bias = (integers(*s, device=device, dtype=dtype) for s in [(2, 3, 600), (40, 600), [40]])
    c = tdm.gemm(a, b, bias, split_k=2, reduce=reduce)
    assert torch.equal(c, reference(a, b, bias).to(dtype))


@on_each_device
def test_views_batches_and_out(device):
    a = integers(3, 5, 80, device=device)[:, :, 8:79]
    b = integers(1, 9, 71, device=device).expand(3, 9, 71)
    whole = torch.full((3, 5, 12), 7.0, device=device)
    tdm.gemm(a, b, out=whole[..., :9])
    assert torch.equal(whole[..., :9], reference(a, b).float())
    assert torch.all(whole[..., 9:] == 7)


@on_each_device
def test_it_compiles_without_a_break(device):
    b = integers(24, 64, device=device)
    backend = "inductor" if device == "cuda" else "aot_eager"
    layer = torch.compile(lambda a: tdm.gemm(a, b).relu(), fullgraph=True, backend=backend)
    for rows in (3, 5, 8):
        a = integers(rows, 64, device=device)
        assert torch.equal(layer(a), reference(a, b).relu().bfloat16())


@on_each_device
def test_wrong_arguments(device):
    a = integers(8, 8, device=device)
    with pytest.raises(TypeError, match="both must be bfloat16"):
        tdm.gemm(a.float(), a)
    with pytest.raises(ValueError, match="b is on meta"):
        tdm.gemm(a, a.to("meta"))
    with pytest.raises(RuntimeError, match="no gradient"):
        tdm.gemm(a, a.clone().requires_grad_())


@needs_gpu
def test_a_gpu_tensor_is_never_copied():
    a = integers(8, 8, device="cuda")
    with pytest.raises(ValueError, match=r"b has strides \(1, 8\)"):
        tdm.gemm(a, a.T)
    with pytest.raises(ValueError, match="out overlaps an input"):
        tdm.gemm(a, a, out=a)


@needs_gpu
@pytest.mark.parametrize("reduce", ["workspace", "fused"])
def test_a_graph_replays_it(reduce):
    a, b = integers(16, 2048, device="cuda"), integers(96, 2048, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = tdm.gemm(a, b, out_dtype=torch.float32, split_k=4, reduce=reduce)
    for _ in range(3):
        a += 1
        graph.replay()
        assert torch.equal(c, reference(a, b).float())
