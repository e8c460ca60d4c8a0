// The RMSNorm of A: its arithmetic, and the kernel that does it in a launch of its own.
// inputs/normalising.hpp does it within the GEMM's kernel, to the same bits.
#pragma once

#include "tdm/gemm/epilogue/epilogue.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm {
namespace detail::inline TDM_TARGET {

/// Eight neighbouring elements of a row of bf16 or f16.
template <class T>
struct row_chunk {
  [[nodiscard]] TDM_DEVICE float operator[](int i) const {
    return float(meta::bit_cast<T>(static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 16))));
  }

  alignas(16) std::uint32_t words[4];
};

/// The squares of a row are always added in one order. Its chunks are dealt out in turn to 128
/// partial sums. Each 32 of those are added up as a tree, whose first level adds those that are 16
/// apart. Last, the four results are added.
class norm_arithmetic {
 public:
  static constexpr int waves = 4;
  /// The elements from one of a thread's chunks to its next.
  static constexpr int stride = 8 * waves * wave_size;

  explicit norm_arithmetic(const call& what)
      : inverse_k_(static_cast<float>(1 / static_cast<double>(what.chosen.problem.k))),
        eps_(what.data.norm.eps) {}

  template <class T>
  TDM_DEVICE static void add_squares(float& sum, const row_chunk<T>& values) {
    meta::static_for<8>([&](int i) TDM_INLINE { sum = __builtin_fmaf(values[i], values[i], sum); });
  }

  /// The tree over 32 partial sums, of which each of 32 / `Count` lanes holds `Count`. Those lanes
  /// are `Count` apart, and lane number i of them holds the partial sums i, i + 32 / `Count` and so
  /// on.
  template <int Count>
  TDM_DEVICE static float tree_sum(float* partial) {
    TDM_UNROLL
    for (int half = Count / 2; half > 0; half /= 2) {
      TDM_UNROLL
      for (int i = 0; i < half; ++i) partial[i] += partial[i + half];
    }
    float sum = partial[0];
    TDM_UNROLL
    for (int mask = wave_size / 2; mask >= Count; mask /= 2) sum += shuffle_xor(sum, mask);
    return sum;
  }

  /// `1 / sqrt(mean + eps)`, from the results of the four trees.
  [[nodiscard]] TDM_DEVICE float scale(const quad& sums) const {
    const float total = (sums.at[0] + sums.at[1]) + (sums.at[2] + sums.at[3]);
    const float mean = __builtin_fmaf(total, inverse_k_, eps_);
    // The instruction would take a subnormal number for zero.
    const bool is_tiny = mean < 0x1p-100F;
    return rsqrt(is_tiny ? mean * 0x1p48F : mean) * (is_tiny ? 0x1p24F : 1);
  }

  template <class T, class Gains>
  TDM_DEVICE static row_chunk<T> normalised(const row_chunk<T>& values, float scale,
                                            const Gains& gains) {
    row_chunk<T> results;
    meta::static_for<4>([&](int i) TDM_INLINE {
      results.words[i] = arch::pack_pair<T>(values[2 * i] * scale * gains[2 * i],
                                            values[2 * i + 1] * scale * gains[2 * i + 1]);
    });
    return results;
  }

 private:
  float inverse_k_, eps_;
};

/// A workgroup for each row.
template <class T>
class norm_kernel {
  static constexpr int stride = norm_arithmetic::stride;
  /// A thread keeps this many of its chunks in registers, and loads them together.
  static constexpr int held = 4;

 public:
  static constexpr int waves = norm_arithmetic::waves;
  static constexpr bool waits_itself = true;
  struct storage {
    quad squares;
  };

  norm_kernel(const call& what, const call& rest)
      : arithmetic_(what),
        a_(static_cast<const T*>(what.a.data)),
        gain_(what.data.norm.gain),
        to_(static_cast<T*>(const_cast<void*>(rest.a.data))),
        pitch_(what.a.pitch[1]),
        batch_pitch_(what.a.pitch[0]),
        rows_(what.chosen.problem.m),
        all_rows_(what.chosen.problem.batch * what.chosen.problem.m),
        k_(static_cast<int>(what.chosen.problem.k)),
        gain_type_(what.data.norm.type),
        overlap_(what.chosen.overlap),
        has_vectors_((reinterpret_cast<std::uintptr_t>(a_) |
                      reinterpret_cast<std::uintptr_t>(gain_) | 2 * (k_ | pitch_ | batch_pitch_)) %
                         16 ==
                     0) {}

