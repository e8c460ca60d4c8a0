"""The GEMM's epilogue in float64, written from its definition."""

import math

import numpy as np

ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "gelu_tanh": lambda x: x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gpt_oss": lambda x: np.minimum(x, 7) / (1 + np.exp(-1.702 * np.minimum(x, 7))),
}


def epilogue(sums, bias, residual, alpha, activation, gated):
    x = alpha * sums.astype("f8") + bias
    if not gated:
        return ACTIVATIONS[activation](x) + residual
    gate, value = (x[..., ::2], x[..., 1::2]) if gated == "interleaved" else np.split(x, 2, -1)
    if activation == "gpt_oss":
        value = np.clip(value, -7, 7) + 1
    return ACTIVATIONS[activation](gate) * value + residual
