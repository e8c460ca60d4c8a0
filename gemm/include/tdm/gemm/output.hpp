// The one way by which sums reach memory: through the epilogue, one rounding, and a store.
#pragma once

#include "tdm/gemm/output_matrix.hpp"

#if TDM_GPU_COMPILER
namespace tdm::gemm::detail::inline TDM_TARGET {

/// What one copy of the store code knows at compile time.
template <class T, bool Finishes, bool Unrolled, bool Factors = false>
struct store_path {
  using type = T;  ///< Of the elements, or void if only the `output_matrix` knows it.
  static constexpr bool finishes = Finishes;  ///< It may have to apply the epilogue.
  static constexpr bool unrolled = Unrolled;
  static constexpr bool takes_factors = Factors;
};

using general_path = store_path<void, true, false, true>;

template <class T, bool Unrolled, bool Factors>
store_path<T, true, Unrolled, Factors> path_of(vector_stores<T, Unrolled, Factors>);
template <class T>
store_path<T, false, true> path_of(partial_stores<T>);
general_path path_of(any_stores);

}  // namespace tdm::gemm::detail::inline TDM_TARGET

namespace tdm::gemm::inline TDM_TARGET {

/// An output and its epilogue, as a kernel's argument. `Half` is the 16-bit type that the output
/// usually has, and `Scaled` says whether there can be per-tensor factors. With `Scatters`, a
/// tile's rows go where the item's `rows_of_c` say, whatever its batch.
///
/// With `any_stores` there are three copies of the store code. Two are unrolled, for aligned
/// vectors of `Half` or of float with no epilogue, and a compact loop does all the rest.
template <class Half, bool Scaled, class Epilogue, bool Scatters = false, class Stores = any_stores>
class output {
  using quad_form = as_quad_epilogue<Epilogue>;
  using only_path = decltype(detail::path_of(Stores{}));
  static constexpr bool is_fixed = !std::is_same_v<Stores, any_stores>;
  enum store_case : std::uint8_t { unaligned, general, plain_half, plain_f32 };
  /// A value for `Neighbour` that means no exchange: the lane itself holds both quads of its 16
  /// bytes.
  static constexpr int own_lane = wave_size;
  /// Whether a float for each column of a tile is kept in LDS.
  static constexpr bool stages_values = only_path::finishes && quad_form::has_column_values;
  /// Whether a tile goes through `tile_sums::for_each_eight`. That pays for tall tiles, and needs
  /// sums that go to C just as they are.
  template <class Sums>
  static constexpr bool transposes_in_lds =
      Sums::is_swapped && Sums::rows > 64 && Sums::waves >= 8 && !Scaled &&
      std::is_same_v<Epilogue, no_epilogue> && std::is_same_v<Stores, vector_stores<Half>>;

 public:
  /// The LDS that `writer::stage` needs, in quads.
  template <class Sums>
  static constexpr int staged_quads = stages_values             ? Sums::columns / 4
                                      : transposes_in_lds<Sums> ? Sums::transposing_bytes / 16
                                                                : 1;

  /// `vector` is how many neighbouring 16-bit elements a lane stores at once: 4 or 8.
  output(const output_matrix& to, const Epilogue& epilogue, int vector)
      : to_(to), epilogue_(epilogue) {
    const bool plain = to.splits != 0 || (epilogue_.is_identity() && !to.has_factors());
    case_ = !to.has_vectors_of(4)                                                 ? unaligned
            : plain && to.type == data_type_of<Half> && to.has_vectors_of(vector) ? plain_half
            : plain && to.type == data_type::f32                                  ? plain_f32
                                                                                  : general;
    if constexpr (is_fixed) {
      using element = typename only_path::type;
      if ((to.has_factors() && !only_path::takes_factors) || to.type != data_type_of<element> ||
          (to.splits == 0) != only_path::finishes ||
          !to.has_vectors_of(sizeof(element) == 2 ? vector : 4))
        throw invalid_argument("the kernel's stores were compiled for calls of another form");
    }
  }

