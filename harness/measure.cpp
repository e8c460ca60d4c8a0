#include "harness/measure.hpp"

#include <fmt/format.h>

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

/// A row of totals may have no label. It could also be a real shape, so it is kept.
void warn_if_last_is_a_total(const std::vector<listed_shape>& shapes, const std::string& path) {
  const auto is_total = [&](std::int64_t gemm::problem::* size) {
    std::int64_t sum = 0;
    for (const listed_shape& each : shapes) sum += each.problem.*size;
    return sum == 2 * (shapes.back().problem.*size);
  };
  if (shapes.size() > 2 && is_total(&gemm::problem::m) && is_total(&gemm::problem::n) &&
      is_total(&gemm::problem::k)) {
    fmt::print(stderr,
               "tdm: warning: the last row of {} is the sum of the others; if it is no shape, "
               "label it Total\n",
               io::display_name(path));
  }
}

}  // namespace

std::vector<listed_shape> read_shapes(const std::string& path, const gemm::problem& pattern) {
  std::vector<listed_shape> shapes;
  io::table::read(path, {"m", "n", "k"}).for_each([&](const io::table::row& row) {
    if (row.is_summary()) return;
    listed_shape& next = shapes.emplace_back(
        listed_shape{row.has("set") ? std::string(row.text("set")) : "", pattern});
    next.problem.m = row.integer("m", 1, gemm::max_extent);
    next.problem.n = row.integer("n", 1, gemm::max_extent);
    next.problem.k = row.integer("k", 1, gemm::max_extent);
  });
  if (shapes.empty()) throw invalid_argument(io::display_name(path) + " lists no shapes");
  warn_if_last_is_a_total(shapes, path);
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

timing_rig::timing_rig(backends::backend& device, const gemm::problem& what,
                       timed_epilogue epilogue)
    : device_(device),
      problem_(what),
      host_a_(random_rows(2, false), what, true, {}),
      host_b_(random_rows(3, false), what, false, {}),
      values_{host_a_.seen(), host_b_.seen(), {.activation = epilogue.activation}} {
  bytes spare;
  const bytes& a = host_a_.wide;
  const bytes& b = laid_out(host_b_, what, spare);
  std::vector<float> bias_values(epilogue.bias ? what.n : 0);
  random_rows(4, false)(0, bias_values);
  const bytes bias = narrowed(bias_values, what.output);
  values_.epilogue.bias = widened(bias, what.output);
  b_pitch_ = aligned(b.size());
  copies_ = static_cast<int>(
      std::min<std::size_t>((rotation_bytes + b_pitch_ - 1) / b_pitch_, max_copies));
  // One allocation, as a framework's allocator would give.
  const std::size_t c_bytes = aligned(what.batch * what.m * what.n * size_of(what.output));
  memory_ = device.allocate(b_pitch_ * copies_ + c_bytes + aligned(a.size()) + bias.size());
  b_ = static_cast<char*>(memory_.get());
  c_ = b_ + b_pitch_ * copies_;
  a_ = c_ + c_bytes;
  if (epilogue.bias) {
    bias_ = a_ + aligned(a.size());
    device.copy(bias_, bias.data(), bias.size());
  }
  device.copy(a_, a.data(), a.size());
  device.copy(b_, b.data(), b.size());
  for (int i = 1; i < copies_; ++i) device.copy(b_ + i * b_pitch_, b_, b.size());
}

const void* timing_rig::weights(int launch) const { return b_ + launch % copies_ * b_pitch_; }

backends::launcher timing_rig::ours(const gemm::plan& chosen) {
  return [this, chosen, scratch = device_.allocate(chosen.workspace_bytes)](int i, void* stream) {
    device_.run(chosen,
                {.a = {a_},
                 .b = {weights(i)},
                 .c = {c_},
                 .bias = {bias_, problem_.output},
                 .activation = values_.epilogue.activation},
                {scratch.get(), chosen.workspace_bytes}, stream);
  };
}

backends::launcher timing_rig::theirs(const backends::peer_gemm& gemm) {
  return [this, gemm](int i, void* stream) { gemm(a_, weights(i), bias_, c_, stream); };
}

error_summary timing_rig::check(const backends::launcher& candidate, const gemm::plan& chosen,
                                const gemm_values& values) {
  bytes result(problem_.batch * problem_.m * chosen.problem.output_columns() *
               size_of(problem_.output));
  device_.fill(c_, 0xff, result.size());
  candidate(0, nullptr);
  device_.synchronize();
  device_.copy(result.data(), c_, result.size());
  const std::vector<float> c = widened(result, problem_.output);
  error_summary error = compare_with_reference(chosen, values, c, 512 * problem_.k);
  error.wrong += std::ranges::count_if(c, [](float value) { return !std::isfinite(value); });
  return error;
}

bool timing_rig::is_correct(const gemm::plan& chosen) {
  const error_summary error = check(ours(chosen), chosen, values_);
  if (error.wrong != 0 || error.sees_one_term()) return error.wrong == 0;
  if (!probe_) probe_.emplace(device_, problem_);
  return probe_->wrong_elements(chosen) == 0;
}

bool timing_rig::is_correct(const backends::launcher& peer, gemm::plan like) {
  like.splits = 16;
  like.fused = false;
  like.partials = gemm::data_type::bf16;
  like.problem.gate = gemm::gating::none;
  return check(peer, like, {values_.a, values_.b, {.bias = values_.epilogue.bias}}).wrong == 0;
}

std::vector<double> timing_rig::time(const std::vector<backends::launcher>& rivals, int replays) {
  return device_.time(rivals, (min_launches + copies_ - 1) / copies_ * copies_, replays);
}

benchmark_row benchmark(backends::backend& device, const gemm::plan& chosen,
                        timed_epilogue epilogue, bool with_cublas) {
  timing_rig rig(device, chosen.problem, epilogue);
  gemm::options invariant = chosen.asked;
  invariant.batch_invariant = true;
  invariant.kernel.clear();
  const gemm::plan invariant_plan = gemm::make_plan(chosen.problem, chosen.device, invariant);
  gemm::options serial = chosen.asked;
  serial.overlap = overlap::none;
  const gemm::plan serial_plan = chosen.asked.overlap == overlap::none
                                     ? chosen
                                     : gemm::make_plan(chosen.problem, chosen.device, serial);
  benchmark_row row{.chosen = chosen};
  std::vector<backends::launcher> rivals;
  for (const gemm::plan* each : {&chosen, &invariant_plan, &serial_plan}) {
    rivals.push_back(rig.ours(*each));
    row.correct = row.correct && rig.is_correct(*each);
  }
  if (with_cublas) {
    std::vector<backends::peer_gemm> gemms;
    reinterpret_cast<backends::peer_factory>(
        backends::companion_function("peer_cublas.so", "tdm_peer_gemms", "nvcc 13 and cuBLAS"))(
        chosen.problem, epilogue.bias, gemms);
    std::vector<backends::launcher> suggested;
    suggested.reserve(gemms.size());
    for (const backends::peer_gemm& each : gemms) suggested.push_back(rig.theirs(each));
    rivals.push_back(suggested.front());
    suggested.erase(suggested.begin());
    if (!suggested.empty()) {
      const std::vector<double> quick = rig.time(suggested, quick_replays);
      rivals.push_back(suggested[std::ranges::min_element(quick) - quick.begin()]);
    }
    for (std::size_t i = 3; i < rivals.size(); ++i)
      row.correct = row.correct && rig.is_correct(rivals[i], chosen);
  }
  const std::vector<double> times = rig.time(rivals, full_replays);
  row.microseconds = times[0];
  row.invariant_microseconds = times[1];
  row.no_overlap_microseconds = times[2];
  if (times.size() > 3) row.peer_microseconds = times[3];
  if (times.size() > 4) row.best_suggested_microseconds = times[4];
  return row;
}

std::vector<tuning_result> tune(backends::backend& device, const gemm::problem& what,
                                const gemm::options& how, int most) {
  timing_rig rig(device, what);
  std::vector<tuning_result> results;
  for (const gemm::plan& candidate : gemm::candidate_plans(what, device.model(), how)) {
    if (std::ssize(results) == most) break;
    const bool correct = rig.is_correct(candidate);
    results.push_back(
        {candidate, correct ? rig.time({rig.ours(candidate)}, quick_replays)[0] : 0, correct});
  }
  if (results.empty()) gemm::make_plan(what, device.model(), how);  // It throws with the reason.
  std::ranges::stable_sort(results, {}, [](const tuning_result& each) {
    return std::pair(!each.correct, each.microseconds);
  });
  return results;
}

}  // namespace tdm::harness
