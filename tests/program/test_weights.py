"""tdm gemm on the layers of quantised checkpoints."""

import json
from pathlib import Path

import numpy as np
import pytest
from checkpoints import VARIANTS, layer, save, whole_numbers
from conftest import refusal, tdm, tdm_json
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e4m3fnuz

SHAPE = 200, 352
GEMM = "gemm", "--device", "sim", "--a", "a.npy", "--out", "c.npy", "--out-type", "f32"


@pytest.fixture(autouse=True)
def a(in_an_empty_folder):
    np.save("a.npy", whole_numbers(3, SHAPE[1]))
    return np.load("a.npy")


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_layout_is_multiplied_exactly(a, variant):
    tensors, format, values = layer(variant, SHAPE)
    save("m.safetensors", tensors)
    for wide, name in ("bf16", next(iter(tensors))), ("f16", "x"):
        report = tdm_json(*GEMM, "--b", f"m.safetensors:{name}", "--format", wide)
        assert report["plan"]["format"] == f"{wide}+{format}"
        assert np.array_equal(np.load("c.npy"), a @ values.T)


def test_a_sharded_checkpoint_opens_only_the_layers_shards(a):
    tensors, _, values = layer("nvfp4", SHAPE)
    Path("model").mkdir()
    shards = {name: f"{i}.safetensors" for i, name in enumerate(tensors)}
    for name, shard in shards.items():
        save(f"model/{shard}", {name: tensors[name]})
    index = Path("model/model.safetensors.index.json")
    index.write_text(json.dumps({"weight_map": shards | {"y.weight": "absent.safetensors"}}))
    for path in (index, "model"):
        tdm(*GEMM, "--b", f"{path}:x.weight")
        assert np.array_equal(np.load("c.npy"), a @ values.T)
    assert "absent.safetensors" in refusal(*GEMM, "--b", "model:y.weight")


def test_an_unusual_block_needs_the_config(a):
    tensors, _, _ = layer("fp8_block", SHAPE)
    scales = tensors["x.weight_scale_inv"] = np.arange(1, 13, dtype=np.float32).reshape(3, 4)
    save("m.safetensors", tensors)
    assert "weight_block_size in config.json" in refusal(*GEMM, "--b", "m.safetensors:x")
    Path("config.json").write_text('{"quantization_config": {"weight_block_size": [96, 96]}}')
    tdm(*GEMM, "--b", "m.safetensors:x")
    values = tensors["x.weight"].astype(float) * scales.repeat(96, 0).repeat(96, 1)[:200, :352]
    assert np.array_equal(np.load("c.npy"), a @ values.T)


def without(name):
    return lambda tensors: tensors.pop(name)


def changed(name, change):
    return lambda tensors: tensors.update({name: change(tensors.get(name))})


def added(name):
    return changed(name, lambda _: np.ones(4, np.float32))


@pytest.mark.parametrize(
    ("variant", "damage", "words"),
    [
        ("fp8_block", without("x.weight_scale_inv"), "no tensor 'x.weight_scale_inv'"),
        (
            "fp8_block",
            changed("x.weight_scale_inv", lambda s: s[:, :2].copy()),
            "it must be [2, 3]",
        ),
        (
            "fp8_block",
            changed("x.weight_scale_inv", lambda s: s.T.copy()),
            "'x.weight_scale_inv' is",
        ),
        ("fp8_block", changed("x.weight", lambda w: w.view(float8_e4m3fnuz)), "FNUZ"),
        ("fp8_row", changed("x.weight_scale", lambda s: s[1:]), "[200, 1] for rows"),
        ("fp8_row", changed("x.weight", lambda w: w.view(np.int8)), "integer schemes"),
        ("mxfp4", without("x_scales"), "no tensor 'x_scales'"),
        ("mxfp4", changed("x_scales", lambda s: s[:, 1:].copy()), "it must be [200, 11]"),
        ("nvfp4", without("x.weight_scale"), "no tensor 'x.weight_scale'"),
        ("nvfp4", without("x.weight_scale_2"), "no tensor 'x.weight_scale_2'"),
        ("nvfp4", added("x.weight_scale_2"), "it must be one value"),
        ("nvfp4", added("x.pre_quant_scale"), "a pre_quant_scale"),
        ("nvfp4", changed("x.weight_scale", lambda s: s.view(np.uint8)[:, :11].copy()), "NVFP4"),
        ("nvfp4", added("x.qweight"), "AWQ"),
        ("nvfp4", added("x.g_idx"), "GPTQ"),
    ],
)
def test_what_could_be_misread_is_refused_by_name(variant, damage, words):
    tensors, _, _ = layer(variant, SHAPE)
    damage(tensors)
    save("m.safetensors", tensors)
    assert words in refusal(*GEMM, "--b", "m.safetensors:x")
    assert not Path("c.npy").exists()


def test_a_nan_scale_earns_a_warning_with_its_place(a):
    tensors, _, values = layer("nvfp4", SHAPE)
    save("m.safetensors", tensors)
    assert "warning" not in tdm(*GEMM, "--b", "m.safetensors:x").stderr
    tensors["x.weight_scale"][7, 3] = np.nan
    save("m.safetensors", tensors)
    assert "'x.weight_scale' holds NaN at [7, 3]" in tdm(*GEMM, "--b", "m.safetensors:x").stderr
    values[7, 48] = np.nan
    assert np.array_equal(np.load("c.npy"), a @ values.T, equal_nan=True)


def test_the_flag_must_agree_with_the_file():
    save("m.safetensors", layer("mxfp4", SHAPE)[0])
    assert "already quantised" in refusal(*GEMM, "--b", "m.safetensors:x", "--weights", "nvfp4")


@pytest.mark.parametrize("weights", ["fp8_block", "fp8_row", "mxfp4", "nvfp4"])
def test_float_weights_are_quantised_first(a, weights):
    b = whole_numbers(*SHAPE, seed=2) * 1.5
    np.save("b.npy", b)
    assert "exact" in tdm(*GEMM, "--b", "b.npy", "--weights", weights).stdout
    assert np.array_equal(np.load("c.npy"), a @ b.T)


def test_fp8_block_quantises_both_sides_by_blocks():
    random = np.random.default_rng(3)
    a = (
        (random.normal(size=(5, 300)) * np.repeat([1e-6, 1, 1e4], 100))
        .astype(bfloat16)
        .astype(np.float32)
    )
    np.save("a.npy", a)
    tensors, _, values = layer("fp8_block", (200, 300))
    save("m.safetensors", tensors)
    tdm(*GEMM, "--b", "m.safetensors:x", "--format", "fp8_block")
    for first in range(0, 300, 128):
        block = a[:, first : first + 128]
        scale = 2 ** np.ceil(np.log2(np.abs(block).max(1, keepdims=True) / 448))
        block[...] = (block / scale).astype(float8_e4m3fn).astype(np.float32) * scale
    assert np.all(np.abs(np.load("c.npy") - a @ values.T) <= 2**-21 * np.abs(a) @ np.abs(values.T))
