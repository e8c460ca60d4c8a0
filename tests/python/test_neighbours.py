"""A norm and several weights in one GEMM. Expected values come from PyTorch in float64."""

import ml_dtypes
import numpy as np
import pytest
import tdm
import torch
from torch.nn import functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def normal(*shape, device, dtype=torch.bfloat16):
    return torch.randn(shape).to(device, dtype)


def weights(format, n, k, device, dtype=torch.bfloat16):
    """What tdm takes, and its values."""
    values = normal(n, k, device=device, dtype=dtype) / k**0.5
    if format is None:
        return values, values
    held = tdm.Weights.quantise(values, format)
    return held, torch.from_numpy(held.dequantise()).to(device)


def normed(x, gain, eps=1e-6):
    """As Hugging Face's Llama does it, in the type of x."""
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    return gain.to(x.dtype) * (wide * torch.rsqrt(wide.square().mean(-1, True) + eps)).to(x.dtype)


def assert_no_further_than_pytorch(ours, formula, dtype=torch.bfloat16):
    exact, theirs = formula(torch.float64), formula(dtype)
    assert ours.shape == exact.shape
    assert (ours.double() - exact).norm() <= (theirs.double() - exact).norm()


@pytest.mark.parametrize(
    ("format", "m", "k", "split_k", "dtype"),
    [
        (None, 1, 2304, 2, torch.bfloat16),
        (None, 11, 328, 1, torch.float16),
        (None, 2, 1096, 1, torch.bfloat16),
        (None, 40, 5001, 1, torch.bfloat16),
        ("mxfp4", 3, 1312, 2, torch.bfloat16),
        ("fp8_row", 7, 320, 1, torch.bfloat16),
    ],
)
def test_a_norm_has_the_same_bits_fused_or_not(device, format, m, k, split_k, dtype):
    x, gain = normal(m, k, device=device, dtype=dtype), normal(k, device=device, dtype=dtype)
    x *= torch.logspace(-3, 2, m)[:, None].to(x)
    b, values = weights(format, 72, k, device, dtype)
    how = {"norm_eps": 1e-5, "split_k": split_k, "reduce": "fused"}
    c = tdm.gemm(x, b, norm=gain, **how)
    assert_no_further_than_pytorch(c, lambda t: normed(x.to(t), gain, 1e-5) @ values.to(t).T, dtype)
    assert torch.equal(c, tdm.gemm(x, b, norm=gain.float(), **how))  # This gain cannot be fused.


def test_a_norm_keeps_rows_apart(device):
    x, gain = normal(11, 328, device=device, dtype=torch.float16), normal(328, device=device).half()
    b, _ = weights(None, 72, 328, device, torch.float16)
    clean = tdm.gemm(x, b, norm=gain, split_k=1)
    x[3, 5], x[7] = torch.nan, 0
    c = tdm.gemm(x, b, norm=gain, split_k=1)
    others = [0, 1, 2, 4, 5, 6, 8, 9, 10]
    assert c[3].isnan().all() and not c[7].any() and torch.equal(c[others], clean[others])


@pytest.mark.parametrize("format", [None, "nvfp4"])
def test_several_weights_take_one_launch(device, format, launches):
    x, gain = normal(2, 2, 512, device=device), normal(512, device=device)
    held, values = zip(*(weights(format, n, 512, device) for n in (136, 8, 40)), strict=True)
    biases = [normal(136, device=device), None, normal(40, device=device, dtype=torch.float32)]
    for _ in range(2):  # The second call repeats the first one's launch.
        results = tdm.gemm(x, list(held), biases, norm=gain, split_k=2)
        for c, w, bias in zip(results, values, biases, strict=True):
            added = 0 if bias is None else bias
            formula = lambda t: (normed(x.to(t), gain) @ w.to(t).T + added).to(t)  # noqa: B023, E731
            assert_no_further_than_pytorch(c, formula)
    assert len(launches) == 2


