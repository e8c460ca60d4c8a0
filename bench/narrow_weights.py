"""Quantised weights beside PyTorch's bf16 and FP8 products. Needs a Hopper GPU; CSV out.

SHAPES.csv has columns M, N and K. Ours are timed with the overlap "weights" and with none.
"both_fp8" is the format fp8_block, with activations that come quantised, as DeepGEMM's do.
`--peers` adds Marlin and DeepGEMM, both from vLLM 0.24.
"""

import functools
from typing import Any

import peers
import quantised_activations
import tdm
import torch
from peers import over


@functools.lru_cache(maxsize=3)
def layer(format: str, n: int, k: int) -> tuple[list[Any], Any]:
    tensors = peers.random_layer(format, (n, k))
    return peers.cold_copies(tdm.Weights.from_tensors(tensors, "x")), peers.first_rows(tensors)


@functools.lru_cache(maxsize=2)
def marlin_layer(format: str, n: int, k: int) -> tuple[list[Any], Any, Any]:
    """Copies of the codes and scales, the product of `a` and a copy, and the first rows' values."""
    from vllm.model_executor.layers.quantization.utils import marlin_utils_fp4 as fp4

    tensors = peers.random_layer(format, (n, k))
    linear = torch.nn.Module()
    linear.output_size_per_partition, linear.input_size_per_partition = n, k
    linear.params_dtype = torch.bfloat16
    linear.weight = tensors["x.weight" if format == "nvfp4" else "x.weight_packed"]
    linear.weight_scale = tensors["x.weight_scale"].cuda()
    if format == "nvfp4":
        linear.weight_global_scale = tensors["x.weight_scale_2"].cuda()
    fp4.prepare_fp4_layer_for_marlin(linear)
    factor = linear.weight_global_scale if format == "nvfp4" else None
    return (
        peers.cold_copies((linear.weight, linear.weight_scale)),
        lambda a, b: fp4.apply_fp4_marlin_linear(a, *b, factor, linear.workspace, n, k),
        peers.first_rows(tensors),
    )


def marlin(a: Any, n: int) -> dict[str, tuple[peers.Launch, int]]:
    found = {}
    for format in ("mxfp4", "nvfp4"):
        copies, product, values = marlin_layer(format, n, a.shape[1])
        peers.require_close(product(a, copies[0])[:, :128], a.double() @ values.T, 2**-7)
        found[f"marlin_{format}"] = over(copies, functools.partial(product, a))
    return found


def deepgemm(a: Any, n: int) -> dict[str, tuple[peers.Launch, int]]:
    """With programmatic dependent launch, as in vLLM, and without."""
    from vllm.third_party import deep_gemm

    m, k = a.shape
    copies, values = layer("fp8_block", n, k)
    a8, c = a.to(torch.float8_e4m3fn), a.new_empty(m, n)
    # Unless the scales are in columns that are aligned to 16 bytes, each call transposes them.
    scales = (torch.rand(k // 128, m + -m % 4, device="cuda") + 0.5).T[:m]
    wanted = (a8.double() * scales.repeat_interleave(128, 1)) @ values.T

    def product(pdl: bool, b: Any) -> Any:
        deep_gemm.set_pdl(pdl)
        deep_gemm.fp8_gemm_nt((a8, scales), (b.codes.view(a8.dtype), b.scales), c)
        return c

    found = {}
    for name, pdl in (("deepgemm", True), ("deepgemm_no_pdl", False)):
        c.zero_()
        peers.require_close(product(pdl, copies[0])[:, :128], wanted, 2**-7)
        found[name] = over(copies, functools.partial(product, pdl))
    return found


def both_fp8(a8: Any, n: int) -> dict[str, tuple[peers.Launch, int]]:
    m, k = a8.shape
    copies, values = layer("fp8_block", n, k)
    scales = torch.rand(k // 128, m, device="cuda") + 0.5
    wanted = (a8.double() * scales.T.repeat_interleave(128, 1)) @ values.T
    found = {}
    for name, overlap in (("both_fp8", "weights"), ("both_fp8_no_overlap", "none")):
        product = quantised_activations.product(a8, scales, n, overlap)
        peers.require_close(product(copies[0])[:, :128], wanted, 2**-7)
        found[name] = over(copies, product)
    return found


PEERS = {"marlin": marlin, "deepgemm": deepgemm}


def rivals(m: int, n: int, k: int, chosen: list[str]) -> dict[str, tuple[peers.Launch, int]]:
    a, wide = (torch.randn(rows, k, device="cuda", dtype=torch.bfloat16) for rows in (m, n))
    a8, one = a.to(torch.float8_e4m3fn), torch.ones((), device="cuda")
    fp8 = peers.cold_copies(wide.to(torch.float8_e4m3fn))
    # With block scales, PyTorch needs M and the count of blocks along K to be multiples of 4.
    padded = torch.nn.functional.pad(a, (0, 0, 0, -m % 4)).to(a8.dtype)
    of_a, of_b = (
        torch.ones(shape, device="cuda").T
        for shape in ((k // 128, len(padded)), (-(-n // 128), k // 128))
    )
    scaled_mm = functools.partial(torch._scaled_mm, out_dtype=torch.bfloat16)
    found = {
        "torch_bf16": over(peers.cold_copies(wide), lambda b: a @ b.T),
        "torch_fp8_tensor": over(fp8, lambda b: scaled_mm(a8, b.T, one, one)),
        "torch_fp8_block": over(fp8, lambda b: scaled_mm(padded, b.T, of_a, of_b)),
    }
    for format in ("fp8_block", "mxfp4", "nvfp4"):
        copies, values = layer(format, n, k)
        for overlap in ("weights", "none"):
            product = functools.partial(tdm.gemm, a, overlap=overlap)
            peers.require_close(product(copies[0])[:, :128], a.double() @ values.T, 2**-8)
            found[format if overlap == "weights" else f"{format}_no_overlap"] = over(
                copies, product
            )
    found |= both_fp8(a8, n)
    for name in chosen:
        found |= PEERS[name](a, n)
    return found


def main() -> None:
    given = peers.arguments(__doc__, *PEERS)
    for i, (m, n, k) in enumerate(peers.read_shapes(given.shapes, "M", "N", "K")):
        times = peers.time_in_turns(rivals(m, n, k, given.peers))
        peers.print_row({"M": m, "N": n, "K": k}, times, i == 0)


if __name__ == "__main__":
    main()
