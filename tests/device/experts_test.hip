// The GEMM of experts in bf16, on whole numbers, against plain loops.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "tdm/gemm/experts.hpp"
#include "tdm/gemm/gemm.h"
#include "tdm/tdm.hpp"

namespace {

using namespace tdm::gemm;
using tdm::bf16;
using tdm::device_array;
using ids_type = std::vector<std::int64_t>;

template <class T>
std::vector<T> whole_numbers(std::int64_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) value = T(static_cast<float>(random() % 5) - 2);
  return values;
}

/// A layer with a bias for each expert and an f32 result. A gate in the epilogue has ReLU.
struct layer {
  explicit layer(experts_problem what, const options& how = {})
      : p((what.output = data_type::f32, what)),
        chosen(make_experts_plan(p, current_device(), how)) {}

  [[nodiscard]] float product(std::int64_t choice, std::int64_t expert, std::int64_t n) const {
    float sum = bias[expert * p.n + n];
    for (std::int64_t i = 0; i < p.k; ++i) {
      sum +=
          float(x[(p.x_per_choice ? choice : choice / p.top_k) * p.k + i]) *
          float(w[expert * p.n * p.k + (p.layout == input_layout::kn ? i * p.n + n : n * p.k + i)]);
    }
    return sum;
  }

  [[nodiscard]] std::vector<float> expected(const ids_type& ids) const {
    std::vector<float> y(p.y_rows() * columns);
    const bool halves = p.gate == gating::halves;
    for (std::int64_t at = 0; at < p.choices() * columns; ++at) {
      const std::int64_t choice = at / columns;
      const std::int64_t n = at % columns;
      const std::int64_t e = ids[choice];
      if (e < 0 || e >= p.experts) continue;
      const float value = p.gate == gating::none
                              ? product(choice, e, n)
                              : std::max(product(choice, e, halves ? n : 2 * n), 0.0F) *
                                    product(choice, e, halves ? columns + n : 2 * n + 1);
      y[p.sums_choices ? choice / p.top_k * columns + n : at] +=
          p.sums_choices ? gates[choice] * value : value;
    }
    return y;
  }

  void start(const device_array<std::int64_t>& ids, void* stream = nullptr) const {
    run_experts(chosen,
                {.a = {on_x.data()},
                 .b = {on_w.data()},
                 .c = {y.data()},
                 .bias = {on_bias.data(), data_type::f32, p.n},
                 .activation = p.gate == gating::none ? activation::none : activation::relu},
                {ids.data(), index_type::int64, p.sums_choices ? on_gates.data() : nullptr},
                {scratch.data(), scratch.size()}, stream);
  }

  [[nodiscard]] std::vector<float> result(const ids_type& ids) const {
    start(device_array(ids));
    return y.to_host();
  }

  void expect_exact(const ids_type& ids) const {
    EXPECT_EQ(result(ids), expected(ids)) << describe(chosen);
  }

  experts_problem p;
  experts_plan chosen;
  std::int64_t columns = chosen.product.problem.output_columns();
  std::vector<bf16> x = whole_numbers<bf16>(p.x_rows() * p.k, 1);
  std::vector<bf16> w = whole_numbers<bf16>(p.experts * p.n * p.k, 2);
  std::vector<float> bias = whole_numbers<float>(p.experts * p.n, 3);
  std::vector<float> gates = whole_numbers<float>(p.choices(), 4);
  device_array<bf16> on_x{x}, on_w{w};
  device_array<float> on_bias{bias}, on_gates{gates};
  device_array<float> y{std::vector<float>(p.y_rows() * columns, NAN)};
  device_array<std::uint8_t> scratch{std::vector<std::uint8_t>(chosen.workspace_bytes, 0xff)};
};

template <class T>
void overwrite(const device_array<T>& memory, const std::vector<T>& values, std::size_t first = 0) {
  tdm::check(TDM_RUNTIME(Memcpy)(memory.data() + first, values.data(), values.size() * sizeof(T),
                                 TDM_RUNTIME(MemcpyDefault)),
             "a copy");
  tdm::synchronize();
}

/// Some are -1, and a token may choose an expert twice.
ids_type random_ids(const experts_problem& p, unsigned seed) {
  std::mt19937 random(seed);
  ids_type ids(p.choices());
  for (std::int64_t& id : ids)
    id = random() % 8 == 0 ? -1 : static_cast<std::int64_t>(random() % (1 + random() % p.experts));
  return ids;
}

