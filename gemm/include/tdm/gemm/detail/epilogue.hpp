// Turns sums into output: the per-tensor factors, then the bias, then one rounding.
#pragma once

#include "tdm/gemm/detail/work.hpp"
#include "tdm/gemm/quantise.hpp"

#if TDM_CUDA
#include "tdm/arch/hopper/matrix.hpp"
#endif

namespace tdm::gemm::detail {

/// Four neighbouring columns of one row. Every matrix atom hands its sums over in these.
struct alignas(16) quad {
  float at[4];

  TDM_DEVICE void add(const quad& more) {
    TDM_UNROLL
    for (int i = 0; i < 4; ++i) at[i] += more.at[i];
  }
};

struct quad_place {
  int row;
  int column;
};

/// C, or the partial sums in the workspace.
struct destination {
  void* data;
  std::int64_t pitch;
  std::int64_t batch_pitch;
  int m;
  int n;
  data_type type;
  bool whole_quads;  ///< Every quad is aligned, and wholly inside or outside.
  data_type bias_type;
  const void* bias;
  std::int64_t bias_batch_pitch;
  const float* a_factor;
  const float* b_factor;

  /// The same, cut off where a workgroup's tile ends.
  [[nodiscard]] TDM_DEVICE destination within(const work_item& item) const {
    destination part = *this;
    part.m = min(m, item.rows.first + item.rows.count);
    part.n = min(n, item.columns.first + item.columns.count);
    return part;
  }

  /// Finishes and stores some quads. `place(i)` is where number i lies in the matrix.
  template <bool Scaled, int Count, class Place>
  TDM_DEVICE void write(int batch, quad (&sums)[Count], Place place) const {
    const auto each = [&](auto body) TDM_INLINE {
      static_for<Count>([&](auto i) TDM_INLINE { body(place(i), sums[i]); });
    };
    if (Scaled && (a_factor != nullptr || b_factor != nullptr)) {
      const float factor =
          (a_factor != nullptr ? *a_factor : 1) * (b_factor != nullptr ? *b_factor : 1);
      each([&](quad_place /*at*/, quad& q) TDM_INLINE {
        q = {{q.at[0] * factor, q.at[1] * factor, q.at[2] * factor, q.at[3] * factor}};
      });
    }
    if (bias != nullptr && bias_type == data_type::f32) {
      each([&](quad_place at, quad& q) TDM_INLINE { q.add(bias_at<float>(batch, at.column)); });
    } else if (bias != nullptr && bias_type == data_type::bf16) {
      each([&](quad_place at, quad& q) TDM_INLINE { q.add(bias_at<bf16>(batch, at.column)); });
    } else if (bias != nullptr) {
      each([&](quad_place at, quad& q) TDM_INLINE { q.add(bias_at<f16>(batch, at.column)); });
    }
    if (whole_quads && type == data_type::bf16) {
      each([&](quad_place at, quad& q)
               TDM_INLINE { put_whole<bf16>(batch, at.row, at.column, q); });
    } else if (whole_quads && type == data_type::f16) {
      each([&](quad_place at, quad& q) TDM_INLINE { put_whole<f16>(batch, at.row, at.column, q); });
    } else if (whole_quads) {
      each([&](quad_place at, quad& q)
               TDM_INLINE { put_whole<float>(batch, at.row, at.column, q); });
    } else {
      each([&](quad_place at, quad& q) TDM_INLINE { put_singly(batch, at.row, at.column, q); });
    }
  }

  template <bool Scaled>
  TDM_DEVICE void write(int batch, quad_place at, const quad& sum) const {
    quad one[] = {sum};
    write<Scaled>(batch, one, [&](int /*i*/) TDM_INLINE { return at; });
  }

 private:
  template <class T>
  [[nodiscard]] TDM_DEVICE quad bias_at(int batch, int column) const {
    const T* const values = static_cast<const T*>(bias) + batch * bias_batch_pitch;
    const auto at = [&](int i)
                        TDM_INLINE { return static_cast<float>(values[min(column + i, n - 1)]); };
    return {{at(0), at(1), at(2), at(3)}};
  }

  template <class T>
  TDM_DEVICE void put_whole(int batch, int row, int column, const quad& q) const {
    struct alignas(4 * sizeof(T)) four {
      T at[4];
    };
    if (row >= m || column >= n) return;
    T* const place = static_cast<T*>(data) + batch * batch_pitch + row * pitch + column;
    *reinterpret_cast<four*>(place) = {{T(q.at[0]), T(q.at[1]), T(q.at[2]), T(q.at[3])}};
  }

