"""The Python package, with NumPy. ml_dtypes is the outside reference for the small formats."""

import os
import sys

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, require_python_module, run
from formulas import epilogue

require_python_module()
sys.path.insert(0, str(BUILD / "python"))
import tdm  # noqa: E402

RANDOM = np.random.default_rng(2)
BF16 = ml_dtypes.bfloat16
ELEMENTS = {
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
    "fp6": ml_dtypes.float6_e2m3fn,
    "bf6": ml_dtypes.float6_e3m2fn,
    "fp4": ml_dtypes.float4_e2m1fn,
}

pytestmark = pytest.mark.usefixtures("only_the_installed_pack")


def integers(*shape):
    return RANDOM.integers(-3, 4, shape).astype("f4")


def test_a_linear_layer():
    a, b, bias = integers(2, 3, 600), integers(40, 600), integers(40)
    c = tdm.gemm(a.astype(BF16), b.astype(BF16), bias, split_k=2, reduce="fused")
    assert c.dtype == BF16
    assert np.array_equal(c, (a @ b.T + bias).astype(BF16))


def test_batches_strides_and_out():
    a, b = integers(3, 70, 5).astype("f2").transpose(0, 2, 1), integers(3, 9, 70).astype("f2")
    out = np.zeros((3, 5, 18), "f4")[..., ::2]
    assert tdm.gemm(a, b, out=out) is out
    assert np.array_equal(out, a @ b.transpose(0, 2, 1))
    assert tdm.gemm(a[0, :0], b[0]).shape == (0, 9)


@pytest.mark.parametrize("gated", [False, True, "interleaved"])
def test_the_epilogue_on_weights_that_are_k_by_n(gated):
    a, stored, bias = integers(5, 72), integers(72, 24), integers(24)
    residual = integers(12 if gated else 24)
    flags = {"alpha": 0.125, "activation": "silu", "gated": gated}
    c = tdm.gemm(
        a.astype(BF16), stored.astype(BF16).T, bias, residual=residual, out_dtype="f4", **flags
    )
    np.testing.assert_allclose(c, epilogue(a @ stored, bias, residual, **flags), 1e-5, 1e-5)


def test_an_empty_sum_leaves_the_bias():
    empty = np.zeros((2, 0), "f2")
    assert tdm.gemm(empty, empty, np.float32([-1, 2]), activation="relu").tolist() == [[0, 2]] * 2


def test_a_limit_and_the_squared_relu():
    a, gate, up = integers(5, 72), integers(12, 72), integers(12, 72)
    pair = [each.astype(BF16) for each in (gate, up)]
    c = tdm.gemm(a.astype(BF16), pair, gated=True, activation="relu2", limit=10, out_dtype="f4")
    assert np.array_equal(c, (a @ gate.T).clip(0, 10) ** 2 * (a @ up.T).clip(-10, 10))


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="a sanitizer reserves terabytes")
def test_calls_do_not_use_up_the_address_space():
    script = """if True:
        import resource, numpy as np, tdm
        a = np.ones((4, 8), "f2")
        tdm.gemm(a, a)
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (512 << 20),) * 2)
        for _ in range(300):
            assert (tdm.gemm(a, a) == 8).all()
    """
    run(sys.executable, "-B", "-c", script, cwd=BUILD / "python")


HALF = np.zeros((4, 8), "f2")


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (TypeError, "both must be bfloat16", (HALF.astype("f4"), HALF)),
        (TypeError, "b is or holds a value of type int", (HALF, [[1]])),
        (TypeError, "bias is float64", (HALF, HALF, np.zeros(4))),
        (ValueError, "K is 8 in a and 4 in b", (HALF, HALF.T)),
        (ValueError, r"bias has shape \(3,\)", (HALF, HALF, HALF[0, :3])),
        (ValueError, "out has shape", (HALF, HALF, None, HALF)),
    ],
)
def test_wrong_arguments(error, message, arguments):
    with pytest.raises(error, match=message):
        tdm.gemm(*arguments)


def codes(packed, bits):
    spread = np.unpackbits(packed, axis=-1, bitorder="little").reshape(len(packed), -1, bits)
    return np.packbits(spread, axis=-1, bitorder="little")[..., 0]


