"""The simulator's conversions against ml_dtypes, for every code, and the modes that affect them."""

import ml_dtypes
import numpy as np
import pytest
from assembly import LANE, execute, pack, read, span, tdm, unpack

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SMALL = {
    "fp8": (ml_dtypes.float8_e4m3fn, 8),
    "bf8": (ml_dtypes.float8_e5m2, 8),
    "fp6": (ml_dtypes.float6_e2m3fn, 6),
    "bf6": (ml_dtypes.float6_e3m2fn, 6),
    "fp4": (ml_dtypes.float4_e2m1fn, 4),
}
WIDE = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
HALVES = np.arange(1 << 16, dtype=np.uint16)
SATURATE = "s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 23, 1), 1\n"


def every_value(wide):
    """All of a 16-bit format. For f32: every bf16, which has all the ties, and both neighbours."""
    if wide != "f32":
        return HALVES.view(WIDE[wide])
    exact = HALVES.astype(np.uint32) << 16
    return np.concatenate([exact, exact + 1, exact - 1]).view(np.float32)


def assert_same(got, wanted):
    """Equal in value and sign. All NaNs count as one."""
    got, wanted = (np.asarray(each).astype(np.float64).ravel() for each in (got, wanted))
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(wanted[got == 0]))


def saturated(values, dtype):
    limit = float(ml_dtypes.finfo(dtype).max)
    return np.where(np.isfinite(values), np.clip(values, -limit, limit), values).astype(dtype)


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("small", SMALL)
def test_scaled_narrowing(small, wide):
    dtype, width = SMALL[small]
    count = 16 if width == 6 else 8
    values = every_value(wide).copy()
    if width < 8:
        values[np.isnan(values)] = 0
    source = span(16, count * 8 * values.itemsize)
    line = f"v_cvt_scalef32_pk{count}_{small}_{wide} {span(0, count * width)}, {source}, 0x40a00000"
    packed = read(execute(line, {16: values.reshape(-1, count)}), 0, np.uint8, count * width // 8)
    # The scale is 5, of which only the exponent counts.
    wanted = (values.astype(np.float32) / 4).astype(dtype)
    assert_same(unpack(packed, width).astype(np.uint8).view(dtype), wanted)


@pytest.mark.parametrize("wide", WIDE)
@pytest.mark.parametrize("small", SMALL)
def test_scaled_widening(small, wide):
    dtype, width = SMALL[small]
    count = 16 if width == 6 else 8
    # One wave for each scale, with every code.
    codes = (np.arange(256 * 32 * count) % (1 << width)).astype(np.uint8).reshape(-1, count)
    scales = np.repeat(np.arange(256, dtype=np.uint8), 32)[:, None]
    result = span(16, count * 8 * np.dtype(WIDE[wide]).itemsize)
    line = f"v_cvt_scale_pk{count}_{wide}_{small} {result}, {span(0, count * width)}, v4"
    got = read(
        execute(line, {0: pack(codes, width), 4: scales.repeat(4, 1)}), 16, WIDE[wide], count
    )
    factors = scales.view(ml_dtypes.float8_e8m0fnu).astype(np.float64)
    assert_same(got, (codes.view(dtype).astype(np.float64) * factors).astype(WIDE[wide]))


@pytest.mark.parametrize(
    ("small", "one", "select", "bytes_"),
    [("fp4", 0x2, 0, (0, 1)), ("fp4", 0x2, 2, (2, 3)), ("fp8", 0x38, 0, (0, 0)),
     ("fp8", 0x38, 3, (1, 1)), ("fp8", 0x38, 6, (3, 3)), ("fp8", 0x38, 8, (0, 1))],
)  # fmt: skip
def test_scales_come_from_one_half_of_the_wave(small, one, select, bytes_):
    scales = np.arange(64, 192, dtype=np.uint8).reshape(32, 4)
    line = f"v_cvt_scale_pk8_f32_{small} v[8:15], {span(0, 8 * SMALL[small][1])}, v4"
    got = execute(f"{line} scale_sel:{select}", {0: np.full(32, one), 4: scales})
    exponents = scales[LANE % 16 + 16 * (select % 2), np.repeat(bytes_, 16)] - 127.0
    assert_same(read(got, 8, np.float32), 2**exponents)


@pytest.mark.parametrize("mode", ["", SATURATE], ids=["plain", "FP16_OVFL"])
@pytest.mark.parametrize(
    ("line", "dtype", "wide"),
    [
        ("v_cvt_pk_fp8_f32 v0.l, v2, v3", ml_dtypes.float8_e4m3fn, "f32"),
        ("v_cvt_pk_bf8_f32 v0.l, v2, v3", ml_dtypes.float8_e5m2, "f32"),
        ("v_cvt_pk_fp8_f16 v0.l, v2", ml_dtypes.float8_e4m3fn, "f16"),
        ("v_cvt_pk_bf8_f16 v0.l, v2", ml_dtypes.float8_e5m2, "f16"),
        ("v_cvt_pk_f16_f32 v0, v2, v3", np.float16, "f32"),
        ("v_cvt_pk_bf16_f32 v0, v2, v3", ml_dtypes.bfloat16, "f32"),
        ("v_cvt_f16_f32 v0.l, v2\n v_cvt_f16_f32 v0.h, v3", np.float16, "f32"),
    ],
)
def test_narrowing_in_pairs(line, dtype, wide, mode):
    values = every_value(wide)
    got = read(execute(mode + line, {2: values.reshape(-1, 2)}), 0, dtype, 2)
    assert_same(got, saturated(values.astype(np.float32), dtype) if mode else values.astype(dtype))


@pytest.mark.parametrize("small", ["fp8", "bf8"])
def test_widening_bytes(small):
    codes = (np.arange(256)[:, None] + [0, 1, 77, 130]).astype(np.uint8)
    values = codes.view(SMALL[small][0])
    lines = f"""
        v_cvt_f32_{small} v1, v0 byte_sel:2
        v_cvt_pk_f32_{small} v[2:3], v0.h
        v_cvt_pk_f16_{small} v4, v0.l
        v_cvt_f16_{small} v5.l, v0 byte_sel:3
        v_cvt_f16_{small} v5.h, v0 byte_sel:1"""
    got = execute(lines, {0: codes})
    assert_same(read(got, 1, np.float32, 3), values[:, [2, 2, 3]])
    assert_same(read(got, 4, np.float16, 4), values[:, [0, 1, 3, 1]])


def test_clamp_makes_fp8_mean_e5m3():
    lines = "v_cvt_f32_fp8_e64 v1, v0 clamp\n v_cvt_pk_fp8_f32 v2.l, v1, 1.0 clamp"
    got = execute(lines, {0: np.arange(255)})
    assert read(got, 1, np.float32)[[1, 0x78, 0xFE], 0].tolist() == [2**-17, 1, 114688]
    assert got[:, 2].tolist() == [0x7800 | code for code in range(255)]


@pytest.mark.parametrize(
    ("line", "dtype"),
    [
        ("v_cvt_sr_fp8_f32 v0, v8, v1", ml_dtypes.float8_e4m3fn),
        ("v_cvt_sr_bf8_f32 v0, v8, v1", ml_dtypes.float8_e5m2),
        ("v_cvt_sr_pk_f16_f32 v0, v8, v8, v1", np.float16),
        ("v_cvt_sr_pk_bf16_f32 v0, v8, v8, v1", ml_dtypes.bfloat16),
        ("v_cvt_scalef32_sr_pk8_bf8_f32 v[0:1], v[8:15], v1, 1.0", ml_dtypes.float8_e5m2),
    ],
)
def test_stochastic_rounding_is_unbiased(line, dtype):
    step = float(ml_dtypes.finfo(dtype).eps)
    seeds = np.arange(256, dtype=np.uint32) * 0x01000100
    got = execute(line, {1: seeds, 8: np.full(256, 1 + step / 4, np.float32)})
    assert sorted(read(got, 0, dtype).astype(float).ravel()) == [1] * 192 + [1 + step] * 64


def test_the_kernel_descriptor_sets_fp16_overflow():
    lines = "v_mul_f16 v1.l, v0.l, v0.l\n v_pk_add_f16 v2, v0, v0"
    inputs = {0: np.full((32, 2), [60000, np.inf], np.float16)}
    for bit, wanted in enumerate([np.inf, 65504]):
        got = execute(lines, inputs, directives=f".amdhsa_fp16_overflow {bit}")
        assert read(got, 1, np.float16, 4)[0].tolist() == [wanted, 0, wanted, np.inf]


@pytest.mark.parametrize(("mode", "steps"), [(0, [1, 1]), (1, [1, 0]), (2, [0, 1]), (3, [0, 0])])
def test_rounding_modes(mode, steps):
    """Three quarters of a unit in the last place are added to 1, and taken from -1."""
    signs = np.resize(np.float32([1, -1]), 32)
    lines = f"s_round_mode {5 * mode}\n v_add_f32 v3, v0, v1\n v_cvt_f16_f32 v4.l, v2"
    got = execute(lines, {0: signs, 1: signs * 3 * 2**-25, 2: signs * (1 + 3 * 2**-12)})
    assert_same(read(got, 3, np.float32)[:2], signs[:2] * (1 + np.array(steps) * 2**-23))
    assert_same(read(got, 4, np.float16)[:2], signs[:2] * (1 + np.array(steps) * 2**-10))


@pytest.mark.parametrize(("mode", "kept"), [(15, [1, 1, 1]), (12, [0, 1, 1]), (3, [1, 0, 0])])
def test_denormal_modes(mode, kept):
    lines = f"""s_denorm_mode {mode}
        v_mul_f32 v2, 1.0, v0\n v_mul_f16 v3.l, 1.0, v0.l\n v_mul_f64 v[4:5], 1.0, v[0:1]"""
    assert execute(lines, {0: np.ones(32, np.int64)})[0, 2:5].tolist() == kept


@pytest.mark.parametrize(
    ("line", "directives", "named"),
    [
        ("s_setreg_imm32_b32 hwreg(HW_REG_WAVE_MODE, 9, 1), 1", "", "bit 9 of the MODE register"),
        ("s_setreg_imm32_b32 hwreg(4, 0, 1), 1", "", "hardware register 4"),
        ("", ".amdhsa_exception_fp_ieee_overflow 1", "traps on floating-point"),
    ],
)
def test_any_other_mode_is_refused_by_name(line, directives, named):
    with pytest.raises(tdm.sim.KernelError, match=named):
        execute(line, directives=directives)