  TDM_DEVICE void put_singly(int batch, int row, int column, quad q) const {
    std::int64_t index = batch * batch_pitch + row * pitch + column;
    // Left as a loop, with the values rotating through one register, to keep the code small.
    TDM_NO_UNROLL
    for (int left = row < m ? min(4, n - column) : 0; left > 0; --left, ++index) {
      if (type == data_type::f32) {
        static_cast<float*>(data)[index] = q.at[0];
      } else {
        static_cast<std::uint16_t*>(data)[index] =
            type == data_type::bf16 ? bf16(q.at[0]).bits : f16(q.at[0]).bits;
      }
      q = {{q.at[1], q.at[2], q.at[3], 0}};
    }
  }
};

#if TDM_CUDA
/// The common case, in few instructions: whole quads of T or f32, and no bias. A short kernel
/// spends a tenth of its time in the general one. It is set up while the first tiles are on their
/// way.
template <class T>
class plain_target {
 public:
  plain_target() = default;
  TDM_DEVICE plain_target(const destination& to, int batch, const work_item& item)
      : pitch_(static_cast<int>(to.pitch)),
        rows_(to.m - item.rows.first),
        columns_(to.n - item.columns.first) {
    constexpr data_type own = std::is_same_v<T, bf16> ? data_type::bf16 : data_type::f16;
    const bool plain = to.whole_quads && to.bias == nullptr && to.pitch < INT32_MAX / 256;
    size_ = plain && (to.type == own || to.type == data_type::f32) ? size_of(to.type) : 0;
    corner_ = static_cast<char*>(to.data) +
              (batch * to.batch_pitch + item.rows.first * to.pitch + item.columns.first) * size_;
    tdm::detail::arch::keep(corner_);
    tdm::detail::arch::keep(size_);
    tdm::detail::arch::keep(pitch_);
    tdm::detail::arch::keep(rows_);
    tdm::detail::arch::keep(columns_);
  }

  /// If this is that case, calls `body(store)`, where `store(place)(quad)` writes into the tile.
  template <class Body>
  TDM_DEVICE bool with_store(Body body) const {
    if (size_ == 2) {
      body([&](quad_place at) TDM_INLINE { return store_at<T>(at); });
    } else if (size_ == 4) {
      body([&](quad_place at) TDM_INLINE { return store_at<float>(at); });
    }
    return size_ != 0;
  }

  /// Writes a whole tile 16 bytes at a time, if the output is T and so aligned.
  template <class Atom>
  TDM_DEVICE bool store_octets(const Atom& atom) const {
    if (size_ != 2 || (pitch_ | columns_ | reinterpret_cast<std::uintptr_t>(corner_) / 2) % 8 != 0)
      return false;
    atom.store_octets([&](quad_place at, const std::uint32_t (&words)[4]) TDM_INLINE {
      tdm::detail::arch::store_if(holds(at), address<T>(at), words);
    });
    return true;
  }

 private:
  [[nodiscard]] TDM_DEVICE bool holds(quad_place at) const {
    return at.row < rows_ && at.column < columns_;
  }

  template <class Out>
  [[nodiscard]] TDM_DEVICE Out* address(quad_place at) const {
    return reinterpret_cast<Out*>(corner_) + at.row * pitch_ + at.column;
  }

  template <class Out>
  TDM_DEVICE auto store_at(quad_place at) const {
    return [place = address<Out>(at), inside = holds(at)](const quad& q) TDM_INLINE {
      using tdm::detail::arch::rounded_pair;
      std::uint32_t words[sizeof(Out)];
      if constexpr (sizeof(Out) == 2) {
        words[0] = rounded_pair<T>(q.at[0], q.at[1]);
        words[1] = rounded_pair<T>(q.at[2], q.at[3]);
      } else {
        static_for<4>([&](int i) TDM_INLINE { words[i] = __float_as_uint(q.at[i]); });
      }
      tdm::detail::arch::store_if(inside, place, words);
    };
  }

  char* corner_ = nullptr;
  int size_ = 0;
  int pitch_ = 0, rows_ = 0, columns_ = 0;
};
#endif

/// Copies group number `wanted` of an atom's quads, by a binary search over the constant choices.
template <int First, int Count, class Atom, int Size>
TDM_DEVICE void take_group(const Atom& atom, int wanted, quad (&sums)[Size]) {
  if constexpr (Count == 1) {
    static_for<Size>([&](auto i)
                         TDM_INLINE { sums[i] = atom.template result<First * Size + i>(); });
    tdm::detail::arch::keep_branch<First>();
  } else if (wanted < First + Count / 2) {
    take_group<First, Count / 2>(atom, wanted, sums);
  } else {
    take_group<First + Count / 2, Count - Count / 2>(atom, wanted, sums);
  }
}

/// Writes a whole tile from the registers of the waves that computed it. It goes a few quads at a
/// time through one copy of the code: unrolled, a large tile's would be 25,000 instructions.
template <class Atom>
TDM_DEVICE void write_tile(const destination& to, int batch, const work_item& item,
                           const Atom& atom) {
  constexpr int size = min(tdm::detail::lowest_bit(Atom::quads), 4);
  const int wave = wave_id();
  TDM_NO_UNROLL
  for (int group = 0; group < Atom::quads / size; ++group) {
    quad sums[size];
    take_group<0, Atom::quads / size>(atom, group, sums);
    static_for<size>([&](auto i) TDM_INLINE { sums[i] = Atom::arranged(sums[i]); });
    to.write<Atom::scaled>(batch, sums, [&](int i) TDM_INLINE {
      const quad_place at = Atom::place(group * size + i, wave, lane_id());
      return quad_place{item.rows.first + at.row, item.columns.first + at.column};
    });
  }
}

}  // namespace tdm::gemm::detail
