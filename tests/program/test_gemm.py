"""tdm gemm, plan, bench, tune and selftest."""

import json
import os
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from conftest import BUILD, TOOLS, refusal, run, tdm, tdm_json
from safetensors.numpy import save_file

RANDOM = np.random.default_rng(1)
A, B, BIAS = (RANDOM.integers(-3, 4, shape).astype("f4") for shape in ((5, 300), (37, 300), 37))
ON_SIM = ("gemm", "--device", "sim")
FILES = (*ON_SIM, "--a", "a.npy", "--b", "b.npy", "--out", "c.npy")


def save(a=A, b=B):
    np.save("a.npy", a)
    np.save("b.npy", b)


def test_the_headline_shape():
    output = tdm(*ON_SIM, "--shape", "16x2112x7168").stdout
    assert "tdm simulator (gfx1250)" in output
    assert "against float64: ok" in output


@pytest.mark.parametrize("flags", ["--reduce workspace", "--reduce fused", "--multicast"])
def test_files_give_the_exact_product(flags):
    save()
    np.save("v.npy", BIAS)
    tdm(*FILES, "--bias", "v.npy", "--out-type", "f32", "--split-k", 2, *flags.split())
    assert np.array_equal(np.load("c.npy"), A @ B.T + BIAS)


@pytest.mark.parametrize(
    "stored",
    [np.asfortranarray(A), A.astype(">f8"), A.astype("i1"), A.astype(ml_dtypes.bfloat16)],
    ids=["fortran", "big-endian", "int8", "bf16"],
)
def test_npy_as_it_is_saved(stored):
    save(stored)
    tdm(*FILES, "--format", "f16", "--out-type", "f16")
    assert np.load("c.npy").dtype == np.float16
    assert np.array_equal(np.load("c.npy"), A @ B.T)


def test_safetensors_and_rounding_to_bf16():
    save_file({"x": 5 * A, "layer.0.weight": B.astype(ml_dtypes.bfloat16)}, "m.safetensors")
    tdm(*ON_SIM, "--a", "m.safetensors:x", "--b", "m.safetensors:layer.0.weight", "--out", "c.npy")
    assert np.array_equal(np.load("c.npy"), (5 * A @ B.T).astype(ml_dtypes.bfloat16).astype("f4"))
    assert "no tensor 'y'" in refusal(*ON_SIM, "--a", "m.safetensors:y", "--b", "m.safetensors:x")


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4", "nvfp4"])
@pytest.mark.parametrize("layout", [[], ["--preshuffle"]])
def test_scaled_formats_keep_what_they_can_hold(name, layout):
    a, b = A[:, :288].copy(), B[:, :288].copy()
    a[:, ::16] = b[:, ::16] = 6
    save(a, b)
    tdm(*FILES, "--format", name, "--out-type", "f32", *layout)
    assert np.array_equal(np.load("c.npy"), a @ b.T)


@pytest.mark.parametrize(
    "shape",
    ["4x2880x512", "16x2112x7168", "32x4096x512", "32x2880x512", "64x7168x2048", "256x3072x1536"],
)
def test_fused_quantisation(shape):
    done = tdm("--json", *ON_SIM, "--shape", shape, "--format", "bf16_mxfp4")
    assert json.loads(done.stdout)["error"]["wrong"] == 0
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--shape 0x4x4", "M is 0; it must be 1 to 67108864"),
        ("--shape 4x67108865x4", "N is 67108865; it must be 1 to 67108864"),
        ("--shape 4x4", "it must be MxNxK"),
        ("--shape 4x4x48 --format mxfp4", "K is 48; it must be a multiple of the block, 32"),
        ("--shape 4x4x64 --format mxfp4 --device nvidia", "Hopper has no block-scaled"),
        ("--a absent.npy --b b.npy", "cannot read absent.npy"),
        ("--a cut.npy --b b.npy", "cut.npy: the file is truncated"),
        ("--a a.npy --b turned.npy", "K is 300 in A and 37 in B"),
        ("--a a.npy --b b.npy --bias a.npy", "it must have N = 37 values"),
    ],
)
def test_bad_input_leaves_the_output_alone(arguments, message):
    save()
    np.save("turned.npy", B.T)
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-1])
    Path("c.npy").write_text("earlier")
    assert message in refusal("gemm", "--out", "c.npy", *arguments.split())
    assert Path("c.npy").read_text() == "earlier"


