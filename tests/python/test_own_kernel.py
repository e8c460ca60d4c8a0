"""tdm.compile, and tdm.gemm with an epilogue of one's own."""

import runpy
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import tdm
import torch

HERE = Path(__file__).parent
LABEL = '"); }\n#error \\ ??/ é'


@pytest.fixture
def kernels(device):
    return tdm.compile(HERE / "own_kernels.hip", TYPE=torch.bfloat16, OFFSET=-2, LABEL=LABEL)


def integers(*shape, device, dtype=torch.bfloat16):
    values = torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape)))
    return values.to(device, dtype)


def test_the_example(device, capsys):
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the example takes the GPU")
    runpy.run_path(str(HERE.parents[1] / "examples/13_from_pytorch.py"), run_name="__main__")
    assert "all 1088 elements are right" in capsys.readouterr().out


def test_the_prefill_example(device, capsys):
    if device == "cpu" and torch.cuda.is_available():
        pytest.skip("the example takes the GPU")
    path = str(HERE.parents[1] / "examples/16_prefill_from_pytorch.py")
    attention = runpy.run_path(path, run_name="__main__")["prefill_attention"]
    assert "all 84480 elements are right" in capsys.readouterr().out
    q = integers(5, 4, 64, device=device)
    starts = torch.tensor([0, 5], dtype=torch.int32, device=device)
    with pytest.raises(ValueError, match=r"values.shape\[0\] is 4"):
        attention(q, q, q[:4], starts)
    with pytest.raises(ValueError, match="a multiple of the key heads"):
        attention(q, q[:, :3], q[:, :3], starts)


def test_views_names_and_optional_arguments(kernels, device):
    x, whole = integers(3, 50, device=device)[:, 1:41], torch.full((3, 44), 7.0, device=device)
    kernels.scale(x, whole[:, 2:42], 0.5)
    assert torch.equal(whole[:, 2:42], x.float() / 2 - 2)
    assert (whole[:, :2] == 7).all() and (whole[:, 42:] == 7).all()
    added = integers(40, device=device, dtype=torch.int32)
    kernels.scale(x[:1].expand(3, 40), added=added, factor=3, out=whole[:, :40])
    assert torch.equal(whole[:, :40], (x[:1].float() * 3 + added).expand(3, 40))


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_numpy_arrays(kernels):
    x, out = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16), np.zeros((2, 3), "f4")
    kernels.scale(x, out, np.float32(2))
    assert out.tolist() == [[-2, 0, 2], [4, 6, 8]]
    with pytest.raises(ValueError, match=r"x of scale .* no negative stride"):
        kernels.scale(x[::-1], out, 1)
    with pytest.raises(ValueError, match=r"out of scale is read-only"):
        kernels.scale(x, np.broadcast_to(out, (2, 3)), 1)
    fields = np.zeros(2, [("x", ml_dtypes.bfloat16, 3), ("gap", "u1")])
    with pytest.raises(ValueError, match=r"x of scale is not aligned"):
        kernels.scale(fields["x"], out, 1)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_fault_on_the_simulator_writes_nothing(kernels):
    x, out = integers(2, 8, device="cpu"), torch.zeros(2, 8)
    with pytest.raises(RuntimeError, match="the simulator found a fault"):
        kernels.scale(x, out, 1, extra_rows=1)
    assert not out.any()
    kernels.scale(x, out, 1, extra_rows=0)
    assert torch.equal(out, x.float() - 2)


def test_wrong_arguments(kernels, device):
    x, out = integers(4, 4, device=device), torch.zeros(4, 4, device=device)
    for error, message, wrong in [
        (TypeError, "x of scale is float32; it must be bfloat16", {"x": out}),
        (TypeError, "x of scale is a NoneType", {"x": None}),
        (ValueError, r"x of scale has shape \(4\).* rank 2", {"x": x[0]}),
        (ValueError, "contiguous along its last", {"x": x.T}),
        (ValueError, "no stride of 0", {"out": out[:1].expand(4, 4)}),
        (ValueError, r"added of scale .* must be contiguous", {"added": out.int()[:, 0]}),
        (ValueError, "out is on meta", {"out": out.to("meta")}),
        (TypeError, "factor of scale is a str", {"factor": "1"}),
        (TypeError, "factor of scale is a Tensor", {"factor": out[0, 0]}),
        (ValueError, "fit in float32", {"factor": 1e39}),
        (TypeError, "must be an int", {"extra_rows": 0.0}),
        (ValueError, "extra_rows of scale is 256; it must be 0 to 255", {"extra_rows": 256}),
        (TypeError, "was given fact, which is unknown", {"fact": 1}),
        (ValueError, "the rows of out is 3; it must be 4 to 4", {"out": out[1:]}),
        (RuntimeError, "scale has no gradient", {"x": x.clone().requires_grad_()}),
    ]:
        with pytest.raises(error, match=message):
            kernels.scale(**{"x": x, "out": out, "factor": 1} | wrong)
    with pytest.raises(TypeError, match="was given no factor"):
        kernels.scale(x, out)
    assert not out.any()


