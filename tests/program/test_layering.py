"""The check of layering that CI applies to the tree, shown passing and failing on small trees."""

import sys
from pathlib import Path

import pytest
from conftest import ROOT, run


def check(path, text, status):
    Path(path).parent.mkdir(parents=True)
    Path(path).write_text(text + "\n")
    return run(sys.executable, ROOT / ".ci/layering.py", Path.cwd(), status=status).stdout


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("gemm/src/run.hip", "#if TDM_CUDA"),
        ("include/pipeline/detail/a.hpp", "#ifdef __gfx1250__"),
        ("gemm/include/a.hpp", "using tdm::detail::bit_cast;"),
        ("gemm/include/a.hpp", "pipeline::detail::loader load;"),
        ("gemm/include/a.hpp", '#include "pipeline/detail/loader.hpp"'),
        ("include/pipeline/a.hpp", '#include "tdm/arch/hopper/builtins.hpp"'),
        ("include/pipeline/a.hpp", "detail::arch::wait();"),
        ("examples/a.hip", "tdm::gemm::detail::main_loop();"),
    ],
)
def test_an_offence_is_found(path, line):
    assert check(path, line, 1).startswith(f"{path}:1: ")


def test_a_folder_may_use_its_own_internals():
    text = """#include "tdm/gemm/detail/work.hpp"
namespace tdm::gemm::detail {}  // Not TDM_HIP.
int size = tdm::gemm::detail::size + detail::more + TDM_HOST_DEVICE;"""
    assert check("gemm/src/a.cpp", text, 0) == ""
