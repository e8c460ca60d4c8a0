"""tdm.accelerate, on small Hugging Face models with random weights and on a pretrained one."""

import copy
import subprocess
import sys
from pathlib import Path

import pytest
import tdm
import torch
import transformers
from torch import nn

SIZES = {"vocab_size": 96, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
GATED = {**SIZES, "intermediate_size": 80, "num_key_value_heads": 2}
# Each with the N and the epilogue of its GEMMs, in order.
LLAMA = ["128", "64 residual", "160 silu", "64 residual", "96"]
MODELS = {
    "llama": (GATED, LLAMA),
    "qwen2": (GATED, LLAMA),
    "gemma2": ({**GATED, "head_dim": 16}, ["128", "64", "160 gelu_tanh", "64", "96"]),
    "gpt2": (SIZES, ["192", "64", "256 gelu_tanh", "64", "96"]),
}


def make(name, device):
    """The model in bfloat16 on tdm, the same in float64 on PyTorch, and some tokens."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, **MODELS[name][0])
    model = transformers.AutoModelForCausalLM.from_config(config).to(device, torch.bfloat16).eval()
    for each in model.parameters():
        nn.init.normal_(each, std=0.15 if each.dim() == 2 else 0.5)
    exact = copy.deepcopy(model).double()
    return tdm.accelerate(model), exact, torch.randint(96, (2, 3), device=device)


def assert_near(ours, theirs):
    assert (ours - theirs).norm() < 0.03 * theirs.norm()


@pytest.fixture
def gemms(monkeypatch):
    """The N and the epilogue of each call of tdm.gemm from now on."""
    calls, real = [], tdm._gemm.on_tensors

    def spy(a, b, bias, out, residual, *rest):
        activation = tdm._problem.options(*rest[-1]).activation.replace("none", "")
        calls.append(f"{len(b)} {activation}{'' if residual is None else 'residual'}".strip())
        return real(a, b, bias, out, residual, *rest)

    monkeypatch.setattr(tdm._gemm, "on_tensors", spy)
    return calls


@pytest.mark.parametrize("name", MODELS)
def test_layers_are_joined_and_fused(device, name, gemms):
    model, exact, tokens = make(name, device)
    with torch.inference_mode():
        assert_near(model(tokens).logits, exact(tokens).logits)
    assert gemms == MODELS[name][1]


@pytest.mark.parametrize("name", ["llama", "gpt2"])
def test_gradients(device, name, gemms):
    model, exact, tokens = make(name, device)
    for each in (model, exact):
        each(tokens, labels=tokens).loss.backward()
    assert gemms != []
    gradients = [torch.cat([p.grad.flatten() for p in m.parameters()]) for m in (model, exact)]
    assert_near(*gradients)


@torch.no_grad()
def test_it_saves_loads_copies_and_moves(device, tmp_path):
    model, exact, tokens = make("qwen2", device)
    assert list(model.state_dict()) == list(exact.state_dict())
    model.save_pretrained(tmp_path)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path).state_dict()
    assert all(torch.equal(loaded[k].double(), v.cpu()) for k, v in exact.state_dict().items())
    twin, before = copy.deepcopy(model), exact(tokens).logits
    exact.load_state_dict({key: value.flip(0) for key, value in exact.state_dict().items()})
    model.load_state_dict(exact.state_dict())
    assert_near(model(tokens).logits, exact(tokens).logits)
    assert_near(model.half()(tokens).logits, exact(tokens).logits)
    assert_near(twin(tokens).logits, before)


@torch.no_grad()
def test_hooks_still_see_their_layers(device):
    model, exact, tokens = make("llama", device)
    for each in (model, exact):
        layer = each.model.layers[0]
        layer.mlp.up_proj.register_forward_hook(lambda module, x, y: -y)
        layer.mlp.register_forward_hook(lambda module, x, y: 2 * y)
        layer.self_attn.v_proj.register_forward_pre_hook(lambda module, x: -x[0])
    assert_near(model(tokens).logits, exact(tokens).logits)


@torch.no_grad()
def test_it_compiles_and_autocasts(device):
    model, exact, tokens = make("llama", device)
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    assert_near(compiled(tokens).logits, exact(tokens).logits)
    with torch.autocast(device, torch.bfloat16):
        logits = tdm.accelerate(model.float())(tokens).logits
    assert_near(logits, exact(tokens).logits)


@torch.no_grad()
@pytest.mark.parametrize(
    ("rows", "depth", "dtype", "ours"),
    [
        (4, 16, torch.half, True),
        (5, 16, torch.half, False),
        (4, 15, torch.half, False),
        (4, 16, torch.float, False),
    ],
)
def test_what_we_would_lose_stays_with_pytorch(device, gemms, rows, depth, dtype, ours):
    layer = tdm.accelerate(nn.Linear(depth, 8, device=device, dtype=dtype), max_rows=4)
    x = torch.randn(rows, depth, device=device, dtype=dtype)
    assert_near(layer(x), x @ layer.weight.T + layer.bias)
    assert bool(gemms) == ours


class LooksGated(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate_proj, self.up_proj, self.act_fn = nn.Linear(8, 8), nn.Linear(8, 8), nn.SiLU()

    def forward(self, x):
        return self.act_fn(self.gate_proj(x)) * self.up_proj(x.mul_(2))


@torch.no_grad()
def test_names_alone_fuse_nothing(device):
    model, x = LooksGated().to(device).half(), torch.randn(3, 8, device=device).half()
    expected = model(x.clone())
    assert_near(tdm.accelerate(model)(x), expected)


def test_a_pretrained_model_says_the_same(simulator):
    script = Path(__file__).parents[2] / "examples/generate.py"
    done = subprocess.run(
        [sys.executable, script, "--device", "cpu"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("' five, six'") == 2
