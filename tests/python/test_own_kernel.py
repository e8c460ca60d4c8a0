"""The example that calls a kernel of one's own from PyTorch."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


def test_paged_attention_matches_float64():
    on_gpu = torch.cuda.is_available()
    library = ROOT / f"build/examples/13_from_pytorch_{'hopper' if on_gpu else 'gfx1250'}.so"
    if not library.exists():
        pytest.skip("./run test builds the examples")
    simulator = [] if on_gpu else [sys.executable, "-m", "tdm", "sim", "--strict", "--"]
    command = [*simulator, sys.executable, ROOT / "examples/13_from_pytorch.py", library]
    assert "all 1024 elements are right" in subprocess.check_output(command, text=True)
