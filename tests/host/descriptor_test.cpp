// Encode and decode, against words worked out from the ISA's tables.
#include <gtest/gtest-spi.h>

#include <random>

#include "tdm/gtest.hpp"

namespace {

using namespace tdm;
using namespace tdm::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

constexpr descriptor_fields matrix{.element_bytes = 4,
                                   .global_addr = 0x123456789a0,
                                   .lds_addr = 0x100,
                                   .tensor_dims = {16, 8},
                                   .strides = {20},
                                   .tile_dims = {8, 4}};

static_assert(decode(encode(matrix)) == matrix);
static_assert(validate(encode(matrix)).clean());

TEST(Encode, Rank2) {
  EXPECT_THAT(encode(matrix).words,
              ElementsAre(1, 0x100, 0x456789a0, 0x80000123, 0x00020000, 0x00100000, 0x00080000,
                          0x00080000, 4, 20, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0));
}

TEST(Encode, Rank5WithEveryFieldDifferent) {
  const descriptor_fields f{
      .element_bytes = 8,
      .tensor_dims = {0x11112222, 0x33334444, 0x55556666, 0x77778888, 0x9999aaaa},
      .strides = {0xa1a2a3a4a5a6, 0xb1b2b3b4b5b6, 0xc1c2c3c4c5c6, 0xd1d2d3d4d5d6},
      .tile_dims = {0x101, 0x202, 0x303, 0x404, 0x505},
      .workgroup_mask = 0x0033};
  EXPECT_THAT(encode(f).words,
              ElementsAre(1, 0, 0, 0x80000000, 0x00030033, 0x22220000, 0x44441111, 0x01013333,
                          0x03030202, 0xa3a4a5a6, 0xb5b6a1a2, 0xb1b2b3b4, 0x55556666, 0x77778888,
                          0xc3c4c5c6, 0x0404c1c2, 0xd3d4d5d6, 0xaaaad1d2, 0x05059999, 0));
  EXPECT_EQ(decode(encode(f)), f);
}

TEST(Encode, GatherModeIsBit31) {
  descriptor_fields f = matrix;
  f.gather = {16, {5, 0, 7, 2}};
  EXPECT_EQ(encode(f).words[0], 0x80000001);
  EXPECT_EQ(encode(f).words[13], 0x00020007);
  f.gather->index_bits = 32;
  EXPECT_EQ(encode(f).words[0], 0xc0000001);
  EXPECT_EQ(encode(f).words[14], 7);
}

TEST(Encode, PaddingBarrierAndIterate) {
  descriptor_fields f = matrix;
  f.pad = {1024, 16};
  f.barrier_addr = 0x808;
  f.iterate = {3, 32, 80};
  f.early_timeout = true;
  const descriptor words = encode(f);
  EXPECT_EQ(words.words[4], 3U << 25 | 7U << 22 | 0xfU << 18 | 2U << 16);
  EXPECT_EQ(words.words[5], 0x00100101);
  EXPECT_THAT(std::vector(words.words + 13, words.words + 16), ElementsAre(32, 80, 0x00020000));
}

TEST(Encode, EachFieldTakesItsLargestValueAndRefusesTheNext) {
  using u64 = std::uint64_t;
  struct limit {
    const char* name;
    u64 largest;
    u64& (*in)(descriptor_fields&);
  };
  const limit all[] = {
      {"stride0", (u64{1} << 48) - 1, [](descriptor_fields& f) -> u64& { return f.strides[0]; }},
      {"tensor_dim1", UINT32_MAX, [](descriptor_fields& f) -> u64& { return f.tensor_dims[1]; }},
      {"tile_dim0", 65535, [](descriptor_fields& f) -> u64& { return f.tile_dims[0]; }},
      {"global_addr", (u64{1} << 57) - 1,
       [](descriptor_fields& f) -> u64& { return f.global_addr; }},
      {"lds_addr", UINT32_MAX, [](descriptor_fields& f) -> u64& { return f.lds_addr; }},
      {"workgroup_mask", 65535, [](descriptor_fields& f) -> u64& { return f.workgroup_mask; }}};
  for (const auto& [name, largest, in] : all) {
    descriptor_fields f = matrix;
    in(f) = largest;
    EXPECT_EQ(decode(encode(f)), f) << name;
    in(f) = largest + 1;
    EXPECT_THAT([&] { encode(f); }, ThrowsMessage<range_error>(
                                        std::string(name) + " is " + std::to_string(largest + 1) +
                                        "; it must be 0 to " + std::to_string(largest)));
  }
}

TEST(Encode, APadIntervalOf2048BytesIsRefused) {
  descriptor_fields f = matrix;
  f.pad = {2048, 16};
  EXPECT_THAT([&] { encode(f); }, ThrowsMessage<range_error>(
                                      HasSubstr("2048; it must be a power of two from 8 to 1024")));
}

TEST(Decode, SeededFieldsComeBack) {
  std::mt19937_64 random(1);
  const auto of_bits = [&](int bits) { return random() >> (64 - bits) >> (random() % bits); };
  for (int i = 0; i < 2000; ++i) {
    descriptor_fields f{.element_bytes = 1U << (i % 4),
                        .global_addr = of_bits(57),
                        .lds_addr = of_bits(32),
                        .workgroup_mask = of_bits(16)};
    for (int k = 0; k <= i % 5; ++k) {
      f.tensor_dims.push_back(of_bits(32));
      f.tile_dims.push_back(of_bits(16) | 1);
      if (k > 0) f.strides.push_back(of_bits(48));
    }
    if (i % 3 == 0) f.pad = {8U << of_bits(3), 4 + 4 * of_bits(7)};
    if (i % 7 == 0) f.barrier_addr = 8 * of_bits(16);
    if (f.rank() == 3 && i % 2 == 0) f.iterate = {1 + of_bits(16), of_bits(32), of_bits(48)};
    ASSERT_EQ(decode(encode(f)), f) << i;
  }
}

TEST(Matchers, AFailureNamesTheFields) {
  descriptor_fields other = matrix;
  other.strides[0] = 80;
  EXPECT_THAT(encode(matrix), DescriptorEq(matrix));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(encode(other), DescriptorEq(matrix)),
                          "stride0 is 80, expected 20");
  EXPECT_THAT(encode(matrix), HasField(field::tile_dim1, 4));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(encode(matrix), HasField(field::tile_dim1, 5)),
                          "tile_dim1 is 4");
  other.lds_addr = 327680;
  EXPECT_THAT(encode(matrix), Not(Breaks("lds-range")));
  EXPECT_NONFATAL_FAILURE(EXPECT_THAT(encode(other), IsValid()), "[lds-range] lds_addr is 327680");
}

}  // namespace
