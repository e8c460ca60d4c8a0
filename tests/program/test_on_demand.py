"""Kernels come from a pack, the cache or the compiler, and the cache survives what befalls it."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import (
    BUILD,
    CLANG,
    OWN_PACK,
    ROOT,
    refusal,
    require_python_module,
    run,
    tdm,
    tdm_json,
)

SHAPE = "--shape", "8x32x256", "--split-k", "1", "--kernel", "16x32x256"
GEMM = "gemm", "--device", "sim", "--integers", *SHAPE
STANDS_IN = "Slower kernels with the same results stand in"


class Compiler:
    """The real compiler behind a script that counts its runs. To save time, it replays an object
    file that it has made before from the same source. A test can put commands into the file
    `meanwhile`, which the script runs before it compiles."""

    def __init__(self, folder, memory, version="1"):
        self.log = Path(folder, "runs").resolve()
        self.path = Path(folder, f"clang{version}").resolve()
        self.path.write_text(f"""#!/bin/sh
case "$*" in
  --version) echo 'mock version {version}'; exit;;
  *kernels.hip*)
    echo run >> {self.log}
    [ ! -e {folder}/meanwhile ] || . {folder}/meanwhile
    known={memory}/$(md5sum < kernels.hip | cut -c1-32)
    [ ! -e $known ] || exec cp $known kernels.o
    {CLANG} "$@" && cp kernels.o $known.$$ && mv $known.$$ $known; exit;;
esac
exec {CLANG} "$@"
""")
        self.path.chmod(0o755)

    @property
    def runs(self):
        return self.log.read_text().count("run") if self.log.exists() else 0


@pytest.fixture(scope="module")
def memory(tmp_path_factory):
    return tmp_path_factory.mktemp("objects")


@pytest.fixture
def compiler(memory, tmp_path, monkeypatch):
    made = Compiler(tmp_path, memory)
    monkeypatch.setenv("TDM_HIP_COMPILER", str(made.path))
    monkeypatch.setenv("TDM_CACHE_DIR", str(tmp_path / "cache"))
    return made


def exact(*more, program=BUILD / "bin/tdm", **options):
    """Runs the GEMM, and returns its standard error."""
    done = run(program, *GEMM, *more, **options)
    assert "exact" in done.stdout
    return done.stderr


def test_a_kernel_is_compiled_once_and_kept_privately(compiler):
    assert (exact(), exact(), compiler.runs) == ("", "", 1)
    assert {path.stat().st_mode & 0o077 for path in [Path("cache"), *Path("cache").iterdir()]} == {
        0
    }
    assert sorted(path.suffix for path in Path("cache").iterdir()) == [
        ".compiler",
        ".kernel",
        ".so",
    ]


def test_m_is_no_part_of_a_kernel(compiler):
    for m in (1, 7, 16):
        tdm("gemm", "--device", "sim", "--shape", f"{m}x32x256", *SHAPE[2:])
    assert compiler.runs == 1


def test_eight_processes_at_once(compiler):
    exact()
    shutil.rmtree("cache")
    runs = [
        subprocess.Popen(
            [BUILD / "bin/tdm", *GEMM], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        for _ in range(8)
    ]
    said = {each.communicate()[0] for each in runs}
    assert len(said) == 1 and b"exact" in said.pop()
    before = compiler.runs
    assert (exact(), compiler.runs) == ("", before)
    assert {path.suffix for path in Path("cache").iterdir()} == {".compiler", ".kernel", ".so"}


def test_what_a_killed_process_leaves_is_cleared_away(compiler):
    Path("meanwhile").write_text("exec sleep 2")
    killed = subprocess.Popen([BUILD / "bin/tdm", *GEMM])
    while compiler.runs == 0:
        time.sleep(0.02)
    killed.kill()
    killed.wait()
    Path("meanwhile").unlink()
    half_written = Path("cache", "0" * 32 + ".so.tmp123")
    half_written.write_text("ELF")
    os.utime(half_written, (0, 0))
    assert list(Path("cache").glob("tdm-compile-*"))
    assert exact() == ""
    assert {path.suffix for path in Path("cache").iterdir()} == {".compiler", ".kernel", ".so"}


@pytest.mark.parametrize("suffix", [".so", ".kernel", ".compiler"])
def test_a_damaged_file_is_only_a_miss(compiler, suffix):
    exact()
    for damage in (lambda old: old[: len(old) // 2], lambda old: old[:-1] + b"?", lambda _: b""):
        (file,) = Path("cache").glob(f"*{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert exact() == ""
    assert (exact(), compiler.runs) == ("", 1 if suffix == ".compiler" else 4)


def test_an_entry_that_names_another_kernels_module_is_a_miss(compiler):
    exact()
    (first,) = Path("cache").glob("*.kernel")
    exact("--out-type", "f32")
    (second,) = set(Path("cache").glob("*.kernel")) - {first}
    first.write_text(second.read_text())
    assert (exact(), compiler.runs) == ("", 3)


def test_each_version_of_the_compiler_has_its_own_entry(compiler, memory, tmp_path):
    newer = os.environ | {"TDM_HIP_COMPILER": str(Compiler(tmp_path, memory, "2").path)}
    counts = []
    for environment in (None, newer, None, newer):
        exact(env=environment)
        counts.append(compiler.runs)
    assert counts == [1, 2, 2, 2]


def test_so_do_the_flags_that_the_compiler_reads_from_the_environment(compiler):
    overridden = os.environ | {"CCC_OVERRIDE_OPTIONS": "# +-DUNUSED"}
    counts = []
    for environment in (overridden, None, overridden):
        exact(env=environment)
        counts.append(compiler.runs)
    assert counts == [1, 2, 2]


@pytest.fixture
def moved():
    """A copy of the program and the headers, with no pack."""
    root = Path("moved here").resolve()
    for file in ("bin/tdm", "lib/tdm/backend_sim.so"):
        (root / file).parent.mkdir(parents=True)
        shutil.copy(BUILD / file, root / file)
    for headers in (ROOT / "include", ROOT / "gemm/include"):
        shutil.copytree(headers, root / "include", dirs_exist_ok=True)
    return root


def test_the_key_has_the_headers_contents_and_not_their_place(compiler, moved):
    exact()
    assert (exact(program=moved / "bin/tdm"), compiler.runs) == ("", 1)
    for runs, name in enumerate(["pipeline/ring.hpp", "tdm/stand_in/hip/hip_runtime.h"], 2):
        with (moved / "include" / name).open("a") as header:
            header.write("// changed\n")
        assert (exact(program=moved / "bin/tdm"), compiler.runs) == ("", runs)


def test_headers_that_change_under_a_process_give_no_kernel(compiler, moved):
    """Its key would be that of the old headers, and would find it once the change was undone."""
    Path("meanwhile").write_text(f"echo >> '{moved}/include/pipeline/ring.hpp'")
    said = run(moved / "bin/tdm", *GEMM, status=2).stderr
    assert "headers have changed since this process" in said
    assert not any(Path("cache").glob("*.kernel"))


def test_ctrl_c_does_not_cost_python_its_kernel(compiler):
    require_python_module()
    # A terminal signals the whole process group, which Python leads here.
    Path("meanwhile").write_text("kill -INT -$TDM_PARENT_PID")
    script = """
