#include "harness/measure.hpp"

#include <algorithm>
#include <cmath>

#include "harness/gemm_job.hpp"
#include "io/table.hpp"

namespace tdm::harness {
namespace {

constexpr std::size_t rotation_bytes = std::size_t{256} << 20;
constexpr int max_copies = 400;
constexpr int min_launches = 10;
constexpr int full_replays = 15;
constexpr int quick_replays = 3;

std::size_t aligned(std::size_t bytes) { return (bytes + 511) / 512 * 512; }

}  // namespace

std::vector<listed_shape> read_shapes(const std::string& path, const gemm::problem& pattern) {
  std::vector<listed_shape> shapes;
  io::table::read(path, {"m", "n", "k"}).for_each([&](const io::table::row& row) {
    listed_shape& next = shapes.emplace_back(
        listed_shape{row.has("set") ? std::string(row.text("set")) : "", pattern});
    next.problem.m = row.integer("m", 1, gemm::max_extent);
    next.problem.n = row.integer("n", 1, gemm::max_extent);
    next.problem.k = row.integer("k", 1, gemm::max_extent);
  });
  if (shapes.empty()) throw invalid_argument(io::display_name(path) + " lists no shapes");
  return shapes;
}

void require_timing(const backends::backend& device, const std::vector<listed_shape>& shapes) {
  if (device.simulated()) {
    throw invalid_argument(
        "timing needs a real GPU: the simulator counts instructions, and knows nothing of time");
  }
  for (const listed_shape& each : shapes) {
    if (each.problem.inputs.scaled()) throw invalid_argument("only bf16 and f16 can be timed");
    check_host_size(each.problem);
  }
}

timing_rig::timing_rig(backends::backend& device, const gemm::problem& what)
    : device_(device), problem_(what) {
  gemm_inputs values = random_inputs(what, 1, false);
  const gemm::data_type type =
      what.inputs == gemm::formats::f16 ? gemm::data_type::f16 : gemm::data_type::bf16;
  const std::vector<std::uint8_t> a = narrowed(values.a, type);
  const std::vector<std::uint8_t> b = narrowed(values.b, type);
  a_values_ = widened(a, type);
  b_values_ = widened(b, type);
  b_pitch_ = aligned(b.size());
  copies_ = static_cast<int>(
      std::min<std::size_t>((rotation_bytes + b_pitch_ - 1) / b_pitch_, max_copies));
  // One allocation, as a framework's allocator would give.
  const std::size_t c_bytes = aligned(what.m * what.n * size_of(what.output));
  memory_ = device.allocate(b_pitch_ * copies_ + c_bytes + a.size());
  b_ = static_cast<char*>(memory_.get());
  c_ = b_ + b_pitch_ * copies_;
  a_ = c_ + c_bytes;
  device.copy(a_, a.data(), a.size());
  device.copy(b_, b.data(), b.size());
  for (int i = 1; i < copies_; ++i) device.copy(b_ + i * b_pitch_, b_, b.size());
}

const void* timing_rig::weights(int launch) const { return b_ + launch % copies_ * b_pitch_; }

backends::launcher timing_rig::ours(const gemm::plan& chosen) {
  return [this, chosen, scratch = device_.allocate(chosen.workspace_bytes)](int i, void* stream) {
    device_.run(chosen, {.a = {a_}, .b = {weights(i)}, .c = {c_}},
                {scratch.get(), chosen.workspace_bytes}, stream);
  };
}

backends::launcher timing_rig::theirs(const backends::peer_gemm& gemm) {
  return [this, gemm](int i, void* stream) { gemm(a_, weights(i), c_, stream); };
}

bool timing_rig::is_correct(const backends::launcher& candidate, const gemm::plan& chosen) {
  std::vector<std::uint8_t> result(problem_.m * problem_.n * size_of(problem_.output));
  device_.fill(c_, 0xff, result.size());
  candidate(0, nullptr);
  device_.synchronize();
  device_.copy(result.data(), c_, result.size());
  const std::vector<float> c = widened(result, problem_.output);
  return std::ranges::all_of(c, [](float value) { return std::isfinite(value); }) &&
         compare_with_reference(chosen, a_values_, b_values_, {}, c, 256 * problem_.k).wrong == 0;
}

std::vector<double> timing_rig::time(const std::vector<backends::launcher>& rivals, int replays) {
  return device_.time(rivals, (min_launches + copies_ - 1) / copies_ * copies_, replays);
}

benchmark_row benchmark(backends::backend& device, const gemm::plan& chosen, bool with_cublas) {
  timing_rig rig(device, chosen.problem);
  gemm::options invariant = chosen.asked;
  invariant.batch_invariant = true;
  invariant.kernel.clear();
  std::vector<backends::launcher> rivals{
      rig.ours(chosen), rig.ours(gemm::make_plan(chosen.problem, chosen.device, invariant))};
  benchmark_row row{
      chosen, 0, 0, {}, {}, rig.is_correct(rivals[0], chosen) && rig.is_correct(rivals[1], chosen)};
  if (with_cublas) {
    std::vector<backends::peer_gemm> gemms;
    reinterpret_cast<backends::peer_factory>(backends::companion_function(
        "peer_cublas.so", "tdm_peer_gemms", "nvcc 13 and cuBLAS"))(chosen.problem, gemms);
    // cuBLAS may keep its partial sums in the output's type, so it is held to that.
    gemm::plan lenient = chosen;
    lenient.splits = 2;
    lenient.fused = false;
    lenient.partials = gemm::data_type::bf16;
    std::vector<backends::launcher> suggested;
    suggested.reserve(gemms.size());
    for (const backends::peer_gemm& each : gemms) suggested.push_back(rig.theirs(each));
    rivals.push_back(suggested.front());
    suggested.erase(suggested.begin());
    if (!suggested.empty()) {
      const std::vector<double> quick = rig.time(suggested, quick_replays);
      rivals.push_back(suggested[std::ranges::min_element(quick) - quick.begin()]);
    }
    for (std::size_t i = 2; i < rivals.size(); ++i)
      row.correct = row.correct && rig.is_correct(rivals[i], lenient);
  }
  const std::vector<double> times = rig.time(rivals, full_replays);
  row.microseconds = times[0];
  row.invariant_microseconds = times[1];
  if (times.size() > 2) row.peer_microseconds = times[2];
  if (times.size() > 3) row.best_suggested_microseconds = times[3];
  return row;
}

std::vector<tuning_result> tune(backends::backend& device, const gemm::problem& what,
                                const gemm::options& how, int most) {
  timing_rig rig(device, what);
  std::vector<tuning_result> results;
  for (const gemm::plan& candidate : gemm::candidate_plans(what, device.model(), how)) {
    if (std::ssize(results) == most) break;
    const backends::launcher launch = rig.ours(candidate);
    const bool correct = rig.is_correct(launch, candidate);
    results.push_back({candidate, correct ? rig.time({launch}, quick_replays)[0] : 0, correct});
  }
  if (results.empty()) gemm::make_plan(what, device.model(), how);  // It throws with the reason.
  std::ranges::stable_sort(results, {}, [](const tuning_result& each) {
    return std::pair(!each.correct, each.microseconds);
  });
  return results;
}

}  // namespace tdm::harness
