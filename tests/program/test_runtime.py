"""The simulator as a HIP runtime, for programs that are built in other ways than ours."""

from pathlib import Path

import pytest
from conftest import BUILD, ROOT, TOOLS, compile_hip, run, tdm, tdm_json

PROPERTIES = """
#include <cstdio>
__global__ void mark(int* at) { *at = 7; }
int main() {
  hipDeviceProp_t p;
  int* marked;
  int lanes, value;
  if (hipGetDeviceProperties(&p, 0) || hipMalloc((void**)&marked, 4)) return 3;
  if (hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, 0)) return 3;
  mark<<<1, 1>>>(marked);
  if (hipMemcpy(&value, marked, 4, hipMemcpyDeviceToHost)) return 3;
  std::printf("%s %d.%d %d %d %d %zu %zu %d %d %d %d", p.gcnArchName, p.major, p.minor,
              p.multiProcessorCount, p.warpSize, lanes, p.sharedMemPerBlock,
              p.maxSharedMemoryPerMultiProcessor, p.maxThreadsPerBlock,
              p.maxThreadsPerMultiProcessor, p.maxGridSize[2], value);
}
"""
CALLER = """
__global__ void kernel() {{}}
int call() asm("{}");
int main(int count, char**) {{ return count > 1 ? call() : 0; }}
""".format
BUSY_WAIT = """
#include "tdm/tdm.hpp"
using view = tdm::window<int, tdm::tile<32>>;
struct lds { view::buffer tile; tdm::barrier landed; };
TDM_KERNEL void kernel(view::argument in, volatile int* out) {
  auto& own = tdm::shared<lds>();
  if (tdm::thread_id() == 0) own.landed.init(1);
  tdm::sync_workgroup();
  view{in}.async_load(own.tile, own.landed);
  for (int tries = 0; __atomic_load_n(&own.landed.cell(), __ATOMIC_ACQUIRE) << 32 >> 61 == 0;)
    out[tdm::thread_id()] = --tries;
  out[tdm::thread_id()] = own.tile(tdm::thread_id());
}
int main() {
  const tdm::device_array in(std::vector<int>(32, 5)), out(std::vector<int>(32));
  tdm::launch(kernel, {.lds_bytes = sizeof(lds)}, view::bind({in.data(), {32}}), out.data());
  return out.to_host() != std::vector<int>(32, 5);
}
"""
STAND_IN = BUILD / "lib/libtdm_sim.so"


def program(source, library, *flags):
    built = compile_hip(source, "program.o", *flags)
    linking = [f"-Wl,-rpath,{library.parent}", "-Wl,--allow-shlib-undefined"]
    if TOOLS["sanitize"]:
        # Unless its runtime comes first, ASan misses some allocations and reports false leaks.
        linking.append(f"-fsanitize={TOOLS['sanitize']}")
    run(TOOLS["cxx"], built, library, *linking, "-o", "program")
    return "./program"


@pytest.mark.parametrize("flags", [[], [f"-I{ROOT}/sim/include"]], ids=["installed", "own"])
def test_the_device_reads_the_same_with_any_headers(flags):
    answer = tdm("sim", "--strict", "--", program(PROPERTIES, STAND_IN, *flags))
    assert answer.stdout == "gfx1250 12.5 256 32 32 327680 327680 1024 2048 65535 7"


def test_a_call_that_is_lacking_is_named():
    runtime = Path(TOOLS["hip_library"])
    (found,) = tdm_json("sim", "--", program(CALLER("hipMemcpy3D"), runtime))["findings"]
    assert (found["id"], found["severity"]) == ("unsupported-call", "warning")
    assert "hipMemcpy3D" in found["message"]
    assert tdm_json("sim", "--", program(CALLER("hipMemcpy"), runtime))["findings"] == []


def test_kernels_work_without_optimisation():
    source = (ROOT / "tests/consumer/tutorial.hip").read_text()
    (copy, add) = tdm_json("sim", "--strict", "--", program(source, STAND_IN, "-O0"))["kernels"]
    assert copy["bytes"]["tdm_store"] == add["bytes"]["tdm_store"] == 50 * 32 * 4


def test_a_wave_that_works_while_it_waits_sees_the_load_land():
    assert tdm_json("sim", "--", program(BUSY_WAIT, STAND_IN))["findings"] == []
