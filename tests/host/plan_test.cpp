// The planner, the formats that it admits, and tuning tables.
#include <gmock/gmock.h>

#include <random>

#include "gemm/io/file.hpp"
#include "gemm/io/process.hpp"
#include "gemm/plan/cost.hpp"
#include "tdm/gemm/experts.hpp"
#include "tdm/gemm/tuning.hpp"
#include "tdm/repack.hpp"

namespace {

using namespace tdm::gemm;
using ::testing::HasSubstr;

constexpr device_model mi450{tdm::target::gfx1250, 256};
constexpr device_model h200{tdm::target::hopper, 132};

auto IsRefusedWith(const std::string& text) {
  return ::testing::ThrowsMessage<tdm::invalid_argument>(HasSubstr(text));
}

TEST(Plan, SeededShapesGetLegalPlans) {
  std::mt19937 random(4);
  const auto up_to = [&](int bits) {
    return static_cast<std::int64_t>(1 + random() % (1U << (1 + random() % bits)));
  };
  for (int i = 0; i < 400; ++i) {
    const device_model device{i % 2 == 0 ? mi450.chip : h200.chip,
                              static_cast<int>(1 + random() % 300)};
    const plan p = make_plan({up_to(14), up_to(16), up_to(15)}, device, {.clusters = i % 3 != 0});
    SCOPED_TRACE(describe(p));
    EXPECT_GE(p.workgroups() * p.rows * p.columns, p.problem.m * p.problem.n * p.splits);
    EXPECT_LT(std::int64_t{p.splits - 1} * p.k_unit, p.problem.k);
    EXPECT_LE(p.cluster_size(), i % 3 == 0 ? 1 : device.chip == h200.chip ? 16 : 8);
    if (p.splits == 1) {
      EXPECT_EQ(std::pair(p.launches(), p.workspace_bytes), std::pair(1, std::size_t{0}));
    }
  }
}

TEST(Plan, TheSplitsDoNotFollowTheOverlap) {
  std::mt19937 random(5);
  int other_kernels = 0;
  for (int i = 0; i < 200; ++i) {
    const auto up_to = [&](int most) { return static_cast<std::int64_t>(1 + random() % most); };
    const problem what{up_to(200), 8 * up_to(600), 8 * up_to(1000)};
    const plan serial = make_plan(what, h200, {.overlap = tdm::overlap::none});
    for (const tdm::overlap mode : {tdm::overlap::launch, tdm::overlap::weights}) {
      const plan other = make_plan(what, h200, {.overlap = mode});
      EXPECT_EQ(other.splits, serial.splits);
      EXPECT_TRUE(serial.splits == 1 || other.k_unit == serial.k_unit);
      other_kernels += other.kernel_name() != serial.kernel_name() ? 1 : 0;
    }
    EXPECT_EQ(describe(candidate_plans(what, h200).front()), describe(make_plan(what, h200)));
  }
  EXPECT_GT(other_kernels, 0);
}

/// Two plans for one problem that were both timed on an H200.
struct rivals {
  problem what;
  options faster, slower;
};

options named(const char* kernel, int splits) { return {.split_k = splits, .kernel = kernel}; }

TEST(Plan, TheCorrectionPrefersThePlanThatWasTimedFaster) {
  // In bench/results/plan_times.csv they differ by 20 % or more.
  for (const auto& [what, faster, slower] : std::vector<rivals>{
           {{256, 64, 7168}, named("64x32x128_fused", 7), named("64x64x64_fused", 16)},
           {{16, 11264, 384}, named("16x64x128_n48", 1), named("16x64x128", 1)}}) {
    const plan first = make_plan(what, h200, faster);
    const plan second = make_plan(what, h200, slower);
    EXPECT_LT(first.cost, second.cost) << describe(first);
    EXPECT_GT(tdm::gemm::detail::estimate(first).total(),
              tdm::gemm::detail::estimate(second).total())
        << "the model no longer needs correcting for " << describe(first);
  }
}

TEST(Plan, QuantisedWeightsGetTallTilesOnlyBeyondDecode) {
  for (const char* name : {"bf16+fp8_block", "bf16+mxfp4", "f16+nvfp4", "fp8_block"}) {
    const auto for_rows = [&](std::int64_t m, const options& how = {}) {
      return make_plan({m, 6144, 4096, 1, format_named(name)}, h200, how);
    };
    EXPECT_LE(for_rows(32).tile.m, 64) << name;
    EXPECT_GE(for_rows(2048).tile.m, 128) << name;
    // The tile that stands in for unaligned FP4 is 256 deep, and must keep the splits.
    const plan split = for_rows(2048, {.split_k = 3, .kernel = "128x128x128"});
    EXPECT_EQ(split.k_unit, split.problem.inputs.b == element_format::fp4 ? 256 : 128) << name;
  }
}

TEST(Plan, QuantisedWeightsAvoidThePlansThatWereTimedSlow) {
  const input_format fp8 = format_named("bf16+fp8_block");
  // In bench/results/plan_times.csv they differ by 25 % or more.
  for (const auto& [what, faster, slower] : std::vector<rivals>{
           // 64 clusters of four run at once, and 64 of five need a second round.
           {{112, 2048, 6656, 1, fp8}, named("64x64x128_fused", 4), named("64x64x128_fused", 5)},
           // So do 84 clusters of three, although they have fewer workgroups than the chip holds.
           {{112, 2304, 4352, 1, fp8},
            named("64x64x128_fused", 3),
            named("64x64x128_n56_fused", 3)},
           // After a second launch, early workgroups double up on some compute units.
           {{208, 1920, 7424, 1, fp8}, named("64x64x128_fused", 2), named("64x64x128", 2)}}) {
    const plan second = make_plan(what, h200, slower);
    EXPECT_LT(1.1 * make_plan(what, h200, faster).cost, second.cost) << describe(second);
  }
}

TEST(Plan, QuantisedWeightsAreStillSplitWhereNoReduceCanBeFused) {
  // Without splits, this would keep 16 compute units busy.
  const problem narrow{64, 1024, 7168, 1, format_named("bf16+fp8_block")};
  EXPECT_TRUE(make_plan(narrow, h200).fused);
  const plan without = make_plan(narrow, h200, {.clusters = false});
  EXPECT_FALSE(without.fused);
  EXPECT_GE(without.splits, 4);
}

TEST(Plan, ExpertsInBf16GetTheWideTileOnlyIfItFillsTheChip) {
  const auto kernel_for = [](std::int64_t tokens, std::int64_t experts, std::int64_t n) {
    return make_experts_plan({tokens, 2, experts, n, 2048}, h200).product.kernel_name();
  };
  EXPECT_EQ(kernel_for(8192, 32, 4096), "128x256x64");
  EXPECT_EQ(kernel_for(200, 4, 1024), "128x128x64");
  EXPECT_EQ(kernel_for(8192, 32, 128), "128x128x64");
}

TEST(Plan, ExpertsWithManyRowsGetATallTileAndRoomForItsStandIn) {
  const auto for_tokens = [](std::int64_t tokens, const options& how = {}) {
    return make_experts_plan({tokens, 8, 128, 1536, 2048, format_named("bf16+mxfp4")}, h200, how);
  };
  EXPECT_EQ(for_tokens(416).product.tile.m, 32);
  EXPECT_EQ(for_tokens(512).product.tile.m, 80);
  // An expert gets about 128 rows, so half of them would need a second tile of 128.
  EXPECT_EQ(for_tokens(2048).product.tile.m, 160);
  EXPECT_EQ(for_tokens(2048).workspace_bytes,
            for_tokens(2048, {.kernel = "64x128x256"}).workspace_bytes);
}

TEST(Repack, ItMovesEachBitToItsPlaceAndBack) {
  std::vector<std::uint8_t> codes(16);
  // The signs of codes 0 and 31, and the mantissa of code 10.
  codes[0] = 0x08;
  codes[15] = 0x80;
  codes[5] = 0x01;
  tdm::repack_fp4(codes);
  EXPECT_THAT(codes,
              ::testing::ElementsAre(0, 0x80, 0, 0, 0x08, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x20));
  std::mt19937 random(6);
  codes.resize(4096);
  for (std::uint8_t& code : codes) code = random();
  std::vector<std::uint8_t> twice = codes;
  tdm::repack_fp4(twice);
  tdm::unpack_fp4(twice);
  EXPECT_EQ(twice, codes);
  EXPECT_THAT([&] { tdm::repack_fp4(std::span(twice).first(24)); },
              IsRefusedWith("is 24; it must be a multiple of 16"));
}

TEST(Plan, Gfx1250HasNoThinClusters) {
  for (const plan& p : candidate_plans({512, 4096, 8192}, mi450)) {
    EXPECT_THAT(p.cluster_size(), ::testing::AnyOf(1, 2, 4, 8));
    EXPECT_LE(std::max(p.peers_m, p.peers_n), 2);
  }
}

TEST(Plan, ASkinnyShapeIsSplitAndASquareOneIsNot) {
  for (const device_model& device : {mi450, h200}) {
    EXPECT_GE(make_plan({16, 64, 7168}, device).splits, 4);
    EXPECT_EQ(make_plan({4096, 4096, 4096}, device).splits, 1);
  }
}

TEST(Plan, ASplitCountIsAnUpperBound) {
  const plan fused = make_plan({16, 64, 7168}, mi450, {.reduce = reduction::fused, .split_k = 7});
  EXPECT_EQ(fused.splits, 4);
  EXPECT_THAT(describe(fused), HasSubstr("of 7 asked for"));
  EXPECT_EQ(make_plan({16, 64, 7168}, mi450, {.reduce = reduction::workspace, .split_k = 7}).splits,
            7);
  EXPECT_EQ(make_plan({16, 64, 7168}, mi450,
                      {.reduce = reduction::fused, .split_k = 4, .clusters = false})
                .launches(),
            2);
}

TEST(Plan, BatchInvariantSplitsIgnoreM) {
  for (const device_model& device : {mi450, h200}) {
    const int splits = make_plan({1, 384, 7168}, device, {.batch_invariant = true}).splits;
    for (const int m : {7, 256, 20000})
      EXPECT_EQ(make_plan({m, 384, 7168}, device, {.batch_invariant = true}).splits, splits);
    EXPECT_NE(make_plan({20000, 384, 7168}, device).splits, splits);
  }
}

TEST(Plan, BadProblemsAreRefused) {
  EXPECT_THAT([] { make_plan({0, 1, 1}, mi450); },
              IsRefusedWith("M is 0; it must be 1 to 67108864"));
  EXPECT_THAT([] { make_plan({1, 1 << 26, 1 << 13}, mi450); },
              IsRefusedWith("N * K is 549755813888"));
  EXPECT_THAT([] { make_plan({1, 1, 48, 1, formats::mxfp4}, mi450); },
              IsRefusedWith("K is 48; it must be a multiple of the block, 32"));
  EXPECT_THAT(
      [] {
        make_plan(
            {1, 1, 64, 1, format_named("bf16+mxfp4"), data_type::bf16, input_layout::repacked},
            mi450);
      },
      IsRefusedWith("repacked only on Hopper"));
  EXPECT_THAT([] { format_named("bf16+fp8_128x48"); }, IsRefusedWith("a multiple of 32"));
  EXPECT_THAT([] { make_experts_plan({1, 1, 4097, 8, 8}, mi450); },
              IsRefusedWith("experts is 4097; it must be 1 to 4096"));
  EXPECT_THAT([] { make_experts_plan({1, 1, 2, 8, 32, formats::mxfp4}, mi450); },
              IsRefusedWith("experts take bf16 or f16"));
  EXPECT_THAT([] { make_plan({1, 1, 1}, mi450, {.multicast = true, .clusters = false}); },
              IsRefusedWith("needs clusters"));
  EXPECT_THAT([] { make_plan({1, 1, 1}, mi450, {.kernel = "3x3x3"}); },
              IsRefusedWith("no kernel '3x3x3'"));
}

TEST(Formats, Of450Combinations86AreAdmitted) {
  std::map<std::string, int> outcomes;
  for (int i = 0; i < 450; ++i) {
    const input_format format{static_cast<element_format>(3 + i % 5),
                              static_cast<element_format>(3 + i / 5 % 5),
                              static_cast<scale_format>(i / 25 % 3),
                              static_cast<scale_format>(i / 75 % 3), i < 225 ? 16 : 32};
    try {
      make_plan({16, 16, 128, 1, format}, mi450);
      ++outcomes["admitted"];
    } catch (const tdm::invalid_argument& refusal) {
      ++outcomes[std::string(refusal.what()).substr(11, 12)];
    }
  }
  EXPECT_EQ(outcomes, (std::map<std::string, int>{
                          {"admitted", 86}, {"only FP4 ele", 352}, {"when A and B", 12}}));
}

tuning_table table_with(const std::string& rows) {
  const tdm::io::temporary_file file;
  tdm::io::write_file(
      file.path(),
      "version,arch,cu_count,M,N,K,batch,format,out_type,layout,kernel,split_k,us\n" + rows);
  return tuning_table::load(file.path());
}

const char* const first_version =
    "1,gfx1250,256,16,64,7168,1,bf16,bf16,row_major,64x64x128_fused,2,3.5\n";

TEST(Tuning, ARowDecidesItsOwnProblemOnly) {
  const tuning_table table = table_with(first_version);
  EXPECT_EQ(table.make_plan({16, 64, 7168}, mi450).kernel_name(), "64x64x128_fused");
  EXPECT_EQ(table.make_plan({16, 64, 7168}, mi450).splits, 2);
  EXPECT_NE(table.make_plan({15, 64, 7168}, mi450).kernel_name(), "64x64x128_fused");
  EXPECT_EQ(table.make_plan({16, 64, 7168}, mi450, {.clusters = false}).cluster_size(), 1);
}

TEST(Tuning, ItIsSavedAsItWasRead) {
  const tdm::io::temporary_file file;
  table_with(first_version).save(file.path());
  EXPECT_THAT(tdm::io::read_file(file.path()), ::testing::EndsWith(first_version));
}

TEST(Tuning, ATableForAnyFormatLoadsAgain) {
  tuning_table table;
  const input_format custom{element_format::fp6, element_format::fp4, scale_format::e8m0,
                            scale_format::e4m3, 32};
  const input_format quantising{
      element_format::fp4, element_format::bf8, scale_format::e8m0, scale_format::e8m0, 32, true};
  for (const input_format& format : {custom, quantising, format_named("f16+fp8_3x96")})
    table.add({mi450, {16, 64, 768, 1, format}, "32x32x256", 1});
  const tdm::io::temporary_file file;
  table.save(file.path());
  const tuning_table loaded = tuning_table::load(file.path());
  ASSERT_EQ(loaded.rows().size(), 3);
  for (int i = 0; i < 3; ++i) EXPECT_EQ(loaded.rows()[i].problem, table.rows()[i].problem);
}

TEST(Tuning, SavingDropsOtherRowsAndMergingKeepsThem) {
  tuning_table other;
  other.add({mi450, {1, 1, 1}, "16x32x256", 1});
  const tdm::io::temporary_file file;
  table_with(first_version).save(file.path());
  other.merge_into(file.path());
  EXPECT_EQ(tuning_table::load(file.path()).rows().size(), 2);
  other.save(file.path());
  EXPECT_EQ(tuning_table::load(file.path()).rows().size(), 1);
}

TEST(Plan, ItsExplanationGivesItsTrueRank) {
  int first = 0;
  for (int m = 1; m < 300; m += 23) {
    const plan chosen = make_plan({m, 2112, 7168}, h200);
    const bool is_cheapest =
        std::ranges::none_of(candidate_plans(chosen.problem, h200),
                             [&](const plan& other) { return other.cost < chosen.cost; });
    EXPECT_EQ(explain(chosen).find("ranks this first") != std::string::npos, is_cheapest) << m;
    first += is_cheapest ? 1 : 0;
  }
  EXPECT_GT(first, 0);
  EXPECT_THAT(explain(table_with(first_version).make_plan({16, 64, 7168}, mi450)),
              ::testing::AllOf(HasSubstr("ahead of this"), HasSubstr("a tuning table")));
}

TEST(Tuning, NothingStaleIsAppliedSilently) {
  EXPECT_THAT([] { return table_with(first_version).make_plan({16, 64, 7168}, {mi450.chip, 128}); },
              IsRefusedWith("is for gfx1250 with 256 compute units"));
  EXPECT_THAT(
      [] {
        return table_with("1,gfx1250,256,16,64,7168,1,bf16,bf16,row_major,8x8x8_quick,2,\n")
            .make_plan({16, 64, 7168}, mi450);
      },
      IsRefusedWith("names kernel 8x8x8_quick"));
  EXPECT_EQ(table_with("1,gfx1250,256,16,64,7168,1,bf16,bf16,row_major,8x8x8_n4_fused,2,\n")
                .make_plan({16, 64, 7168}, mi450)
                .tile,
            make_plan({16, 64, 7168}, mi450).tile);
  EXPECT_THAT([] { table_with("2" + std::string(first_version + 1)); },
              IsRefusedWith("line 2: version is 2"));
}

}  // namespace