  /// Writes one work item's tile. Making it works out the addresses, so do that early.
  class writer {
   public:
    writer() = default;
    TDM_DEVICE writer(const output& whole, const work_item& item)
        : whole_(&whole), case_(whole.case_) {
      const output_matrix& to = whole.to_;
      tile_ = {item.batch, item.rows.first, item.columns.first,
               min(item.rows.count, to.rows - item.rows.first),
               min(item.columns.count, to.columns - item.columns.first)};
      if constexpr (Scatters) tile_.row_list = item.rows_of_c;
      tile_.columns_before = to.columns_before;
      const int batch = Scatters ? 0 : item.batch;
      const int matrix = is_c() ? batch : batch * to.splits + item.split;
      int element_bytes = size_of(to.type);
      if constexpr (is_fixed) element_bytes = sizeof(typename only_path::type);
      corner_ = static_cast<char*>(to.data) + (matrix * to.batch_pitch + tile_.row * to.pitch +
                                               (tile_.column >> (halves_columns() ? 1 : 0))) *
                                                  element_bytes;
      pitch_ = static_cast<int>(to.pitch);
      if constexpr (!arch::latency_bound_output) return;
      arch::compute_here(corner_);
      if constexpr (!is_fixed) arch::compute_here(case_);
      arch::compute_here(pitch_);
      arch::compute_here(tile_.rows);
      arch::compute_here(tile_.columns);
    }

    /// Fetches what the epilogue will read, while there is still a main loop to hide the latency.
    /// The waves that have `Sums` call it after `wait_for_previous_kernel`. `values` is LDS for
    /// `staged_quads`, aligned to 16 bytes.
    template <class Sums>
    TDM_DEVICE void stage([[maybe_unused]] float* values) {
      if constexpr (only_path::finishes) whole_->epilogue_.prefetch(tile_);
      if constexpr (transposes_in_lds<Sums>) lds_ = values;
      if constexpr (stages_values) {
        tile_.column_values = values;
        __builtin_assume(values != nullptr);
        if (!is_fixed && (case_ == plain_half || case_ == plain_f32)) return;
        constexpr int threads = Sums::waves * wave_size;
        // A wave may still be using the staged values of the previous tile.
        arch::sync_first_waves<Sums::waves>();
        meta::static_for<integer::ceil_div(Sums::columns, threads)>([&](int i) TDM_INLINE {
          const int column = i * threads + thread_id();
          if (column < Sums::columns)
            values[column] = whole_->epilogue_.column_value(tile_, column);
        });
        arch::sync_first_waves<Sums::waves>();
      }
    }

    /// Writes a whole `tile_sums`. The waves that have sums call it, on Hopper after `stage`.
    template <class Sums>
    TDM_DEVICE void write_tile(const Sums& sums, int wave = wave_id()) const {
      if constexpr (transposes_in_lds<Sums>) {
        return sums.template for_each_eight<Half>(lds_, [&](quad_place at,
                                                            const auto& words) TDM_INLINE {
          arch::store_if(
              tile_.holds(at),
              reinterpret_cast<Half*>(corner_) + (row_offset(at.row, pitch_) + at.column), words);
        });
      }
      with_path([&]<class Path>(Path /*path*/, const column_factors& factors) TDM_INLINE {
        if constexpr (Path::unrolled) {
          write_unrolled<Path>(sums, wave, factors);
        } else {
          write_in_a_loop<Path>(sums, wave, factors);
        }
      });
    }

    /// Calls `produce(store)`, which calls `store(quad_place, quad)` for finished sums of the tile.
    template <class Produce>
    TDM_DEVICE void write_each(Produce produce) const {
      with_path([&]<class Path>(Path /*path*/, const column_factors& factors) TDM_INLINE {
        produce([&](quad_place at, const quad& sum) TDM_INLINE {
          quad one[] = {sum};
          write<Path, 0>(one, {at}, factors);
        });
      });
    }

   private:
    [[nodiscard]] TDM_DEVICE bool is_c() const {
      return is_fixed ? only_path::finishes : whole_->to_.splits == 0;
    }
    [[nodiscard]] TDM_DEVICE bool halves_columns() const {
      return whole_->epilogue_.halves_columns() && is_c();
    }