def test_lists_of_any_length_and_their_outputs(simulator):
    x = np.arange(-8, 8).reshape(2, 8).astype(ml_dtypes.bfloat16)
    held = [np.full((8, 8), i, ml_dtypes.bfloat16) for i in range(5)]
    expected = [x.astype(np.float32) @ w.astype(np.float32).T for w in held]
    for count in (1, 5):
        out = [np.zeros((2, 8), np.float32) for _ in range(count)]
        results = tdm.gemm(x, held[:count], out=out)
        assert type(results) is tuple and all(a is b for a, b in zip(results, out, strict=True))
        assert np.array_equal(out, expected[:count])
    assert [c.shape for c in tdm.gemm(x[:0], held[:2])] == [(0, 8)] * 2


@pytest.mark.parametrize("format", [None, "nvfp4", "fp8_block"])
def test_a_gate_and_an_up_projection_are_read_where_they_lie(device, format, monkeypatch):
    monkeypatch.setattr(tdm._launch, "joined", None)
    x, gain, residual = (normal(*each, device=device) for each in ((3, 256), (256,), (3, 72)))
    pair = [(*weights(format, 72, 256, device), normal(72, device=device)) for _ in range(2)]
    # Whichever lies first in memory is the gate in one of the two calls.
    for (gate, g, gate_bias), (up, u, up_bias) in pair, pair[::-1]:

        def formula(t, g=g, u=u, biases=(gate_bias, up_bias)):
            h = normed(x.to(t), gain)
            gates, values = (h @ w.to(t).T + b for w, b in zip((g, u), biases, strict=True))
            return functional.silu(gates) * values + residual

        how = {"gated": True, "activation": "silu", "residual": residual}
        c = tdm.gemm(x, [gate, up], [gate_bias, up_bias], norm=gain, **how)
        assert_no_further_than_pytorch(c, formula)


def test_a_pair_that_no_kernel_reads_in_place_is_copied(device):
    x, gate, up = (normal(*each, device=device) for each in ((3, 64), (64, 24), (24, 80)))
    gate, up, bias = gate.T, up[:, :64], normal(48, device=device)
    c = tdm.gemm(x, [gate, up], bias, gated=True)
    linear = functional.linear
    assert_no_further_than_pytorch(
        c, lambda t: (linear(x.to(t), gate.to(t)) + bias[:24]) * (x.to(t) @ up.to(t).T + bias[24:])
    )


def test_gradients_and_compiling(device):
    x, gain, q, k = (normal(*each, device=device) for each in ((3, 64), (64,), (16, 64), (8, 64)))

    def ours(x, gain):
        return torch.cat(tdm.gemm(x, [q, k], norm=gain), 1)

    assert torch.equal(
        torch.compile(ours, fullgraph=True, backend="aot_eager")(x, gain), ours(x, gain)
    )
    given = [each.clone().requires_grad_() for each in (x, gain)]
    exact = [each.double().requires_grad_() for each in (x, gain)]
    ours(*given).square().sum().backward()
    (normed(*exact) @ torch.cat([q, k]).double().T).square().sum().backward()
    for mine, theirs in zip(given, exact, strict=True):
        assert (mine.grad - theirs.grad).norm() < 0.03 * theirs.grad.norm()


def test_refusals(device):
    x, b, gain = (normal(*each, device=device) for each in ((2, 32), (8, 32), (32,)))
    mxfp4 = tdm.Weights.quantise(b, "mxfp4").to(device, repack=False)
    for weights, how, error, words in (
        (b, {"norm": gain[:8]}, ValueError, r"norm has shape \(8,\); it must be \(32,\)"),
        (b, {"norm": gain.double()}, TypeError, "norm is torch.float64"),
        (b, {"norm": gain, "norm_eps": -1}, ValueError, "norm_eps is -1.0"),
        (mxfp4, {"norm": gain, "format": "mxfp4"}, ValueError, "a norm needs A in bf16 or f16"),
        ([], {}, ValueError, "b is a list of 0"),
        ([b, b], {"residual": x}, ValueError, "a residual is given"),
        ([b, b], {"bias": gain[:8]}, TypeError, "bias must be such a list"),
        ([b, mxfp4], {}, TypeError, "must all have one format"),
        ([b, b[:, :8]], {}, ValueError, "K is 32 in a and 8 in b"),
        ([b, b, b], {"gated": True}, TypeError, "b is a list of 3"),
        ([b, b[:4]], {"gated": True}, ValueError, "must have one shape"),
    ):
        with pytest.raises(error, match=words):
            tdm.gemm(x, weights, **how)
