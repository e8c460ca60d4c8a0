// Decode attention over a paged key-value cache, with grouped query heads.
// A workgroup takes one split of one sequence's context, for the query heads that share a key head.
// Each of its computing waves keeps a running softmax over its own keys, and writes that as a part.
// A second kernel merges the parts in order, so every run gives the same bits.
#pragma once

#include "pipeline/pipeline.hpp"
#include "tdm/math.hpp"

#include <cfloat>
#include <cmath>

namespace attention {

using tdm::bf16;
namespace pipeline = tdm::pipeline;
using read_once = tdm::cache<tdm::cache_hint::non_temporal>;
using cache = tdm::tensor<const bf16, 4>;  ///< [pages, rows of a page, key heads, head size]

inline constexpr int keys_per_wave = 32, computing_waves = 2;
inline constexpr int keys_per_step = keys_per_wave * computing_waves;

/// What the kernels share. Parts are numbered by sequence, query head, split and wave.
struct problem {
  const bf16* queries;  ///< [sequences, heads, head size]
  const int* tables;    ///< [sequences, table_pitch]: each sequence's pages
  const int* lengths;   ///< [sequences]
  bf16* out;            ///< As the queries.
  float* sums;          ///< [parts, head size]: a part's weighted mean of the values
  float* weights;       ///< [parts]: log2 of the sum of its weights
  int sequences, heads, key_heads, table_pitch, splits;
  float scale;  ///< Of the scores.
};

template <int HeadSize, int PageRows>
struct attend {
  using pages = tdm::paged_window<bf16, tdm::tile<keys_per_step, HeadSize>, PageRows,
                                  tdm::padding_auto, read_once>;
  using ring = pipeline::ring<pipeline::operands<pages, pages>, pipeline::stages<3>,
                              pipeline::waves<computing_waves + 2>, pipeline::producer_waves<2>>;
  static constexpr int waves = ring::waves;
  using storage = typename ring::storage;

  TDM_DEVICE void operator()(storage& lds, tdm::grid_place place) const {
    tdm::release_next_kernel();
    const int key_head = place.index % p.key_heads;
    const int split = place.index / p.key_heads % p.splits;
    const int sequence = place.index / p.key_heads / p.splits;
    const int group = p.heads / p.key_heads;
    const std::int64_t first_head = sequence * p.heads + key_head * group;

    // The splits share out the steps of this sequence, however short it is.
    const int length = tdm::integer::min(p.lengths[sequence], p.table_pitch * PageRows);
    const std::int64_t steps = length > 0 ? tdm::integer::ceil_div(length, keys_per_step) : 0;
    const auto first = static_cast<int>(steps * split / p.splits);
    const auto last = static_cast<int>(steps * (split + 1) / p.splits);
    const tdm::page_table<int> table{p.tables + std::int64_t{sequence} * p.table_pitch, length};
    const tdm::coordinates<2> origin{first * keys_per_step, 0};
    ring pipe{lds, pages{keys, table, origin, key_head}.template along<0>(),
              pages{values, table, origin, key_head}.template along<0>()};

    // The group's heads are the first rows of a fragment, and the other rows are zeros.
    const int rows = pipe.is_consumer() ? group : 0;
    const bf16* const first_query = p.queries + first_head * HeadSize;
    const auto query = tdm::load<16, HeadSize>(tdm::tensor{first_query, {rows, HeadSize}});
    auto peak = tdm::filled<tdm::fragment<float, 16, 1>>(-FLT_MAX);
    tdm::fragment<float, 16, 1> weight{};
    tdm::fragment<float, 16, HeadSize> sum{};
    const int wave = tdm::wave_id();
    pipe.run(last - first, [&](const auto& k, const auto& v, int step) TDM_INLINE {
      tdm::fragment<float, 16, keys_per_wave> scores{};
      tdm::mma(scores, query, tdm::subtile<keys_per_wave, HeadSize>(k, wave));
      const int left = length - (first + step) * keys_per_step - wave * keys_per_wave;
      scores *= p.scale * 1.442695F;  // For powers of 2, not of e.
      scores = tdm::mask(scores, [&](int, int key) { return key < left; }, -INFINITY);
      const auto higher = tdm::max(peak, tdm::row_max(scores));
      const auto shrink = tdm::exp2(peak - higher);
      const auto weights = tdm::exp2(scores - higher);
      weight = weight * shrink + tdm::row_sum(weights);
      sum *= shrink;
      // Values past the length arrived as zeros, so a NaN in an unused row cannot reach the sum.
      const auto own_values = tdm::subtile<keys_per_wave, HeadSize>(v, wave);
      tdm::mma(sum, tdm::convert<bf16>(weights), tdm::transposed(own_values));
      peak = higher;
    });
    if (!pipe.is_consumer()) return;

    const int parts = p.splits * computing_waves;
    const std::int64_t part = first_head * parts + split * computing_waves + wave;
    // A wave that had no key has a weight of 0.
    tdm::store(tdm::tensor{p.sums + part * HeadSize, {group, HeadSize}, {parts * HeadSize}},
               sum * tdm::reciprocal(tdm::max(weight, FLT_MIN)));
    tdm::store(tdm::tensor{p.weights + part, {group, 1}, {parts}}, peak + tdm::log2(weight));
  }