    template <class Int>
    [[nodiscard]] TDM_DEVICE auto row_offset(int row, Int pitch) const {
      if constexpr (Scatters)
        return std::int64_t{tile_.row_list[min(row, tile_.rows - 1)]} * pitch;
      else
        return row * pitch;
    }

    /// Calls `body` with the `store_path` and the factors for this call.
    template <class Body>
    TDM_DEVICE void with_path(Body body) const {
      if constexpr (!is_fixed) {
        if (case_ == plain_half) return body(detail::store_path<Half, false, true>{}, {});
        if (case_ == plain_f32) return body(detail::store_path<float, false, true>{}, {});
      }
      body(only_path{}, Scaled && only_path::takes_factors ? whole_->to_.load_factors(tile_.batch)
                                                           : column_factors{});
    }

    template <class Path, class Sums>
    TDM_DEVICE void write_unrolled(const Sums& sums, int wave,
                                   const column_factors& factors) const {
      // What the epilogue reads for a group of quads is in flight together, and must fit in
      // registers.
      constexpr int size = Sums::quads > 24                           ? 2
                           : Sums::quads % 6 == 0 && Sums::quads < 24 ? 6
                           : Sums::quads % 4 == 0                     ? 4
                                                                      : 2;
      meta::static_for<Sums::quads / size>([&](int n) TDM_INLINE {
        quad group[size];
        quad_place at[size];
        meta::static_for<size>([&](int i) TDM_INLINE {
          group[i] = Sums::gather_columns(sums.raw_quad(n * size + i));
          at[i] = Sums::place(n * size + i, wave);
        });
        write<Path, Sums::neighbour != 0 ? Sums::neighbour : own_lane>(group, at, factors);
      });
    }

    /// Copies group `wanted` of the quads, by a binary search over the constant choices.
    template <int First, int Count, class Sums, int Size>
    TDM_DEVICE static void take_group(const Sums& sums, int wanted, quad (&group)[Size]) {
      if constexpr (Count == 1) {
        meta::static_for<Size>([&](int i) TDM_INLINE {
          group[i] = sums.raw_quad(min(First * Size + i, Sums::quads - 1));
        });
        arch::keep_branch<First>();
      } else if (wanted < First + Count / 2) {
        take_group<First, Count / 2>(sums, wanted, group);
      } else {
        take_group<First + Count / 2, Count - Count / 2>(sums, wanted, group);
      }
    }

    /// Goes a few quads at a time through one copy of the code. Unrolled, a large tile's general
    /// path would be 25,000 instructions. The more sums a lane has, the fewer registers are left
    /// for a group.
    template <class Path, class Sums>
    TDM_DEVICE void write_in_a_loop(const Sums& sums, int wave,
                                    const column_factors& factors) const {
      constexpr int most = arch::latency_bound_output && Sums::quads > 24 ? 2 : 4;
      constexpr int groups = integer::ceil_div(Sums::quads, most);
      constexpr int size = integer::ceil_div(Sums::quads, groups);
      // In a persistent kernel, every value derived from the lane would otherwise be hoisted, and
      // hold a register throughout the main loop.
      int lane = lane_id();
      arch::compute_here(lane);
      TDM_NO_UNROLL
      for (int n = 0; n < groups; ++n) {
        quad group[size];
        quad_place at[size];
        take_group<0, groups>(sums, n, group);
        meta::static_for<size>([&](int i) TDM_INLINE {
          group[i] = Sums::gather_columns(group[i]);
          at[i] = Sums::place(n * size + i, wave, lane & (wave_size - 1));
          if (groups * size > Sums::quads && n * size + i >= Sums::quads) at[i].row = Sums::rows;
        });
        write<Path, 0>(group, at, factors);
      }
    }

    template <class Path, int Neighbour, int Count>
    TDM_DEVICE void write(quad (&sums)[Count], const quad_place (&at)[Count],
                          const column_factors& factors) const {
      if constexpr (Path::finishes) {
        factors.apply(sums);
        if (is_c()) whole_->epilogue_.apply(sums, at, tile_);
        if (quad_form::stores_itself && is_c()) return;
      }
      if constexpr (!std::is_void_v<typename Path::type>) {
        if (Path::finishes && halves_columns()) return store<typename Path::type, 2, 0>(sums, at);
        store<typename Path::type, 4, Neighbour>(sums, at);
      } else if (case_ == unaligned) {
        meta::static_for<Count>([&](int i) TDM_INLINE { store_singly(sums[i], at[i]); });
      } else if (halves_columns()) {
        store_in_any_type<2>(sums, at);
      } else {
        store_in_any_type<4>(sums, at);
      }
    }