TEST(Experts, SeededRoutingsUnderEveryOption) {
  std::mt19937 random(9);
  const auto up_to = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
  for (unsigned seed = 0; seed < 48; ++seed) {
    // Every fourth has rows that are not aligned.
    const std::int64_t unit = seed / 12 == 3 ? 1 : 8;
    const experts_problem p{
        .tokens = up_to(seed % 5 == 0   ? 90
                        : seed % 5 == 1 ? 36
                                        : 12),
        .top_k = up_to(6),
        .experts = up_to(7),
        .n = (unit == 1 ? 2 : unit) * up_to(20),
        .k = unit * up_to(90),
        .layout = random() % 2 == 0 ? input_layout::kn : input_layout::row_major,
        .gate = static_cast<gating>(seed % 3),
        .x_per_choice = random() % 2 == 0,
        .sums_choices = seed / 3 % 2 == 0};
    SCOPED_TRACE(seed);
    layer tested(p, {.split_k = seed / 6 % 2 == 0 ? 1 : 3});
    // Without a loader, the call gets the kernel for its own form.
    if (seed % 5 == 2) tested.chosen.product.device.loader = nullptr;
    tested.expect_exact(random_ids(p, seed));
  }
}

TEST(Experts, AllTokensOnOneOfMany) {
  for (const std::int64_t experts : {3, 512}) {
    const layer one({.tokens = 300, .top_k = 2, .experts = experts, .n = 24, .k = 40});
    one.expect_exact(ids_type(600, experts - 1));
    one.expect_exact(random_ids(one.p, 1));
    one.expect_exact(ids_type(600, -1));
  }
}

TEST(Experts, EachThreadOfTheSortHasManyChoices) {
  // The sort has 512 threads, which read one id, and then eight at a time.
  const layer many({.tokens = 1700, .top_k = 3, .experts = 5, .n = 8, .k = 8});
  many.expect_exact(random_ids(many.p, 2));
}

#if TDM_CUDA
TEST(Experts, TheWideTileInEachLayoutAndItsStandIn) {
  for (unsigned way = 0; way < 3; ++way) {
    // With a K of 332, TMA cannot address the weights.
    const layer wide({.tokens = 200,
                      .top_k = 2,
                      .experts = 2,
                      .n = 528,
                      .k = way == 2 ? 332 : 328,
                      .layout = way == 1 ? input_layout::kn : input_layout::row_major,
                      .gate = static_cast<gating>(2 - way),
                      .sums_choices = way == 1},
                     {.kernel = "128x256x64"});
    wide.expect_exact(random_ids(wide.p, way));
  }
}
#endif

TEST(Experts, NoTokensNeedNoMemory) {
  const experts_plan chosen =
      make_experts_plan({.tokens = 0, .top_k = 2, .experts = 4, .n = 8, .k = 8}, current_device());
  EXPECT_EQ(chosen.workspace_bytes, 0);
  EXPECT_NO_THROW(run_experts(chosen, {}, {}, {}));
}

TEST(Experts, AnIdThatNamesNoExpertGivesZeros) {
  for (const bool sums : {false, true}) {
    layer({.tokens = 3, .top_k = 2, .experts = 4, .n = 40, .k = 64, .sums_choices = sums})
        .expect_exact({4, 1, (std::int64_t{1} << 32) + 2, INT32_MAX, -2, INT64_MIN});
  }
}

TEST(Experts, PaddingRowsOfNanTouchNoOtherRow) {
  for (const std::int64_t padding : {-1, 0}) {
    const layer padded(
        {.tokens = 5, .top_k = 2, .experts = 2, .n = 40, .k = 72, .sums_choices = true});
    const ids_type ids{0, 1, 1, 0, 0, 0, padding, padding, padding, padding};
    overwrite(padded.on_x, std::vector(std::size_t{2} * 72, bf16(NAN)), std::size_t{3} * 72);
    overwrite(padded.on_gates, std::vector<float>(4, NAN), 6);
    const std::vector<float> got = padded.result(ids);
    const std::vector<float> wanted = padded.expected(ids);
    for (std::size_t i = 0; i < got.size(); ++i)
      EXPECT_TRUE(i / 40 < 3 || padding < 0 ? got[i] == wanted[i] : std::isnan(got[i])) << i;
  }
}

