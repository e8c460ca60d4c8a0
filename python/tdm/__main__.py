"""Starts the tdm program that came with the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = (Path(__file__).parent / "lib").resolve().parent / "bin" / "tdm"
    os.execv(program, ["tdm", *sys.argv[1:]])


if __name__ == "__main__":
    main()
