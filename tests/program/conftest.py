import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TDM_BUILD_DIR", ROOT / "build"))
TOOLS = json.loads((BUILD / "tests/program/toolchain.json").read_text())
INCLUDES = [f"-I{ROOT}/include", f"-I{ROOT}/gemm/include", f"-idirafter{TOOLS['hana']}"]
STAND_IN_HEADERS = f"-I{ROOT}/include/tdm/stand_in"
HIP = [*TOOLS["hip"].split(";"), *INCLUDES, STAND_IN_HEADERS, "-Wno-unused-command-line-argument"]
# For a script that wraps the compiler: clang, with the flags that find this machine's toolchain.
CLANG = " ".join([HIP[0], *(flag for flag in HIP if re.match("-B|--no-|--sysroot|--gcc", flag))])
CUDA = [*TOOLS["cuda"].split(";"), *INCLUDES[:2]] if TOOLS["cuda"] else None
# A program that loads a sanitized simulator must start the sanitizer's runtime first.
LINKER = [TOOLS["cxx"], *[f"-fsanitize={TOOLS['sanitize']}"] * bool(TOOLS["sanitize"])]
GEMM_LIBRARY = BUILD / "lib/libtdm_gemm_gfx1250.so"
OWN_PACK = BUILD / "lib/tdm/pack"
STAND_IN = BUILD / "lib/libtdm_sim.so"
os.environ["TDM_CACHE_DIR"] = str(BUILD / "kernel-cache")


def run(*command, status=0, **options):
    """Runs a command and holds it to an exit status, unless that is None."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=1400, **options)
    assert status is None or done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def require_python_module():
    """Skips the test, or the whole file, where Python cannot load this build's `tdm` module."""
    if not any((BUILD / "python/tdm").glob("_native*.so")):
        pytest.skip("built without TDM_BUILD_PYTHON", allow_module_level=True)
    if TOOLS["sanitize"] and "LD_PRELOAD" not in os.environ:
        pytest.skip("Python has not preloaded the sanitizer's runtime", allow_module_level=True)


@pytest.fixture
def only_the_installed_pack(monkeypatch):
    """For tests of what surrounds the kernels, which would otherwise compile dozens of them."""
    monkeypatch.setenv("TDM_COMPILE", "0")
    monkeypatch.setenv("TDM_CACHE_DIR", str(BUILD / "empty-cache"))


def tdm(*arguments, **options):
    return run(BUILD / "bin/tdm", *arguments, **options)


def tdm_json(*arguments, **options):
    return json.loads(tdm("--json", *arguments, **options).stdout)


def refusal(*arguments, **options):
    """The message of a command that must end with status 2."""
    return tdm(*arguments, status=2, **options).stderr


def example(name):
    return BUILD / f"examples/{name}_gfx1250"


def source_line(site):
    file, line = site["source"].split(":")
    return (ROOT / file).read_text().splitlines()[int(line) - 1]


def digest(*parts):
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


@functools.cache
def kept_objects():
    """The folder of objects that were compiled with today's compiler and headers."""
    folders = "include", "gemm", "sim", "tools", "examples", "tests"
    files = sorted(file for name in folders for file in (ROOT / name).rglob("*.h*"))
    compiler = Path(HIP[0]).resolve().stat().st_mtime
    current = BUILD / "test-objects" / digest(compiler, [file.read_bytes() for file in files])
    current.mkdir(parents=True, exist_ok=True)
    for outdated in set(current.parent.iterdir()) - {current}:
        shutil.rmtree(outdated, ignore_errors=True)
    return current


def compile_hip(source, output, *flags, targets=("gfx1250",)):
    """Objects are kept between runs, so the source may not include a file that the test wrote."""
    offload = [f"--offload-arch={each}" for each in targets]
    file, made = Path(output).with_suffix(".hip"), Path(output)
    file.write_text(source)
    command = *HIP, "-O2", *offload, *flags, "-fdebug-compilation-dir=.", "-c", file.name
    kept = kept_objects() / digest(command, source)
    if kept.exists():
        shutil.copy(kept, made)
        return output
    run(*command, "-o", made.name, cwd=made.parent)
    if "-fsyntax-only" not in flags:
        os.replace(shutil.copy(made, f"{kept}.{os.getpid()}"), kept)
    return output


def program(source, library, *flags, also=()):
    """Builds ./program from HIP source, linked with these libraries."""
    built = compile_hip(source, "program.o", *flags)
    linking = [f"-Wl,-rpath,{library.parent}", "-Wl,--allow-shlib-undefined"]
    run(*LINKER, built, library, *also, *linking, "-o", "program")
    return "./program"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