TEST(Experts, ChoicesAreAddedInOrderInF32) {
  const layer ones({.tokens = 2, .top_k = 5, .experts = 5, .n = 1, .k = 8, .sums_choices = true});
  overwrite(ones.on_x, std::vector(16, bf16(0.0F)));
  overwrite(ones.on_bias, std::vector(5, 1.0F));
  // A 1 that is added to 2^24 is lost, and one that comes after that has been taken away is not.
  overwrite(ones.on_gates, {0x1p24F, 1, 1, -0x1p24F, 1, 1, 1, 0x1p24F, -0x1p24F, 1});
  EXPECT_EQ(ones.result({4, 3, 2, 1, 0, 4, 0, 3, 1, 2}), (std::vector<float>{1, 3}));
}

TEST(Experts, AGraphIsReplayedWithOtherIds) {
  const layer captured({.tokens = 20, .top_k = 3, .experts = 6, .n = 72, .k = 136});
  const device_array ids(random_ids(captured.p, 0));
  tdm::stream_t stream = nullptr;
  TDM_RUNTIME(Graph_t) graph = nullptr;
  TDM_RUNTIME(GraphExec_t) ready = nullptr;
  tdm::check(TDM_RUNTIME(StreamCreate)(&stream), "a stream");
  tdm::check(TDM_RUNTIME(StreamBeginCapture)(stream, TDM_RUNTIME(StreamCaptureModeGlobal)),
             "a capture");
  captured.start(ids, stream);
  captured.start(ids, stream);
  tdm::check(TDM_RUNTIME(StreamEndCapture)(stream, &graph), "a capture");
  tdm::check(TDM_RUNTIME(GraphInstantiateWithFlags)(&ready, graph, 0), "a graph");
  for (const ids_type& other :
       {random_ids(captured.p, 1), ids_type(60, 5), random_ids(captured.p, 2)}) {
    overwrite(ids, other);
    tdm::check(TDM_RUNTIME(GraphLaunch)(ready, stream), "a replay");
    EXPECT_EQ(captured.y.to_host(), captured.expected(other));
  }
  tdm::check(TDM_RUNTIME(GraphExecDestroy)(ready), "a graph");
  tdm::check(TDM_RUNTIME(GraphDestroy)(graph), "a graph");
  tdm::check(TDM_RUNTIME(StreamDestroy)(stream), "a stream");
}

TEST(Experts, WeightsPast4GiBThroughTheCInterface) {
  const layer small({.tokens = 4, .top_k = 1, .experts = 2, .n = 16, .k = 64});
  constexpr std::int64_t each = std::int64_t{16} * 64;
  constexpr std::int64_t pitch = (std::int64_t{1} << 31) + each;
  const device_array<bf16> far_apart(pitch + each);
  overwrite(far_apart, {small.w.begin(), small.w.begin() + each});
  overwrite(far_apart, {small.w.begin() + each, small.w.end()}, pitch);
  const tdm_experts_problem problem{sizeof problem, 4, 1, 2, 0, 0};
  tdm_gemm_problem product{};
  product.size = sizeof product;
  product.n = 16;
  product.k = 64;
  product.output = TDM_F32;
  tdm_experts_plan* chosen = nullptr;
  ASSERT_EQ(tdm_experts_plan_create(&problem, &product, &chosen), TDM_OK) << tdm_last_error();
  tdm_gemm_arguments data{};
  data.size = sizeof data;
  data.a.data = small.on_x.data();
  data.b = {far_apart.data(), 0, pitch, 0};
  data.c = small.y.data();
  data.bias = small.on_bias.data();
  data.bias_batch_pitch = 16;
  const device_array ids(std::vector{1, 0, -1, 1});
  const tdm_routing routes{sizeof routes, ids.data(), 0, nullptr, 0, 0};
  EXPECT_EQ(tdm_experts_run(chosen, &data, &routes, small.scratch.data(), 16, nullptr),
            TDM_INVALID_ARGUMENT);
  EXPECT_EQ(tdm_experts_run(chosen, &data, &routes, small.scratch.data(),
                            tdm_experts_workspace_size(chosen), nullptr),
            TDM_OK)
      << tdm_last_error();
  EXPECT_EQ(small.y.to_host(), small.expected({1, 0, -1, 1}));
  tdm_experts_plan_destroy(chosen);
}

}  // namespace