@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="there is an AMD card")
def test_no_card_is_said():
    assert "there is no gfx1250 here" in refusal("gemm", "--shape", "4x4x4", "--device", "amd")


CARD = """
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <cstring>
hipError_t hipGetDeviceProperties(hipDeviceProp_t* all, int) {
  std::strcpy(all->name, "a mock card");
  std::strcpy(all->gcnArchName, ARCH);
  all->multiProcessorCount = 256;
  return hipSuccess;
}
hipError_t hipRuntimeGetVersion(int* version) { return *version = MAJOR * 10000000, hipSuccess; }
"""


def as_a_card(architecture="gfx1250", major=7):
    """The simulator behind another name, as a real runtime would stand."""
    flags = [f'-DARCH="{architecture}"', f"-DMAJOR={major}", f"-I{TOOLS['hip_include']}"]
    run(TOOLS["cxx"], "-xc++", "-shared", "-fPIC", *flags, "-", "-o", "card.so", input=CARD)
    preload = f"{Path('card.so').resolve()} {BUILD}/lib/libtdm_sim.so"
    return {**os.environ, "LD_PRELOAD": preload, "ASAN_OPTIONS": "verify_asan_link_order=0"}


def test_a_real_card_needs_the_workarounds():
    on_card = ("gemm", "--shape", "4x4x4", "--device", "amd")
    card = as_a_card()
    if not TOOLS["workarounds"]:
        assert "lacks gfx1250's errata workarounds" in refusal(*on_card, env=card)
        on_card += ("--allow-unpatched-compiler",)
    assert "a mock card" in tdm(*on_card, env=card).stdout
    assert "is a gfx942; tdm kernels need a gfx1250" in refusal(*on_card, env=as_a_card("gfx942"))
    assert "version 6, too old for gfx1250" in refusal(*on_card, env=as_a_card(major=6))


@pytest.mark.parametrize("command", [["bench"], ["tune", "--out", "table.csv"]])
def test_the_simulator_is_never_timed(command):
    message = refusal(*command, "--shapes", "-", "--device", "sim", input="M,N,K\n1,1,1\n")
    assert "timing needs a real GPU" in message


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffM,N,K\r\n16,64,128\r\n",
        "k;note;n;m\n\n;;;\n128;a, b;64;16\n",
        'My shapes\n"M"\t"N"\t"K"\n16.0\t 64\t128',
    ],
)
def test_shape_lists_as_they_are_saved(text):
    Path("shapes.csv").write_text(text, newline="")
    (plan,) = tdm_json("plan", "--shapes", "shapes.csv")
    assert (plan["M"], plan["N"], plan["K"]) == (16, 64, 128)


def test_an_ambiguous_number_is_refused():
    message = refusal("plan", "--shapes", "-", input="M;N;K\n16;2.112;128\n")
    assert "line 2: n is '2.112', which may be a thousands separator" in message


def test_the_planner_says_why():
    assert "bound by" in tdm("plan", "--shape", "16x2112x7168", "--explain").stdout


def test_the_selftest_passes_and_keeps_risks_for_later():
    tdm("selftest", "--device", "sim", "--out", "report.json")
    checks = json.loads(Path("report.json").read_text())["checks"]
    outcomes = {check["name"]: check["outcome"] for check in checks}
    assert outcomes["gemm-fused"] == "passed"
    assert outcomes["load-of-64-kib"] == "skipped"
    assert set(outcomes.values()) == {"passed", "observed", "skipped"}
