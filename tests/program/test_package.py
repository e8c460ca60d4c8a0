"""tests/consumer, built against tdm as a new user would get it."""

import shutil
from pathlib import Path

from conftest import BUILD, ROOT, TOOLS, run

CMAKE = Path(TOOLS["cmake"])


def passed_tests(*options):
    shutil.copytree(ROOT / "tests/consumer", "consumer")
    run(CMAKE, "-S", "consumer", "-B", "out", "-G", TOOLS["generator"], *options)
    run(CMAKE, "--build", "out")
    output = run(CMAKE.with_name("ctest"), "--test-dir", "out", "--output-on-failure").stdout
    return output.count(" Passed ")


def test_an_archive_unpacked_anywhere():
    run(CMAKE.with_name("cpack"), "--config", BUILD / "CPackConfig.cmake", "-B", Path.cwd())
    (archive,) = Path().glob("*.tar.gz")
    Path("unpacked").mkdir()
    run(CMAKE, "-E", "tar", "xf", archive.resolve(), cwd="unpacked")
    shutil.rmtree("_CPack_Packages")
    prefix = next(Path("unpacked").iterdir()).rename("moved here").resolve()
    compiler = TOOLS["hip"].split(";")[0]
    assert passed_tests(f"-DCMAKE_PREFIX_PATH={prefix}", f"-DTDM_HIP_COMPILER={compiler}") == 3
    assert "exact" in run(prefix / "bin/tdm", "gemm", "--shape", "2x2x2", "--integers").stdout


def test_fetched_headers_build_nothing():
    for part in ("cmake", "gemm", "include"):
        shutil.copytree(ROOT / part, f"origin/{part}")
    shutil.copy(ROOT / "CMakeLists.txt", "origin")
    git = ["git", "-C", "origin", "-c", "user.name=test", "-c", "user.email=test@invalid"]
    for command in ("init -b main", "add .", "commit -m all"):
        run(*git, *command.split())
    assert passed_tests(f"-DTDM_GIT_URL={Path('origin').resolve()}") == 1
    assert [each.name for each in Path("out").rglob("*.o")] == ["descriptors.cpp.o"]
    assert "TDM_LLVM_CONFIG" not in Path("out/CMakeCache.txt").read_text()
