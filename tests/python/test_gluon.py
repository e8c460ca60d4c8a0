"""Gluon kernels that drive the Tensor Data Mover and the per-lane copies, on the simulator."""

import pytest
import tdm
import torch
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.amd.cdna5 import async_copy
from triton.experimental.gluon.language.amd.cdna5 import tdm as mover

pytestmark = pytest.mark.usefixtures("simulator", "tdm_triton")
SHARED = gl.constexpr(gl.SwizzledSharedLayout(1, 1, 1, [1, 0]))
BLOCKED = gl.constexpr(gl.BlockedLayout([1, 4], [4, 8], [4, 1], [1, 0]))
INDICES = gl.constexpr(gl.SliceLayout(1, gl.BlockedLayout([16, 1], [1, 32], [1, 4], [1, 0])))
SOURCE = torch.arange(40 * 48.0).reshape(40, 48)


@gluon.jit
def matrix(pointer, rows, columns):
    return mover.make_tensor_descriptor(pointer, [rows, columns], [columns, 1], [16, 32], SHARED)


@gluon.jit
def double(x, y, rows, columns, WAIT: gl.constexpr):
    origin = [16 * gl.program_id(0), 32 * gl.program_id(1)]
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], SHARED)
    mover.async_load(matrix(x, rows, columns), origin, tile)
    if WAIT:
        mover.async_wait(0)
    tile.store(2 * tile.load(BLOCKED))
    mover.async_store(matrix(y, rows, columns), origin, tile)
    mover.async_wait(0)


def test_loads_and_stores_with_ragged_edges():
    y = torch.zeros_like(SOURCE)
    double[(3, 2)](SOURCE, y, 40, 48, WAIT=True)
    assert y.equal(2 * SOURCE)


def test_a_missing_wait_names_both_lines():
    with pytest.raises(tdm.sim.KernelError, match="read-before-wait") as raised:
        double[(3, 2)](SOURCE, torch.zeros_like(SOURCE), 40, 48, WAIT=False)
    assert "mover.async_load(matrix(x" in str(raised.value)
    assert "tile.store(2 * tile.load(BLOCKED))" in str(raised.value)


@gluon.jit
def gather(x, indices, y, rows, columns):
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], SHARED)
    mover.async_gather(matrix(x, rows, columns), gl.load(indices + gl.arange(0, 16, INDICES)), tile)
    mover.async_wait(0)
    mover.async_store(matrix(y, 16, 32), [0, 0], tile)
    mover.async_wait(0)


def test_gather():
    indices, y = torch.arange(16, dtype=torch.int32) * 7 % 40, torch.zeros(16, 32)
    gather[(1,)](SOURCE, indices, y, 40, 48)
    assert y.equal(SOURCE[indices, :32])


@gluon.jit
def copy_by_lanes(x, y, rows, PENDING: gl.constexpr):
    row = gl.arange(0, 16, gl.SliceLayout(1, BLOCKED))[:, None]
    column = gl.arange(0, 32, gl.SliceLayout(0, BLOCKED))[None, :]
    tile = gl.allocate_shared_memory(gl.float32, [16, 32], SHARED)
    async_copy.global_to_shared(tile, x + row * 48 + column, row < rows, other=-1.0)
    async_copy.commit_group()
    async_copy.wait_group(PENDING)
    gl.store(y + row * 32 + column, tile.load(BLOCKED))


def test_masked_copies_and_a_wait_that_is_too_shallow():
    y = torch.zeros(16, 32)
    copy_by_lanes[(1,)](SOURCE, y, 9, PENDING=0)
    assert y[:9].equal(SOURCE[:9, :32])
    assert y[9:].eq(-1).all()
    with pytest.raises(tdm.sim.KernelError, match="wait-too-shallow"):
        copy_by_lanes[(1,)](SOURCE, y, 9, PENDING=1)
