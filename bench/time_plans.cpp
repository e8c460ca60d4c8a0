// Times many plans on a Hopper GPU, for fit_constants and fit_correction.py. CSV out.
//
// Usage: time_plans SECONDS KIND, for random problems; or time_plans SHAPES.csv KIND. KIND is the
// cost model whose plans are timed: dense, narrow or prefill.
#include <fmt/ranges.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <random>
#include <set>

#include "gemm/plan/correction.hpp"
#include "gemm/plan/cost.hpp"
#include "tools/harness/gemm_job.hpp"
#include "tools/harness/measure.hpp"

namespace {

using namespace tdm;
using gemm::detail::hopper_model_kind;

constexpr overlap overlaps[] = {overlap::none, overlap::launch, overlap::weights};
constexpr std::int64_t mebibyte = 1 << 20;

/// The last has FP4 that cannot be repacked.
constexpr const char* quantised[] = {"bf16+fp8_block", "bf16+mxfp4", "bf16+nvfp4", "fp8_block",
                                     "f16+nvfp4"};

/// A multiple of `unit`, whose logarithm is spread evenly.
std::int64_t random_size(std::mt19937& random, double least, double most, std::int64_t unit) {
  const double exact = least * std::pow(most / least, std::uniform_real_distribution()(random));
  return unit * std::max<std::int64_t>(std::llround(exact / static_cast<double>(unit)), 1);
}

gemm::problem random_decode_problem(std::mt19937& random, bool has_huge_n) {
  const auto size = [&](double least, double most, std::int64_t unit) {
    return random_size(random, least, most, unit);
  };
  while (true) {
    const gemm::problem what{
        random() % 4 == 0 ? size(1, 256, 1) : size(12, 290, 16),
        size(has_huge_n ? 32768 : 64, has_huge_n ? 200000 : 32768, 64 << random() % 4),
        size(384, 16384, 64 << random() % 4)};
    if (gemm::detail::has_correction(what)) return what;
  }
}

gemm::problem random_problem(std::mt19937& random, int number, hopper_model_kind model) {
  const auto size = [&](double least, double most, std::int64_t unit) {
    return random_size(random, least, most, unit);
  };
  const gemm::input_format format = gemm::format_named(quantised[number % std::size(quantised)]);
  if (model == hopper_model_kind::prefill)
    return {size(48, 4096, 16), size(512, 16384, 64), size(768, 14336, 256), 1, format};
  gemm::problem what = random_decode_problem(random, number % 24 == 0);
  if (model == hopper_model_kind::narrow) {
    what.inputs = format;
    return what;
  }
  // Of every eight, one is a prefill shape, and one has rows that straddle lines of L2 or that TMA
  // cannot address.
  if (number % 8 == 6) return {size(384, 8192, 128), size(512, 8192, 128), size(512, 8192, 256)};
  if (number % 8 == 7) what.k += number / 8 % 2 == 0 ? 24 : 4;
  return what;
}

/// The best few under each overlap.
std::vector<gemm::plan> plans_for(const gemm::problem& what, const gemm::device_model& device,
                                  hopper_model_kind model) {
  const std::size_t most = gemm::detail::has_correction(what) ? 32 : 14;
  std::set<std::pair<std::string, int>> seen;
  std::vector<gemm::plan> kept;
  for (const overlap mode : overlaps) {
    std::vector<gemm::plan> plans = gemm::candidate_plans(what, device, {.overlap = mode});
    std::erase_if(plans,
                  [&](const gemm::plan& each) { return gemm::detail::model_for(each) != model; });
    plans.resize(std::min(plans.size(), most));
    for (gemm::plan& each : plans) {
      each.prefetched_steps = gemm::detail::steps_to_prefetch(each);
      if (seen.emplace(each.kernel_name(), each.splits).second) kept.push_back(each);
    }
  }
  return kept;
}

/// One stretch of random bf16 values, which serves as the elements of every problem and format, and
/// one of bytes that are an ordinary scale of any type. No result is looked at, and making operands
/// for each problem would take longer than timing it.
class shared_operands {
 public:
  explicit shared_operands(backends::backend& device)
      : device_(device), memory_(device.allocate(5 * region)) {
    std::vector<float> values(8 * mebibyte);
    harness::random_rows(1, false)(0, values);
    const auto piece = harness::narrowed(values, gemm::data_type::bf16);
    device.copy(at(0), piece.data(), piece.size());
    for (auto done = std::ssize(piece); done < 2 * region; done += std::ssize(piece))
      device.copy(at(0) + done, at(0), piece.size());
    device.fill(at(2), 0x3f, region);
  }