    template <int Width, int Count>
    TDM_DEVICE void store_in_any_type(const quad (&sums)[Count],
                                      const quad_place (&at)[Count]) const {
      if (whole_->to_.type == data_type::bf16) {
        store<bf16, Width, 0>(sums, at);
      } else if (whole_->to_.type == data_type::f16) {
        store<f16, Width, 0>(sums, at);
      } else {
        store<float, Width, 0>(sums, at);
      }
    }

    /// Stores the first `Width` values of each quad. With a `Neighbour`, two lanes first exchange
    /// two quads of 16-bit values, so that each stores 16 bytes.
    template <class T, int Width, int Neighbour, int Count>
    TDM_DEVICE void store(const quad (&sums)[Count], const quad_place (&at)[Count]) const {
      constexpr int count = Width * sizeof(T) / 4;
      std::uint32_t words[Count][count];
      TDM_UNROLL
      for (int n = 0; n < Count * count; ++n) {
        const float* const from = sums[n / count].at;
        if constexpr (sizeof(T) == 2)
          words[n / count][n % count] =
              arch::pack_pair<T>(from[2 * (n % count)], from[2 * (n % count) + 1]);
        else
          words[n / count][n % count] = meta::bit_cast<std::uint32_t>(from[n % count]);
      }
      const auto put = [&](quad_place place, const auto& vector) TDM_INLINE {
        arch::store_if(
            tile_.holds(place),
            reinterpret_cast<T*>(corner_) +
                (row_offset(place.row, pitch_) + (Width == 4 ? place.column : place.column >> 1)),
            vector);
      };
      if constexpr (Neighbour != 0 && sizeof(T) == 2) {
        const int upper = (lane_id() & Neighbour) != 0 ? 1 : 0;
        TDM_UNROLL
        for (int i = 0; i < Count; i += 2) {
          if constexpr (Neighbour != own_lane) {
            arch::swap_across_lanes<Neighbour>(words[i][0], words[i + 1][0]);
            arch::swap_across_lanes<Neighbour>(words[i][1], words[i + 1][1]);
          }
          const std::uint32_t eight[] = {words[i][0], words[i][1], words[i + 1][0],
                                         words[i + 1][1]};
          // The upper lane's place is a constant distance from its own first quad's.
          put({at[i].row + upper * (at[i + 1].row - at[i].row),
               at[i].column + upper * (at[i + 1].column - at[i].column - 4)},
              eight);
        }
      } else {
        meta::static_for<Count>([&](int i) TDM_INLINE { put(at[i], words[i]); });
      }
    }

    TDM_DEVICE void store_singly(quad sum, quad_place at) const {
      const output_matrix& to = whole_->to_;
      const int shift = halves_columns() ? 1 : 0;
      std::int64_t index = row_offset(at.row, to.pitch) + (at.column >> shift);
      // Left as a loop, with the values rotating through one register, to keep the code small.
      TDM_NO_UNROLL
      for (int left = at.row < tile_.rows ? min(4, tile_.columns - at.column) >> shift : 0;
           left > 0; --left, ++index) {
        if (to.type == data_type::f32) {
          reinterpret_cast<float*>(corner_)[index] = sum.at[0];
        } else {
          reinterpret_cast<std::uint16_t*>(corner_)[index] =
              to.type == data_type::bf16 ? bf16(sum.at[0]).bits : f16(sum.at[0]).bits;
        }
        sum = {{sum.at[1], sum.at[2], sum.at[3], 0}};
      }
    }

    const output* whole_;
    output_tile tile_;
    char* corner_;
    int pitch_;
    int case_;
    void* lds_;  ///< Only if `transposes_in_lds`.
  };

 private:
  output_matrix to_;
  store_case case_;
  quad_form epilogue_;
};

}  // namespace tdm::gemm::inline TDM_TARGET
#endif