  typename pages::argument keys, values;
  problem p;
};

/// A workgroup for each query head, and a thread for each of its columns.
template <int HeadSize>
struct merge {
  static constexpr int waves = HeadSize / tdm::wave_size;
  struct storage {};

  TDM_DEVICE void operator()(storage& /*lds*/, tdm::grid_place place) const {
    const int parts = p.splits * computing_waves;
    const std::int64_t first = std::int64_t{place.index} * parts;
    float peak = -FLT_MAX, weight = 0, sum = 0;
    constexpr int batch = 16;  // These loads share one latency.
    for (int done = 0; done < parts; done += batch) {
      float weights[batch], sums[batch];
      float higher = peak;
      TDM_UNROLL
      for (int i = 0; i < batch; ++i) {
        const std::int64_t part = first + tdm::integer::min(done + i, parts - 1);
        weights[i] = p.weights[part] - (done + i < parts ? 0 : INFINITY);
        sums[i] = p.sums[part * HeadSize + tdm::thread_id()];
        higher = tdm::max(higher, weights[i]);
      }
      weight *= tdm::exp2(peak - higher);
      sum *= tdm::exp2(peak - higher);
      peak = higher;
      TDM_UNROLL
      for (int i = 0; i < batch; ++i) {
        weight += tdm::exp2(weights[i] - peak);
        sum += tdm::exp2(weights[i] - peak) * sums[i];
      }
    }
    const std::int64_t column = std::int64_t{place.index} * HeadSize + tdm::thread_id();
    p.out[column] = tdm::convert<bf16>(sum / tdm::max(weight, FLT_MIN));
  }

  problem p;
};

/// A sequence of length 0 gives zeros.
template <int HeadSize, int PageRows>
void run(const problem& p, const cache& keys, const cache& values, tdm::stream_t stream = nullptr,
         tdm::overlap overlap = tdm::overlap::none) {
  using pages = typename attend<HeadSize, PageRows>::pages;
  tdm::require_range("key_heads", p.key_heads, 1, p.heads);
  if (p.heads % p.key_heads != 0 || p.heads > 16 * p.key_heads)
    tdm::refuse("heads", p.heads, "1 to 16 times the key heads");
  tdm::launch(attend<HeadSize, PageRows>{pages::bind(keys), pages::bind(values), p},
              {std::int64_t{p.sequences} * p.splits * p.key_heads, stream, overlap});
  tdm::launch(merge<HeadSize>{p}, {std::int64_t{p.sequences} * p.heads, stream, overlap});
}

}  // namespace attention