def test_text_stays_text(kernels, device):
    for is_label, expected in [(True, LABEL), (False, "é %s")]:
        with pytest.raises(RuntimeError) as raised:
            kernels.throws(torch.zeros(1, device=device), "é %s", is_label)
        assert str(raised.value) == expected
    with pytest.raises(ValueError, match="must be a C\\+\\+ identifier"):
        tdm.compile(HERE / "own_kernels.hip", **{"A\n#error": 1})
    with pytest.raises(TypeError, match="must be a number, a bool, a str or a dtype"):
        tdm.compile(HERE / "own_kernels.hip", A=[1])


def test_autograd_notices_only_what_was_written(kernels, device):
    x, out = integers(2, 8, device=device), torch.zeros(2, 8, device=device)
    read, written = ((each * torch.ones_like(each).requires_grad_()).sum() for each in (x, out))
    kernels.scale(x, out, 1)
    read.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        written.backward()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nint x = missing;", r"broken\.hip[:(]2.*missing"),
        ("struct s { int a, b; };\nTDM_EXPORT_EPILOGUE(s, a);", r"broken\.hip[:(]2"),
    ],
)
def test_a_compile_error_is_short_and_has_the_line(simulator, tmp_path, text, message):
    (tmp_path / "broken.hip").write_text(text)
    with pytest.raises(ValueError, match=message) as raised:
        tdm.compile(tmp_path / "broken.hip")
    assert len(str(raised.value)) < 800


def test_a_changed_file_is_not_mixed_with_the_old_one(device, tmp_path):
    copy = tmp_path / "own_kernels.hip"
    copy.write_text((HERE / "own_kernels.hip").read_text())
    # With definitions of its own, the copy shares no loaded kernel with the other tests.
    negates = tdm.compile(copy, COPY=1).negates()
    a = integers(8, 8, device=device)
    out = tdm.gemm(a, a, epilogue=negates).zero_()
    copy.write_text(copy.read_text().replace("-sum", "sum"))
    tdm.gemm(a, a, out=out, epilogue=negates)
    assert torch.equal(out.float(), -a.float() @ a.float().T)
    with pytest.raises(ValueError, match=r"has changed since tdm\.compile"):
        tdm.gemm(a, a, epilogue=negates, out_dtype=torch.float32)