  TDM_DEVICE void operator()(storage& lds, grid_place place) const {
    // The GEMM that follows may fetch its weights while the kernel before this one still runs.
    if (overlap_ != overlap::none) release_next_kernel();
    const int own = 8 * thread_id();
    if (overlap_ != overlap::weights) wait_for_previous_kernel();
    gain_chunk gains[held];
    meta::static_for<held>([&](int i) TDM_INLINE { gains[i] = load_gains(own + i * stride); });
    wait_for_previous_kernel();

    for (std::int64_t row = place.index; row < all_rows_; row += place.count) {
      const std::int64_t batch = all_rows_ == rows_ ? 0 : row / rows_;
      const T* const from = a_ + (batch * batch_pitch_ + (row - batch * rows_) * pitch_);
      row_chunk<T> values[held];
      meta::static_for<held>([&](int i) TDM_INLINE { values[i] = load(from, own + i * stride); });
      float sum = 0;
      meta::static_for<held>([&](int i)
                                 TDM_INLINE { norm_arithmetic::add_squares(sum, values[i]); });
      for (int k = own + held * stride; k < k_; k += stride)
        norm_arithmetic::add_squares(sum, load(from, k));
      sum = norm_arithmetic::tree_sum<1>(&sum);
      if (row != place.index) sync_workgroup();  // Until the last row's sums are read.
      if (lane_id() == 0) lds.squares.at[wave_id()] = sum;
      sync_workgroup();

      const float scale = arithmetic_.scale(lds.squares);
      const auto store = [&](int k, const row_chunk<T>& given, const gain_chunk& gain) TDM_INLINE {
        arch::store_if(k < k_, to_ + (row * ((k_ + 7) / 8 * 8) + k),
                       norm_arithmetic::normalised(given, scale, widened(gain).at).words);
      };
      meta::static_for<held>([&](int i)
                                 TDM_INLINE { store(own + i * stride, values[i], gains[i]); });
      for (int k = own + held * stride; k < k_; k += stride) store(k, load(from, k), load_gains(k));
    }
  }

 private:
  /// Eight gains as they lie in memory. Those of 16 bits fill only the first half.
  struct gain_chunk {
    row_chunk<T> halves[2];
  };
  struct eight_floats {
    float at[8];
  };

  /// Eight units of 16 bits from number `first` on. Those from number `end` on are zeros.
  [[nodiscard]] TDM_DEVICE row_chunk<T> load_units(const void* from, int first, int end) const {
    const std::uint16_t* const units = static_cast<const std::uint16_t*>(from) + first;
    row_chunk<T> chunk{};
    if (has_vectors_) {
      arch::load_if(first < end, units, chunk.words);
    } else {
      meta::static_for<8>([&](int i) TDM_INLINE {
        if (first + i < end) chunk.words[i / 2] |= std::uint32_t{units[i]} << (i % 2 * 16);
      });
    }
    return chunk;
  }

  [[nodiscard]] TDM_DEVICE row_chunk<T> load(const T* row, int k) const {
    return load_units(row, k, k_);
  }

  [[nodiscard]] TDM_DEVICE gain_chunk load_gains(int k) const {
    if (gain_type_ != data_type::f32) return {{load_units(gain_, k, k_), {}}};
    return {{load_units(gain_, 2 * k, 2 * k_), load_units(gain_, 2 * k + 8, 2 * k_)}};
  }

  [[nodiscard]] TDM_DEVICE eight_floats widened(const gain_chunk& gains) const {
    if (gain_type_ == data_type::f32) return meta::bit_cast<eight_floats>(gains);
    eight_floats floats;
    meta::static_for<8>([&](int i) TDM_INLINE {
      floats.at[i] = gain_type_ == data_type::bf16
                         ? meta::bit_cast<row_chunk<bf16>>(gains.halves[0])[i]
                         : meta::bit_cast<row_chunk<f16>>(gains.halves[0])[i];
    });
    return floats;
  }

  norm_arithmetic arithmetic_;
  const T* a_;
  const void* gain_;
  T* to_;
  std::int64_t pitch_, batch_pitch_, rows_, all_rows_;
  int k_;
  data_type gain_type_;
  overlap overlap_;
  bool has_vectors_;
};

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// Queues the norm of a call whose A has the type `T`. Launch `after.rest()` next.
template <class T>
void launch_norm(const call& what, const call_after_norm& after) {
  const problem& p = what.chosen.problem;
  if (p.inputs.a != data_type_of<T>) what.refuse_plan("launch_norm must be given the type of A");
  tdm::launch(detail::norm_kernel<T>(what, after.rest()),
              {integer::min<std::int64_t>(p.batch * p.m, 1 << 20),
               static_cast<stream_t>(what.stream), what.chosen.overlap});
}

}  // namespace TDM_TARGET
}  // namespace tdm::gemm
#endif
