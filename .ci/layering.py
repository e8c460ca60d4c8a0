"""Checks that the rings, the GEMM and the examples use only what a user of the library can.

They may hold no vendor macro, and reach into no other folder's `detail` and no chip's headers.
Usage: layering.py [ROOT]. It prints each offending line, and the status is 1 if there is one.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

VENDOR_MACRO = r"\b(TDM_HIP|TDM_CUDA|__HIP\w*|__CUDA\w*|__gfx\w*|__AMDGCN\w*|__NVCC__)\b"
INTERNALS = {
    "include/tdm": r"\btdm::detail\b|[\"<]tdm/(detail|arch/\w+)/",
    "include/pipeline": r"\bpipeline::detail\b|[\"<]pipeline/detail/",
    "gemm": r"\bgemm::detail\b|[\"<](tdm/gemm/detail|gemm/src)/",
}
CLIENTS = ("include/pipeline", "gemm", "examples")
SUFFIXES = (".h", ".hpp", ".cpp", ".hip")


def offences(root: Path, client: str) -> Iterator[str]:
    paths = sorted(path for path in (root / client).rglob("*") if path.suffix in SUFFIXES)
    rules = {"a vendor macro": VENDOR_MACRO}
    rules |= {f"internal to {owner}": rule for owner, rule in INTERNALS.items() if owner != client}
    # In a folder with no such namespace of its own, a bare `detail::` can only mean another's.
    if not any(re.search(r"namespace (\w+::)*detail\b", path.read_text()) for path in paths):
        rules["internal to another folder"] = r"(?<![:\w])detail::"
    for path in paths:
        for number, line in enumerate(path.read_text().splitlines(), 1):
            for reason, rule in rules.items():
                if found := re.search(rule, line.partition("//")[0]):
                    yield f"{path.relative_to(root)}:{number}: {found[0]} is {reason}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1]
    found = [offence for client in CLIENTS for offence in offences(root, client)]
    for offence in found:
        print(offence)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