import signal, numpy, tdm
signal.signal(signal.SIGINT, signal.default_int_handler)
a = numpy.ones((8, 256), "f2")
try:
    tdm.gemm(a, a)
except KeyboardInterrupt:
    print(int(tdm.gemm(a, a).sum()))
"""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    done = run(sys.executable, "-c", script, env=environment, start_new_session=True)
    assert (int(done.stdout), done.stderr, compiler.runs) == (8 * 8 * 256, "", 1)


def test_a_cache_that_cannot_be_used_costs_one_warning(compiler, monkeypatch):
    Path("shared").mkdir()
    Path("shared").chmod(0o777)
    Path("file").touch()
    for folder, reason in (
        ("shared", "can write to it"),
        ("file/cache", "cannot make"),
        ("/proc/self", "cannot write"),
    ):
        monkeypatch.setenv("TDM_CACHE_DIR", folder)
        (warning,) = exact().splitlines()
        assert "compiled kernels are not kept" in warning and reason in warning
    assert list(Path("shared").iterdir()) == []


def test_on_a_full_disk_the_installed_pack_stands_in(compiler):
    compiler.path.write_text("#!/bin/sh\necho 'error: No space left on device'; exit 1")
    said = exact()
    assert "No space left on device" in said and said.count(STANDS_IN) == 1


def test_the_cache_keeps_to_its_size_and_to_its_own_files(compiler, monkeypatch):
    exact()
    Path("cache/notes.so").write_bytes(bytes(2 << 20))
    old = Path("cache", "a" * 32 + ".so")
    old.write_bytes(bytes(1 << 20))
    os.utime(old, (0, 0))
    monkeypatch.setenv("TDM_CACHE_MEGABYTES", "1")
    exact("--out-type", "f32")
    assert not old.exists() and len(list(Path("cache").glob("*.so"))) == 3


def test_a_pack_serves_where_nothing_may_be_compiled(compiler, monkeypatch):
    done = tdm(
        "--json",
        "compile",
        "--shapes",
        "-",
        "--out",
        "pack",
        *SHAPE[2:],
        input="M,N,K\n8,32,256\n3,32,256\n",
    )
    assert '"kernels": 2' in done.stdout and done.stderr.endswith("#] 2/2 kernels\n")
    assert tdm_json("compile", "--out", "pack", *SHAPE)["kernels"] == 2
    assert compiler.runs == 1
    monkeypatch.setenv("TDM_PACKS", f"{OWN_PACK}:{Path('pack').rename('moved').resolve()}")
    monkeypatch.setenv("TDM_HIP_COMPILER", "/absent")
    assert exact() == ""
    assert exact("--activation", "relu").count(STANDS_IN) == 1


def test_a_pack_that_is_filled_again_holds_only_the_new_compilers_kernels(compiler, memory):
    tdm("compile", "--out", "pack", *SHAPE)
    tdm("compile", "--out", "pack", *SHAPE, "--out-type", "f32")
    before = set(Path("pack").iterdir())
    newer = os.environ | {"TDM_HIP_COMPILER": str(Compiler(Path.cwd(), memory, "2").path)}
    tdm("compile", "--out", "pack", *SHAPE, env=newer)
    keys = [entry.name[:32] for entry in Path("pack").glob("*.kernel")]
    assert len(keys) == len(set(keys)) == 3 and set(Path("pack").iterdir()) != before
    named = {entry.read_text() for entry in Path("pack").glob("*.kernel")}
    assert named == {module.stem for module in Path("pack").glob("*.so")}


@pytest.mark.parametrize(
    "flags",
    [
        "--reduce fused --split-k 4",
        pytest.param("--multicast", marks=pytest.mark.slow),
        pytest.param("--kernel 256x256x64 --split-k 3", marks=pytest.mark.slow),
        pytest.param("--format mxfp4 --reduce fused --split-k 2", marks=pytest.mark.slow),
    ],
)
def test_stand_ins_give_the_same_bits(flags, monkeypatch):
    command = (
        "gemm",
        "--device",
        "sim",
        "--shape",
        "20x72x1024",
        "--out-type",
        "f32",
        *flags.split(),
    )
    assert tdm(*command, "--out", "own.npy").stderr == ""
    monkeypatch.setenv("TDM_CACHE_DIR", "empty")
    monkeypatch.setenv("TDM_COMPILE", "0")
    said = tdm(*command, "--out", "stand-in.npy").stderr
    assert "TDM_COMPILE=0" in said and said.count(STANDS_IN) == 1
    assert np.array_equal(np.load("own.npy"), np.load("stand-in.npy"))


def test_a_format_with_no_stand_in_needs_the_compiler(compiler):
    mxfp6 = "gemm", "--device", "sim", "--integers", "--shape", "8x32x256", "--format", "mxfp6"
    said = refusal(*mxfp6, env=os.environ | {"TDM_COMPILE": "0"})
    assert "for mxfp6 is in no pack or cache" in said and compiler.runs == 0
    assert "exact" in tdm(*mxfp6).stdout


@pytest.mark.parametrize(
    ("name", "value"),
    [("TDM_COMPILE", "maybe"), ("TDM_CACHE_MEGABYTES", "lots"), ("TDM_PACKS", "absent")],
)
def test_a_bad_setting_is_named(compiler, name, value):
    said = refusal(*GEMM, env=os.environ | {name: value})
    assert name in said and value in said


def test_a_pack_replaces_no_file(compiler):
    Path("shapes.csv").write_text("M,N,K\n8,32,256\n")
    assert "a pack is a folder" in refusal(
        "compile", "--shapes", "shapes.csv", "--out", "shapes.csv"
    )


def test_the_compilers_status_need_not_be_known(compiler):
    """A program that links the library may ignore SIGCHLD."""
    assert (
        "are right"
        in run(
            "env",
            f"LD_PRELOAD={BUILD}/lib/libtdm_sim.so",
            "ASAN_OPTIONS=verify_asan_link_order=0",
            BUILD / "examples/11_own_epilogue_gfx1250",
            preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        ).stdout
    )
    assert compiler.runs == 1 and any(Path("cache").glob("*.kernel"))


def test_a_bias_and_an_activation_take_the_fast_stores():
    def instructions(n, *epilogue):
        for name, shape in (("a", (16, 256)), ("b", (n, 256)), ("bias", n)):
            np.save(f"{name}.npy", np.ones(shape, "f4"))
        command = BUILD / "bin/tdm", "gemm", "--device", "amd", "--a", "a.npy", "--b", "b.npy"
        kernel = tdm_json("sim", "--summary", "--", *command, *SHAPE[2:], *epilogue)["kernels"][0]
        return sum(kernel["instructions"].values())

    # A lane has 16 sums. Rows of 30 elements are not aligned, and take the general path.
    epilogue = "--bias", "bias.npy", "--activation", "relu"
    plain = instructions(32)
    assert instructions(32, *epilogue) < plain + 6 * 16 < instructions(30, *epilogue) - 200