def test_a_changed_header_is_noticed_wherever_the_compiler_finds_it(device, tmp_path, monkeypatch):
    headers = ["own/beside.h", "by flag/quoted.h", "by_variable/angled.h", "by flag/nested.h"]
    files = {
        **{name: f"constexpr int {Path(name).stem} = 0;" for name in headers},
        "forced.h": "#include <nested.h>",
        "by flag/tdm/math.hpp": "#error another release of tdm",
        "own/digits.hip": """
            #include "beside.h"
            #include "quoted.h"
            #include <angled.h>
            TDM_KERNEL void sum(int* out) {
              if (tdm::thread_id() == 0) *out = beside + quoted + angled + nested;
            }
            void digits(int* out, tdm::stream_t stream) {
              tdm::launch(sum, {.grid = 1, .stream = stream}, out);
            }
            TDM_EXPORT(digits, out);""",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for variable in ("TDM_HIP_FLAGS", "TDM_CUDA_FLAGS"):
        monkeypatch.setenv(variable, f'"-I{tmp_path}/by flag" -include {tmp_path}/forced.h')
    monkeypatch.setenv("CPATH", f"/absent:{tmp_path}/by_variable")

    out, results = torch.ones(1, dtype=torch.int32, device=device), []
    for place, name in enumerate(headers):
        (tmp_path / name).write_text(f"constexpr int {Path(name).stem} = {10**place};")
        tdm.compile(tmp_path / "own/digits.hip").digits(out)
        results.append(out.item())
    assert results == [1, 11, 111, 1111]


def test_a_changed_embedded_file_is_noticed(device, tmp_path):
    if device == "cuda":
        pytest.skip("nvcc has no #embed")
    (tmp_path / "table.hip").write_text("""
        #pragma clang diagnostic ignored "-Wc23-extensions"
        TDM_KERNEL void copy(int* out) {
          constexpr unsigned char table[] = {
            #embed "table.bin"
          };
          if (tdm::thread_id() == 0) *out = table[0];
        }
        void first_byte(int* out, tdm::stream_t stream) {
          tdm::launch(copy, {.grid = 1, .stream = stream}, out);
        }
        TDM_EXPORT(first_byte, out);""")
    out = torch.zeros(1, dtype=torch.int32)
    for byte in (7, 200):
        (tmp_path / "table.bin").write_bytes(bytes([byte]))
        tdm.compile(tmp_path / "table.hip").first_byte(out)
        assert out.item() == byte


def test_an_epilogue_that_could_not_be_compiled_is_tried_again(device, tmp_path, monkeypatch):
    (tmp_path / "doubles.hip").write_text("""
        #include "tdm/gemm/epilogue/epilogue.hpp"
        struct doubles {
          TDM_DEVICE float operator()(float sum, int, int) const { return 2 * sum; }
        };
        TDM_EXPORT_EPILOGUE(doubles);""")
    monkeypatch.setenv("TDM_CACHE_DIR", str(tmp_path / "cache"))
    doubles, a = tdm.compile(tmp_path / "doubles.hip").doubles(), integers(8, 8, device=device)
    monkeypatch.setenv("TDM_COMPILE", "0")
    with pytest.raises(ValueError, match="TDM_COMPILE=0 forbids compiling"):
        tdm.gemm(a, a, epilogue=doubles)
    monkeypatch.delenv("TDM_COMPILE")
    assert torch.equal(tdm.gemm(a, a, epilogue=doubles).float(), 2 * a.float() @ a.float().T)


@pytest.mark.parametrize("weights", [None, "mxfp4"])
def test_an_epilogue_with_members(kernels, device, weights):
    a, b = integers(5, 64, device=device), integers(24, 64, device=device)
    held = tdm.Weights.quantise(b, weights) if weights else b
    for times in (2, -3):  # The second call repeats the first one's launch.
        shift = integers(24, device=device, dtype=torch.float32) * times
        sums = torch.zeros(5, 30, device=device)[:, :24]
        epilogue = kernels.keeps_sums(sums, shift, times=times)
        c = tdm.gemm(a, held, epilogue=epilogue, out_dtype=torch.float32)
        assert torch.equal(sums, a.float() @ b.float().T) and torch.equal(c, sums * times + shift)


@pytest.mark.parametrize("compiled", [False, True])
def test_epilogues_of_pairs_count_columns_through_all_weights(kernels, device, compiled):
    a, weights = integers(5, 64, device=device), [integers(n, 64, device=device) for n in (24, 8)]
    even, odd = (a.float() @ torch.cat(weights).float().T).unflatten(1, (-1, 2)).unbind(2)

    def both_kinds(differences):
        assert tdm.gemm(a, weights, epilogue=kernels.stores_differences(differences)) is None
        return tdm.gemm(a, weights, epilogue=kernels.swaps_pairs(), out_dtype=torch.float32)

    run = torch.compile(both_kinds, fullgraph=True, backend="aot_eager") if compiled else both_kinds
    differences = torch.zeros(16, 5, device=device)
    swapped = torch.stack([odd, even + torch.arange(0, 32, 2, device=device)], 2).flatten(1)
    assert torch.equal(torch.cat(run(differences), 1), swapped)
    assert torch.equal(differences, (even - odd).T)
    with pytest.raises(ValueError, match="N is 7; it must be even"):
        tdm.gemm(a, weights[1][:7], epilogue=kernels.swaps_pairs())


def test_wrong_epilogues(kernels, device):
    a = integers(8, 8, device=device)
    with pytest.raises(ValueError, match="apply them in the functor"):
        tdm.gemm(a, a, a[0], epilogue=kernels.negates())
    with pytest.raises(TypeError, match="called with the values of its members"):
        tdm.gemm(a, a, epilogue=kernels.negates)
    with pytest.raises(TypeError, match="shift of keeps_sums is bfloat16"):
        tdm.gemm(a, a, epilogue=kernels.keeps_sums(a.float(), a[0], 1))
    with pytest.raises(RuntimeError, match="no gradient"):
        tdm.gemm(a.clone().requires_grad_(), a, epilogue=kernels.negates())


def both(kernels, a, b, sums, times):
    """Each step reads what the one before wrote, so none can be dropped or moved."""
    shift = sums[0] + 1
    c = tdm.gemm(a, b, epilogue=kernels.keeps_sums(sums, shift, times), out_dtype=torch.float32)
    scaled = torch.empty_like(sums)
    kernels.scale(sums.bfloat16(), scaled, 0.5)
    return c + scaled


def expect_both(got, a, b, sums, first_row_before, times):
    product = a.float() @ b.float().T
    assert torch.equal(sums, product)
    assert torch.equal(got, product * times + first_row_before + 1 + product / 2 - 2)


def test_both_compile_without_a_break(kernels, device):
    backend = "inductor" if device == "cuda" else "aot_eager"
    function = torch.compile(both, fullgraph=True, backend=backend)
    b = integers(24, 64, device=device)
    for rows in (5, 3, 4):
        a, sums = integers(rows, 64, device=device), torch.ones(rows, 24, device=device)
        expect_both(function(kernels, a, b, sums, rows), a, b, sums, 1, rows)


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_a_graph_replays_both(kernels):
    a, b = integers(5, 64, device="cuda"), integers(24, 64, device="cuda")
    sums = torch.zeros(5, 24, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = both(kernels, a, b, sums, 2)
    for _ in range(2):
        a.neg_()
        before = sums[0].clone()
        graph.replay()
        expect_both(got, a, b, sums, before, 2)
