"""Every kernel that the planner can choose keeps to its instruction budget."""

import os
import shutil
from pathlib import Path

from conftest import OWN_PACK, ROOT, tdm, tdm_json

RULES = ROOT / "tests/program/kernel_rules.csv"
SCALED = "mxfp8", "mxfp4", "nvfp4", "mxfp8_mxfp4", "bf16_mxfp4"
WEIGHTS = "fp8_block", "fp8_24x64", "mxfp4", "nvfp4"


def test_the_bundled_kernels_keep_their_rules():
    rows = [("bf16", "row_major"), ("bf16", "kn"), ("f16", "row_major")]
    rows += [(name, layout) for name in SCALED for layout in ("row_major", "preshuffled")]
    rows += [(f"{a}+{b}", "row_major") for a in ("bf16", "f16") for b in WEIGHTS]
    rows += [("fp8_block", "row_major")]
    shapes = "M,N,K,format,layout,out_type\n" + "".join(
        f"1024,1024,8192,{name},{layout},{'f16' if name.startswith('f16') else 'bf16'}\n"
        for name, layout in rows
    )
    for splits in (1, 2):  # Larger clusters have the same loops.
        flags = ["--split-k", splits, *(["--reduce", "fused"] if splits > 1 else [])]
        tdm("compile", "--shapes", "-", "--candidates", 99, "--out", "pack", *flags, input=shapes)
    experts = "tokens,experts,top_k,N,K\n1,8,2,512,512\n4096,8,2,512,512\n"
    tdm("compile", "--shapes", "-", "--out", "pack", input=experts)
    # The other slow tests run these kernels, and would compile them again, one or two at a time.
    for path in (Path("pack"), *Path("pack").iterdir()):
        path.chmod(0o700)  # The cache takes nothing that others can write to.
    shutil.copytree("pack", os.environ["TDM_CACHE_DIR"], dirs_exist_ok=True)
    shutil.copytree(OWN_PACK, "pack", dirs_exist_ok=True)

    results = tdm_json("isa", "check", "pack", "--rules", RULES, status=None)["results"]
    assert [each for each in results if not each["pass"]] == []
    assert len(results) > 500
