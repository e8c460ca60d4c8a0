"""Programs and files of every release still compile, run and open.

The programs come from the repository's history. tests/compatibility holds files that the released
program wrote, and a C caller.
"""

import csv
import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    BUILD,
    CUDA,
    GEMM_LIBRARY,
    HIP,
    OWN_PACK,
    ROOT,
    TOOLS,
    example,
    require_python_module,
    run,
    tdm,
    tdm_json,
)

FILES = ROOT / "tests/compatibility"
CMAKE = Path(TOOLS["cmake"])
FIRST, SECOND = "e674805", "f55b2f6"
FIRST_EXAMPLES = (
    "01_copy 02_transpose 03_embedding_gather 04_expert_scatter 05_multicast 06_rmsnorm "
    "07_small_gemm 08_broken_pipeline"
)
LATER_EXAMPLES = "09_split_k_gemm 10_softmax_product 11_own_epilogue 12_paged_attention"
EXAMPLES = [(release, name) for release in (FIRST, SECOND) for name in FIRST_EXAMPLES.split()]
EXAMPLES += [(SECOND, name) for name in LATER_EXAMPLES.split()]


@pytest.fixture(scope="module", params=[FIRST, SECOND])
def released(request, tmp_path_factory):
    """The files of a release."""
    folder = tmp_path_factory.mktemp(request.param)
    archive = "git", "-C", ROOT, "archive", "-o", folder / "all.tar", request.param
    if run(*archive, status=None).returncode:
        pytest.skip(f"this checkout's history lacks the release {request.param}")
    run(CMAKE, "-E", "tar", "xf", "all.tar", cwd=folder)
    return folder


def only(release):
    return pytest.mark.parametrize("released", [release], indirect=True)