def every_value(dtype, bits):
    values = np.arange(2**bits, dtype="u1").view(dtype).astype("f4")
    return np.unique(values[np.isfinite(values)])


def with_ties(values):
    ties = (values[1:] + values[:-1]) / 2
    return np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])


@pytest.mark.parametrize("name", ELEMENTS)
def test_every_element_code_and_tie(name):
    dtype, bits = ELEMENTS[name], int(name[-1])
    values = with_ties(every_value(dtype, bits))
    blocks = np.full((len(values), 32), values.max(), "f4")
    blocks[:, 1] = values
    elements, scales = tdm.quantise(blocks * 8, name)
    assert np.all(scales == 130)
    assert np.array_equal(codes(elements, bits), blocks.astype(dtype).view("u1"))


def test_every_scale_code():
    powers = np.arange(253, dtype="u1").view(ml_dtypes.float8_e8m0fnu).astype("f4")
    _, scales = tdm.quantise(np.outer(powers, np.full(32, 4, "f4")))
    assert np.array_equal(scales[:, 0], np.arange(253))
    wanted = every_value(ml_dtypes.float8_e4m3fn, 7)
    wanted = np.concatenate([wanted, (wanted[1:] + wanted[:-1]) / 2])
    _, scales = tdm.quantise(np.outer(wanted, np.full(16, 3)), "fp4", "e4m3", 16, factor=0.5)
    assert np.array_equal(scales[:, 0], wanted.astype(ml_dtypes.float8_e4m3fn).view("u1"))


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("ocp", [127, 127, 127]), ("even", [127, 127, 128]), ("round-up", [127, 128, 128])],
)
def test_scale_rules(rule, expected):
    _, scales = tdm.quantise(np.outer([6, 6.5, 7], np.ones(32)), scale_rule=rule)
    assert scales[:, 0].tolist() == expected


def test_ties_zeros_and_what_is_not_finite():
    blocks = np.zeros((4, 32), "f4")
    blocks[0, :2] = 6, 2.5
    blocks[2:, 5] = np.inf, np.nan
    assert tdm.quantise(blocks, ties="away").elements[0, 0] == 0x57
    elements, scales = tdm.quantise(blocks)
    assert elements[0, 0] == 0x47
    assert scales[:, 0].tolist() == [127, 0, 255, 255]
    assert not elements[1:].any()
    with pytest.raises(ValueError, match="columns is 33; it must be a multiple of the block"):
        tdm.quantise(np.ones(33))


@pytest.mark.parametrize(
    ("layout", "split", "order"),
    [
        ("weights", (16, 16, 16, 16), (0, 2, 1, 3)),
        ("activations", (128, 2, 2, 128), (0, 2, 1, 3)),
        ("scales_block32", (8, 32, 64, 4), (0, 2, 1, 3)),
        ("scales_block16", (8, 32, 32, 8), (0, 2, 1, 3)),
        ("scales_gfx950", (8, 2, 16, 32, 2, 4), (0, 3, 5, 2, 4, 1)),
    ],
)
def test_preshuffled_layouts(layout, split, order):
    matrix = RANDOM.integers(0, 256, (256, 256), "u1")
    assert np.array_equal(tdm.shuffle(matrix, layout), matrix.reshape(split).transpose(order).flat)
    ragged = matrix[:37, :13]
    assert np.array_equal(tdm.unshuffle(tdm.shuffle(ragged, layout), layout, (37, 13)), ragged)


def test_descriptors():
    fields = {"element_bytes": 2, "tensor_dims": [np.int64(64)], "tile_dims": [32]}
    words = tdm.descriptor.encode(fields)
    assert words["group1"][:4] == ["0x00010000", "0x00400000", "0x00000000", "0x00200000"]
    dwords = [int(word, 16) for word in words["group0"] + words["group1"]]
    assert tdm.descriptor.decode(dwords)["tile_dims"] == [32]
    assert tdm.descriptor.check(words) == []
    (found,) = tdm.descriptor.check(fields | {"workgroup_mask": 6}, cluster=(2, 1))
    assert (found.id, found.severity, found.value) == ("mask-outside-cluster", "error", 6)
    with pytest.raises(ValueError, match="tile_dim0 is 65536; it must be 0 to 65535"):
        tdm.descriptor.encode(fields | {"tile_dims": [65536]})
