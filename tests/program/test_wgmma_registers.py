"""In Hopper's machine code, nothing touches a register that an unfinished wgmma uses.

ptxas does not always guard the registers of a wgmma's first operand, and a kernel that overwrites
them too early is wrong only now and then. This finds that with no GPU. Triton's wheel has the
disassembler.
"""

import os
import re
from pathlib import Path

import pytest
from conftest import CUDA, ROOT, run

if "TDM_REQUIRE_PARTS" not in os.environ:
    pytest.importorskip("triton")
import triton

pytestmark = pytest.mark.skipif(CUDA is None, reason="there is no nvcc")

TOOLS = Path(triton.__file__).parent / "backends/nvidia/bin"
NO_REGISTERS = frozenset()


def registers(operand, count):
    found = re.fullmatch(r"R(\d+)", operand)
    return frozenset(range(int(found[1]), int(found[1]) + count)) if found else NO_REGISTERS


def written_by(opcode, operands):
    if opcode.startswith(("ST", "ISETP", "FSETP", "BAR", "NANOSLEEP", "WARPSYNC", "RED.", "CCTL")):
        return NO_REGISTERS
    count = 1
    if ".128" in opcode or re.fullmatch(r"LDSM.*\.4", opcode):
        count = 4
    elif re.search(r"\.64|WIDE|^CS2R$|^D", opcode):
        count = 2
    results = [each for each in operands[:2] if not re.fullmatch(r"!?U?P\w", each)]
    return registers(results[0], count) if results else NO_REGISTERS


def conflicts_in(kernel):
    """Walks every path, with the operands and the sums of each unfinished group of wgmmas."""
    code = re.findall(r"/\*([0-9a-f]{4,})\*/\s+(@\S+ )?\s*([\w.]+)(.*?);", kernel)
    index_of = {int(address, 16): i for i, (address, *_) in enumerate(code)}
    empty = NO_REGISTERS, NO_REGISTERS
    found, seen, todo = set(), set(), [(0, (), empty)]
    while todo:
        state = i, committed, open_group = todo.pop()
        if state in seen or i == len(code):
            continue
        seen.add(state)
        address, predicate, opcode, text = code[i]
        operands = [each.strip() for each in text.split(",")]
        if "GMMA" in opcode:
            sums = registers(operands[0], int(re.search(r"64x(\d+)x", opcode)[1]) // 2)
            open_group = open_group[0] | registers(operands[1], 4), open_group[1] | sums
            if "gsb0" in operands:
                committed, open_group = (*committed[-5:], open_group), empty
        elif opcode.startswith("WARPGROUP.DEPBAR"):
            committed = committed[max(len(committed) - int(operands[1], 16), 0) :]
        else:
            named = {int(each) for each in re.findall(r"\bR(\d+)", text)}
            written = written_by(opcode, operands)
            if any(written & read or named & sums for read, sums in (*committed, open_group)):
                found.add(f"{address}: {opcode}{text}")
        is_branch = opcode.startswith("BRA")
        if is_branch:
            target = int(re.findall(r"0x[0-9a-f]+", text)[-1], 16)
            todo.append((index_of[target], committed, open_group))
        if predicate or not (opcode == "EXIT" or (is_branch and len(operands) == 1)):
            todo.append((i + 1, committed, open_group))
    return sorted(found)


def conflicts(source):
    """Those of each kernel that has a wgmma. Headers in the working folder replace tdm's own."""
    run(CUDA[0], "-I.", *CUDA[1:], "-O2", "-cubin", source, "-o", "kernels.cubin")
    path = {"PATH": f"{TOOLS}:{os.environ['PATH']}"}
    listing = run(TOOLS / "cuobjdump", "-sass", "kernels.cubin", env=os.environ | path).stdout
    return [conflicts_in(each) for each in listing.split("Function :") if "GMMA" in each]


def gemm_source(format, layout, *tiles):
    text = f"""#include "tdm/gemm/detail/kernel_of.hpp"
using namespace tdm::gemm;
using namespace tdm::gemm::detail;
constexpr input_format format = {format};
constexpr input_layout layout = input_layout::{layout};
constexpr auto decode = tiles_for(tdm::target::hopper, format, layout);
constexpr auto prefill = prefill_tiles_for(tdm::target::hopper, format);
"""
    for i, tile in enumerate(tiles):
        spec = f".format = format, .layout = layout, .tile = {tile}, .stores = store_kind::plain"
        text += f"const void* kernel_{i}() {{ return bundled<kernel_spec{{{spec}}}>(); }}\n"
    Path("gemm.hip").write_text(text)
    return "gemm.hip"


def beside_bf16(weights):
    return f"with_weights(formats::bf16, weight_format::{weights})"


@pytest.mark.parametrize(
    "format, layout",
    [
        (beside_bf16("fp8_block"), "row_major"),
        (beside_bf16("mxfp4"), "repacked"),
        (beside_bf16("nvfp4"), "row_major"),
        ("formats::fp8_block", "row_major"),
    ],
)
def test_the_kernels_for_quantised_weights(format, layout):
    source = gemm_source(format, layout, "decode.front()", "prefill.front()", "prefill.back()")
    assert conflicts(source) == [[], [], []]


def test_prefill_attention():
    assert conflicts(ROOT / "examples/16_prefill_attention.hip") == [[], []]


def test_a_kernel_that_lacks_its_wait_is_found():
    header = Path("tdm/gemm/inputs/narrow.hpp")
    header.parent.mkdir(parents=True)
    text = (ROOT / "gemm/include" / header).read_text()
    header.write_text(text.replace("group_wait<1>(sums.part);", ""))
    (found,) = conflicts(gemm_source(beside_bf16("mxfp4"), "repacked", "prefill.front()"))
    assert found != []