def blocks(released, page, language):
    text = (released / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(("released", "name"), EXAMPLES, indirect=["released"])
def test_the_examples(released, name):
    source = released / f"examples/{name}.hip"
    run(*HIP, "--offload-arch=gfx1250", "-O2", "-DMENDED", "-c", source, "-o", "example.o")
    libraries = GEMM_LIBRARY, TOOLS["hip_library"], f"-Wl,-rpath,{BUILD}/lib"
    run(TOOLS["cxx"], "example.o", *libraries, "-o", "example")
    assert "are right" in tdm("sim", "--strict", "--", "./example").stdout


@pytest.mark.skipif(CUDA is None, reason="there is no nvcc")
@only(SECOND)
@pytest.mark.parametrize("name", ["examples/05_multicast.hip", "tests/consumer/tutorial.hip"])
def test_they_compile_for_hopper(released, name):
    run(*CUDA, "-c", released / name, "-o", "kernel.o")


def test_a_cmake_project(released):
    run(CMAKE, "--install", BUILD, "--prefix", "prefix")
    compiler = TOOLS["hip"].split(";")[0]
    options = f"-DCMAKE_PREFIX_PATH={Path('prefix').resolve()}", f"-DTDM_HIP_COMPILER={compiler}"
    run(CMAKE, "-S", released / "tests/consumer", "-B", "out", "-G", TOOLS["generator"], *options)
    is_first = released.name.startswith(FIRST)
    writing_files = [] if is_first else ["my_descriptors_accept", "my_budget_accept"]
    run(CMAKE, "--build", "out", "--target", "all", *writing_files)
    output = run(CMAKE.with_name("ctest"), "--test-dir", "out", "--output-on-failure").stdout
    assert output.count(" Passed ") == (3 if is_first else 5)


@pytest.mark.parametrize("header", ["released", "current"])
def test_a_c_program(released, header):
    include = (released if header == "released" else ROOT) / "gemm/include"
    run(TOOLS["cxx"], "-xc", "-std=c99", f"-I{include}", "-c", FILES / "caller.c")
    libraries = GEMM_LIBRARY, TOOLS["hip_library"], f"-Wl,-rpath,{BUILD}/lib"
    run(TOOLS["cxx"], "caller.o", *libraries, "-o", "caller")
    tdm("sim", "--strict", "--", "./caller")
    assert b"libtdm_gemm_gfx1250.so.1\0" in Path("caller").read_bytes()


def test_python_callers(released):
    require_python_module()
    every_keyword = """
out = np.zeros((16, 64), "f4")
tdm.gemm(x, weight, None, out, out_dtype="f4", split_k=2, reduce="workspace", batch_invariant=True,
         clusters=False, table=None)
assert np.all(out == 512)
"""
    pages = [page.name for page in released.glob("docs/*.md")]
    programs = [code for page in pages for code in blocks(released, page, "python")]
    if released.name.startswith(FIRST):
        programs = ["\n".join([*blocks(released, "python.md", "python"), every_keyword])]
    assert programs
    for code in programs:
        run(sys.executable, "-B", "-c", code, cwd=BUILD / "python")


@pytest.mark.parametrize(
    "command", [c for c in (FILES / "commands.txt").read_text().splitlines() if c[0] != "#"]
)
def test_command_lines(command):
    np.save("a.npy", np.ones((3, 64), "f4"))
    np.save("v.npy", np.ones(3, "f4"))
    Path("shapes.csv").write_text("M,N,K\n16,64,128\n")
    words = command.format(files=FILES, copy=example("01_copy")).split()
    if words[0] in ("bench", "tune"):
        assert "timing needs a real GPU" in tdm(*words, status=2).stderr
    else:
        assert json.loads(tdm("--json", *words).stdout)


# How many of the rows the second release followed. The others name kernels that it no longer had.
ROWS_FOLLOWED = {"gfx1250 bf16": 14, "gfx1250 mxfp4": 6, "sm_90 bf16": 250}


@pytest.mark.parametrize("kind", ROWS_FOLLOWED)
def test_a_tuning_table_that_names_every_released_kernel(kind):
    arch, inputs = kind.split()
    table = FILES / "tuning_table.csv"
    rows = [r for r in csv.DictReader(table.open()) if (r["arch"], r["format"]) == (arch, inputs)]
    shapes = "M,N,K\n" + "".join(f"{row['M']},{row['N']},{row['K']}\n" for row in rows)
    flags = "--arch", arch, "--format", inputs, "--table", table
    done = tdm("--json", "plan", "--shapes", "-", *flags, input=shapes)
    followed = 0
    for row, plan in zip(rows, json.loads(done.stdout), strict=True):
        if (plan["kernel"], plan["split_k"]) == (row["kernel"], int(row["split_k"])):
            followed += 1
        else:
            assert f"{row['M']}x{row['N']}x{row['K']}: the table's" in done.stderr
    assert followed >= ROWS_FOLLOWED[kind]


def test_descriptor_files(released):
    recorded = json.loads((FILES / "recording.json").read_text())["descriptors"]
    for verb, part in (("encode", "words"), ("decode", "fields")):
        assert tdm_json("desc", verb, FILES / "recording.json") == [d[part] for d in recorded]
    (fields,) = blocks(released, "descriptors.md", "json")
    assert tdm("desc", "check", "--strict", "-", input=fields).stderr == ""


def test_a_rule_file_that_the_first_release_wrote():
    rules = FILES / "written_rules.csv"
    done = tdm("--json", "isa", "check", example("01_copy"), "--rules", rules, status=None)
    results = {each["figure"]: each for each in json.loads(done.stdout)["results"]}
    assert all(each["kernel"].startswith("copy(") for each in results.values())
    assert results["static_lds"]["pass"] and results["static_occupancy"]["pass"]
    assert "limits only static LDS" in done.stderr


def test_a_releases_own_rule_file(released):
    rules = released / "tests/program/kernel_rules.csv"
    results = tdm_json("isa", "check", OWN_PACK, "--rules", rules, status=None)["results"]
    assert {each["figure"] for each in results} >= {"scratch", "loop.per_matrix", "loop.per_tdm"}
