// Gather, iterate, issuers, cache policy and multicast, alone and together, byte for byte.
#include <gtest/gtest.h>

#include "tools/selftest/window_harness.hpp"

namespace {

using namespace tdm;
using namespace tdm::selftest;
constexpr int seeds = 24;

TEST(Halo, OneRowOfZerosAndThenTheFirstRows) {
  using rows = window<float, tile<4, 32>, halo>;
  EXPECT_EQ(check_load<rows>({{8, 32}, {-1, 0}}) + check_store<rows>({{8, 32}, {-1, 0}}), "");
  EXPECT_EQ(check_load<rows>({{8, 32}, {INT32_MIN, -4}}), "");
  EXPECT_EQ(check_random<rows>(seeds), "");
}

TEST(Halo, InEveryDimensionOfAPaddedImageThatTwoWavesShare) {
  using image = window<f16, tile<4, 6, 64>, halo, padding_auto, issuers<2>, dynamic_rows>;
  EXPECT_EQ(check_random<image>(2 * seeds), "");
}

TEST(Halo, WithGapsInsideARowAndSeveralTransfers) {
  using large = window<f16, tile<180, 192>, halo, padding_auto, any_alignment>;
  EXPECT_EQ((check_random<large, false>(8)), "");
}

TEST(Halo, InEveryDimensionOfATileWithoutGaps) {
  EXPECT_EQ((check_random<window<float, tile<3, 2, 5, 8>, halo>>(2 * seeds)), "");
}

TEST(BoundedRows, EndTheTensorEarly) {
  using rows = window<bf16, tile<16, 2, 64>, bounded_rows, padding_transposed, issuers<2>>;
  for (const int bound : {-1, 0, 5, 6, 13, 21, 22, 40, INT32_MAX}) {
    const window_case c{.shape = {20, 3, 64}, .origin = {5, 1, 0}, .row_bound = bound};
    EXPECT_EQ(check_load<rows>(c) + check_store<rows>(c), "") << bound;
  }
  EXPECT_EQ(check_random<rows>(seeds), "");
}

TEST(BoundedRows, InATileOfSeveralBoxesAndInAnUnalignedTensor) {
  using rows = window<float, tile<300, 64>, bounded_rows, any_alignment>;
  EXPECT_EQ(check_random<rows>(8), "");
  for (const int misalignment : {0, 1}) {
    const window_case c{
        .shape = {400, 200}, .origin = {7, 16}, .misalignment = misalignment, .row_bound = 250};
    EXPECT_EQ(check_load<rows>(c) + check_store<rows>(c), "") << misalignment;
  }
}

TEST(Gather, ShortIndices) {
  EXPECT_EQ((check_random<window<f16, tile<40, 64>, gather<16>>>(seeds)), "");
}
TEST(Gather, LongIndices) {
  EXPECT_EQ((check_random<window<double, tile<19, 16>, gather<32>>>(seeds)), "");
}

TEST(Gather, MoreTransfersThanMayBeOutstanding) {
  EXPECT_EQ((check_random<window<float, tile<128, 32>, gather<32>>>(6)), "");
}

// On Hopper, these move each row in two strips.
TEST(Gather, TallTilesWithRowsOf256Bytes) {
  EXPECT_EQ((check_random<window<float, tile<70, 64>, gather<16>>>(6)), "");
  EXPECT_EQ((check_random<window<bf16, tile<80, 128>, issuers<2>, padding_auto, gather<32>>>(6)),
            "");
}

TEST(Gather, ClampsColumns) {
  using rows = window<f16, tile<4, 32>, gather<16>>;
  const window_case edge{.shape = {8, 40}, .origin = {0, 32}, .indices = {5, 0, 7, 2}};
  EXPECT_EQ(check_load<rows>(edge) + check_store<rows>(edge), "");
}

TEST(Gather, RepeatedAndEmptyLists) {
  using rows = window<f16, tile<4, 32>, gather<16>>;
  EXPECT_EQ(check_load<rows>({.shape = {8, 40}, .origin = {0, 0}, .indices = {3, 3, 1, 3}}), "");
  EXPECT_EQ(check_load<rows>({.shape = {8, 40}, .origin = {0, 0}, .by_barrier = true}), "");
}

TEST(Gather, APaddedScatter) {
  using rows = window<f16, tile<4, 32>, padding<32, 8>, scatter<32>>;
  EXPECT_EQ(check_store<rows>({.shape = {4, 128}, .origin = {0, 0}, .indices = {2, 0, 3, 1}}), "");
}

TEST(Gather, PaddedAndSharedByTwoWaves) {
  EXPECT_EQ(
      (check_random<window<bf16, tile<32, 128>, issuers<2>, padding_auto, gather<32>>>(seeds)), "");
}

TEST(Iterate, TheLastPassIsCutShort) {
  using passes = window<float, tile<2, 16>, iterate<3, 2>>;
  EXPECT_EQ(check_load<passes>({{5, 16}, {0, 0}}) + check_store<passes>({{5, 16}, {0, 0}}), "");
  EXPECT_EQ(check_load<passes>({{6, 16}, {0, 0}}) + check_store<passes>({{6, 16}, {0, 0}}), "");
}

TEST(Iterate, Rank2) {
  EXPECT_EQ((check_random<window<float, tile<2, 16>, iterate<4, 5>>>(2 * seeds)), "");
}
TEST(Iterate, Rank3) {
  EXPECT_EQ((check_random<window<f16, tile<1, 4, 16>, iterate<3, 2>>>(2 * seeds)), "");
}

TEST(Issuers, ShareATile) {
  EXPECT_EQ((check_random<window<float, tile<4, 2, 16>, issuers<4>>>(seeds)), "");
  EXPECT_EQ(
      (check_random<window<float, tile<16, 32>, dynamic_rows, issuers<2>, padding_auto>>(seeds)),
      "");
}

TEST(Cache, HintsChangeNoByte) {
  EXPECT_EQ(
      (check_random<
          window<float, tile<4, 32>, cache<cache_hint::non_temporal, cache_scope::system>>>(4)),
      "");
  EXPECT_EQ(
      (check_random<
          window<float, tile<4, 32>, cache<cache_hint::high_temporal, cache_scope::workgroup>>>(4)),
      "");
}

const window_case ragged{{20, 72}, {8, 16}};
template <class... Tags>
using shared_tile = window<f16, tile<16, 64>, Tags...>;

TEST(Multicast, ListedPeers) {
  EXPECT_EQ((check_cluster_load<shared_tile<multicast<0, 3>>, 2, 2>(ragged)), "");
}
TEST(Multicast, AlongX) {
  EXPECT_EQ((check_cluster_load<shared_tile<peers_along_x, padding_auto>, 2, 2>(ragged)), "");
}
TEST(Multicast, AlongY) {
  EXPECT_EQ((check_cluster_load<shared_tile<peers_along_y>, 2, 4>(ragged)), "");
}
TEST(Multicast, WithoutACluster) { EXPECT_EQ(check_load<shared_tile<peers_along_x>>(ragged), ""); }

TEST(Multicast, RunTimeMasks) {
  for (const unsigned mask : {0x00U, 0x10U, 0x15U, 0x1fU, 0xffU, 0xffffU}) {
    window_case c = ragged;
    c.peers = mask;
    EXPECT_EQ((check_cluster_load<shared_tile<multicast<>>, 2, 4>(c)), "") << mask;
  }
}

TEST(Multicast, OfAGatherOnABarrier) {
  const window_case c{.shape = {20, 72},
                      .origin = {0, 16},
                      .indices = {9, 4, 19, 0, 7, 7, 1, 2, 3, 11},
                      .by_barrier = true};
  EXPECT_EQ((check_cluster_load<shared_tile<gather<32>, peers_along_x>, 2, 1>(c)), "");
}

using paired = window<float, tile<1, 32>, peers_along_x>;

TDM_KERNEL TDM_CLUSTER(2, 1) void three_tiles(TDM_ARGUMENT paired::argument in, float* out) {
  if (workgroup_id().x >= 3) return;
  struct storage {
    paired::buffer tile;
    barrier done;
  };
  auto& lds = shared<storage>();
  if (thread_id() == 0) lds.done.init(1);
  sync_workgroup();
  paired from(in);
  from.keep_peers(present_peers(3));
  from.async_load(lds.tile, lds.done);
  lds.done.wait(0);
  if (thread_id() == 0) out[workgroup_id().x] = lds.tile(0, 5) + static_cast<float>(from.peers());
}

TEST(Multicast, AnAbsentPeerDropsOut) {
  const device_array in(std::vector<float>(32, 100));
  const device_array<float> out(3);
  launch(three_tiles, {.grid = 4, .lds_bytes = 256}, paired::bind({in.data(), {1, 32}}),
         out.data());
  EXPECT_EQ(out.to_host(), (std::vector<float>{103, 103, 100}));
}

}  // namespace