  /// Microseconds under each overlap. The weights take turns over four times the size of L2.
  std::vector<double> time(gemm::plan each) const {
    const gemm::problem& p = each.problem;
    const std::int64_t bytes = integer::round_up(p.n * p.k * bits_of(p.inputs.b) / 8, 512);
    const auto copies = static_cast<int>(std::min<std::int64_t>(200 * mebibyte / bytes + 1, 400));
    std::vector<backends::launcher> rivals;
    for (const overlap mode : overlaps) {
      each.overlap = mode;
      rivals.emplace_back([=, this](int i, void* stream) {
        gemm::arguments data{{at(1)}, {at(0) + i % copies * bytes}, {at(3)}};
        if (p.inputs.scaled()) data.b_scales.data = at(2) + i % copies * (bytes / 4096 * 512 + 512);
        if (p.inputs.has_a_scales()) data.a_scales.data = at(2);
        device_.run(each, data, {at(4), region}, stream);
      });
    }
    return device_.time(rivals, integer::round_up(8, copies), copies < 40 ? 3 : 1);
  }

 private:
  /// There is one each for B, A, the scales, C and the workspace.
  static constexpr std::int64_t region = 1024 * mebibyte;
  [[nodiscard]] char* at(int i) const { return static_cast<char*>(memory_.get()) + i * region; }

  backends::backend& device_;
  std::shared_ptr<void> memory_;
};

}  // namespace

int main(int count, char** arguments) try {
  constexpr std::string_view kinds[] = {"dense", "narrow", "prefill"};
  const auto* const kind = count == 3 ? std::ranges::find(kinds, arguments[2]) : std::end(kinds);
  if (kind == std::end(kinds))
    throw invalid_argument("usage: time_plans SECONDS|SHAPES.csv dense|narrow|prefill");
  const auto model = static_cast<hopper_model_kind>(kind - kinds);
  backends::backend& device = backends::open_backend("nvidia");
  const std::string given = arguments[1];
  const bool is_list = given.ends_with(".csv");
  const auto seconds = is_list ? INT32_MAX : io::parse_integer("SECONDS", given, 1, 3600);
  std::vector<gemm::problem> problems;
  if (is_list) {
    for (const auto& each : harness::read_shapes(given, {})) problems.push_back(each.problem);
  }
  std::mt19937 random(1);
  for (int i = 0; !is_list && i < 5 * seconds; ++i)
    problems.push_back(random_problem(random, i, model));
  std::vector<gemm::plan> plans;
  for (const gemm::problem& each : problems) {
    const gemm::problem what = harness::in_fastest_layout(each, device.model());
    std::ranges::move(plans_for(what, device.model(), model), std::back_inserter(plans));
  }
  harness::load_kernels(device, plans, {});

  const shared_operands operands(device);
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  fmt::print("format,M,N,K,kernel,split_k,none_us,launch_us,weights_us\n");
  for (std::size_t i = 0; i < plans.size(); ++i) {
    const gemm::problem& p = plans[i].problem;
    if (i != 0 && p != plans[i - 1].problem && std::chrono::steady_clock::now() > end) break;
    fmt::print("{},{},{},{},{},{},{:.4g}\n", name_of(p.inputs), p.m, p.n, p.k,
               plans[i].kernel_name(), plans[i].splits, fmt::join(operands.time(plans[i]), ","));
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "time_plans: {}\n", error.what());
  return 2;
}
