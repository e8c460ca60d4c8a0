"""Runs a few lines of gfx1250 assembly on the simulator, through `tdm.sim`."""

import sys
from pathlib import Path

import numpy as np
from conftest import BUILD, TOOLS, require_python_module, run

require_python_module()
sys.path.insert(0, str(BUILD / "python"))
import tdm  # noqa: E402

REGISTERS = 48
LANE = np.arange(32)
# Each workgroup is one wave. It loads v0 to v47, runs the lines, and stores those registers again.
# The lines find four times the lane's number in v60, and the address of `memory` in s[6:7].
KERNEL = """
.amdgcn_target "amdgcn-amd-amdhsa--gfx1250"
.text
.globl lines
.p2align 8
.type lines,@function
lines:
  {opening}
  s_load_b128 s[4:7], s[0:1], 0
  s_mul_i32 s2, ttmp9, {registers} * 128
  v_lshlrev_b32 v60, 2, v0
  v_add_nc_u32 v61, s2, v60
  s_wait_kmcnt 0
  {loads}
  s_wait_loadcnt 0
  {lines}
  s_wait_idle
  s_mov_b32 exec_lo, -1
  {stores}
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel lines
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_next_free_vgpr 64
  .amdhsa_next_free_sgpr 32
  .amdhsa_wavefront_size32 1
  .amdhsa_float_denorm_mode_32 3
  .amdhsa_group_segment_fixed_size 4096
  {directives}
.end_amdhsa_kernel
.amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.target: {triple}-gfx1250
amdhsa.kernels:
  - {{.name: lines, .symbol: lines.kd, .kernarg_segment_size: 16, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 4096, .private_segment_fixed_size: 0, .wavefront_size: 32,
     .sgpr_count: 32, .vgpr_count: 64, .max_flat_workgroup_size: 32,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}},
             {{.offset: 8, .size: 8, .value_kind: global_buffer}}]}}
.end_amdgpu_metadata
"""


def assemble(lines, directives="", opening="", triple="amdgcn-amd-amdhsa-"):
    """The path of a code object whose kernel is named "lines"."""
    each = [(f"v{i}", f"s[4:5] offset:{128 * i}") for i in range(REGISTERS)]
    source = KERNEL.format(
        registers=REGISTERS,
        loads="\n".join(f"global_load_b32 {name}, v61, {place}" for name, place in each),
        stores="\n".join(f"global_store_b32 v61, {name}, {place}" for name, place in each),
        lines=lines,
        directives=directives,
        opening=opening,
        triple=triple,
    )
    target = ["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-mattr=+real-true16"]
    run(f"{TOOLS['llvm']}/llvm-mc", *target, "-filetype=obj", "-o", "lines.o", input=source)
    run(f"{TOOLS['llvm']}/ld.lld", "-shared", "lines.o", "-o", "lines.co")
    return Path("lines.co")


def findings(code_object, waves=1):
    """The ids of what a run earns."""
    registers = np.zeros((waves, REGISTERS, 32), np.uint32)
    launch = tdm.sim.load(code_object).launch(
        "lines", waves, 32, registers, np.zeros(256, np.uint32)
    )
    return {each.id for each in launch.findings}


def execute(lines, inputs=None, memory=None, directives=""):
    """Runs the lines, and returns the registers as uint32[lane, register]. Any finding raises.

    `inputs` maps a register's number to an array with a row for each lane, whose bytes fill that
    register and those after it. More than 32 rows take more waves.
    """
    inputs = inputs or {}
    lanes = max([32, *map(len, inputs.values())])
    waves = -(-lanes // 32)
    table = np.zeros((waves * 32, REGISTERS * 4), np.uint8)
    for first, rows in inputs.items():
        rows = np.ascontiguousarray(rows).reshape(len(rows), -1).view(np.uint8)
        table[: len(rows), 4 * first : 4 * first + rows.shape[1]] = rows
    registers = table.view(np.uint32).reshape(waves, 32, REGISTERS).transpose(0, 2, 1).copy()
    module = tdm.sim.load(assemble(lines, directives))
    module.launch("lines", waves, 32, registers, memory).check(strict=True)
    return registers.transpose(0, 2, 1).reshape(-1, REGISTERS)[:lanes]


def read(registers, first, dtype, count=1):
    """The first `count` elements of each lane, from the register `first` on."""
    return (
        np.ascontiguousarray(registers[:, first:])
        .view(np.uint8)[:, : count * np.dtype(dtype).itemsize]
        .copy()
        .view(dtype)
    )


def pack(codes, width):
    """Rows of small codes as bytes, the first in the lowest bits."""
    bits = np.asarray(codes, np.uint16)[..., None] >> np.arange(width) & 1
    return np.packbits(bits.reshape(len(codes), -1).astype(np.uint8), axis=1, bitorder="little")


def unpack(packed, width):
    bits = np.unpackbits(packed, axis=1, bitorder="little").reshape(len(packed), -1, width)
    return (bits.astype(np.uint16) << np.arange(width, dtype=np.uint16)).sum(-1, dtype=np.uint16)


def span(first, bits):
    """The operand for a value of this many bits that starts in a register."""
    return f"v{first}" if bits <= 32 else f"v[{first}:{first + bits // 32 - 1}]"
