// The splits go to the workspace, and a second launch adds them up in the order of the fused
// reduce.
#pragma once

#include "tdm/gemm/epilogue/standard.hpp"
#include "tdm/gemm/reducer/none.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm {
inline namespace TDM_TARGET {

/// Adds up the splits that a kernel left in the workspace.
class partial_sums {
 public:
  explicit partial_sums(const call& what)
      : from_(what.scratch.data),
        pitch_(partial_pitch(what.chosen.problem.n)),
        matrix_pitch_(pitch_ * what.chosen.problem.m),
        columns_(static_cast<int>(what.chosen.problem.n)),
        values_from_(what.chosen.problem.gate == gating::halves ? columns_ / 2 : 0),
        splits_(what.chosen.splits) {}

  /// Where a row of the first split starts, in elements.
  [[nodiscard]] TDM_DEVICE std::int64_t row(int batch, int row) const {
    return std::int64_t{batch} * splits_ * matrix_pitch_ + row * pitch_;
  }

  /// Four of that row's totals, from a column that is a multiple of 4 and below N. Gates and values
  /// come interleaved. `Partial` is the type of the partial sums: `float` or `bf16`.
  template <class Partial>
  [[nodiscard]] TDM_DEVICE quad total(std::int64_t row, int column) const {
    const Partial* const first = static_cast<const Partial*>(from_) + row;
    return values_from_ == 0 ? total_of_quad(first + column)
                             : total_of_halves(first + column / 2, column + 2 < columns_);
  }

 private:
  template <class Partial>
  [[nodiscard]] TDM_DEVICE quad total_of_quad(const Partial* part) const {
    struct alignas(4 * sizeof(Partial)) four {
      Partial at[4];
    };
    constexpr int together = 8;  // Loads whose latencies overlap.
    quad sum{};
    TDM_NO_UNROLL
    for (int left = splits_; left > 0; left -= together, part += together * matrix_pitch_) {
      four values[together] = {};
      meta::static_for<together>([&](int i) TDM_INLINE {
        if (i < left) values[i] = *reinterpret_cast<const four*>(part + i * matrix_pitch_);
      });
      meta::static_for<together>([&](int i) TDM_INLINE {
        sum += {{float(values[i].at[0]), float(values[i].at[1]), float(values[i].at[2]),
                 float(values[i].at[3])}};
      });
    }
    return sum;
  }

  /// One gate or two, each followed by its value, as if B's rows were interleaved.
  template <class Partial>
  [[nodiscard]] TDM_DEVICE quad total_of_halves(const Partial* gate, bool two) const {
    const int next = two ? 1 : 0;
    quad sum{};
    for (int split = 0; split < splits_; ++split, gate += matrix_pitch_) {
      sum += {{float(gate[0]), float(gate[values_from_]), float(gate[next]),
               float(gate[values_from_ + next])}};
    }
    return sum;
  }

  const void* from_;
  std::int64_t pitch_, matrix_pitch_;
  int columns_, values_from_, splits_;
};

}  // namespace TDM_TARGET

namespace detail::inline TDM_TARGET {

/// A wave adds up one strip: 128 columns of one row.
template <class Epilogue>
class partials_kernel {
  static constexpr int strip_columns = 4 * wave_size;
  using destination = output<bf16, true, Epilogue>;

 public:
  static constexpr int waves = arch::latency_bound_output ? 8 : 4;
  static constexpr bool waits_itself = true;
  struct storage {};

  static void launch(const call& what, const Epilogue& epilogue) {
    const partials_kernel kernel(what, epilogue);
    // This kernel starts while the main kernel runs, and waits for it before reading the sums.
    tdm::launch(kernel, {integer::ceil_div(kernel.strips_, waves),
                         static_cast<stream_t>(what.stream), overlap::launch});
  }

  TDM_DEVICE void operator()(storage& /*lds*/, grid_place place) const {
    if (releases_) release_next_kernel();
    int batch = place.index * waves + wave_id();
    if (batch >= strips_) return;
    const int first = strips_in_row_.divide(batch) * strip_columns;
    const int row = rows_.divide(batch);
    const int column = first + 4 * lane_id();
    const typename destination::writer writer(to_,
                                              {batch, {row, 1}, {first, strip_columns}, 0, 0, 0});
    const std::int64_t parts = from_.row(batch, row);
    wait_for_previous_kernel();
    if (column >= columns_) return;
    const quad sum = are_bf16_ ? from_.template total<bf16>(parts, column)
                               : from_.template total<float>(parts, column);
    writer.write_each([&](auto store) TDM_INLINE { store({0, column - first}, sum); });
  }

 private:
  partials_kernel(const call& what, const Epilogue& epilogue)
      : from_(what),
        columns_(static_cast<int>(what.chosen.problem.n)),
        strips_in_row_(integer::ceil_div(columns_, strip_columns)),
        rows_(what.chosen.problem.m),
        strips_(
            static_cast<int>(what.chosen.problem.batch * rows_.value() * strips_in_row_.value())),
        are_bf16_(what.chosen.partials == data_type::bf16),
        releases_(what.chosen.overlap != overlap::none),
        to_(output_matrix::of(what), epilogue, 4) {}

  partial_sums from_;
  int columns_;
  integer::fast_divisor strips_in_row_, rows_;
  int strips_;
  bool are_bf16_, releases_;
  destination to_;
};

}  // namespace detail::inline TDM_TARGET

inline namespace TDM_TARGET {

/// For any plan that is not fused. With one launch, it is `no_reduce`.
struct workspace_reduce : no_reduce {
  explicit workspace_reduce(const call& what) {
    if (what.chosen.fused) what.refuse_plan("workspace_reduce needs a plan that is not fused");
  }

  [[nodiscard]] output_matrix destination(const call& what) const {
    return what.chosen.launches() == 2 ? output_matrix::partials_of(what) : output_matrix::of(what);
  }

  template <class Epilogue>
  void after_launch(const call& what, const Epilogue& epilogue) const {
    if (what.chosen.launches() == 2) detail::partials_kernel<Epilogue>::launch(what, epilogue);
  }
};

}  // namespace TDM_TARGET
}  // namespace tdm::gemm
#endif
