// A tensor in global memory, and places in it. Row-major, in elements.
#pragma once

#include <type_traits>

#include "tdm/config.hpp"

namespace tdm {

template <int Rank>
struct coordinates {
  int at[Rank];

  TDM_HOST_DEVICE constexpr int& operator[](int dim) { return at[dim]; }
  TDM_HOST_DEVICE constexpr int operator[](int dim) const { return at[dim]; }
};

/// `tensor{p, {m, k}}` is dense. `tensor{p, {m, k}, {pitch}}` gives the pitch of every dimension
/// but the last, which is always contiguous.
template <class T, int Rank>
struct tensor {
  T* data = nullptr;
  std::int64_t shape[Rank]{};
  std::int64_t pitch[Rank]{};  ///< The last is 1.

  tensor() = default;

  TDM_HOST_DEVICE constexpr tensor(T* first, const std::int64_t (&extents)[Rank]) : data(first) {
    std::uint64_t step = 1;
    TDM_UNROLL
    for (int dim = Rank - 1; dim >= 0; --dim) {
      shape[dim] = extents[dim];
      pitch[dim] = static_cast<std::int64_t>(step);
      step *= static_cast<std::uint64_t>(extents[dim]);
    }
  }

  template <int Pitches>
  TDM_HOST_DEVICE constexpr tensor(T* first, const std::int64_t (&extents)[Rank],
                                   const std::int64_t (&pitches)[Pitches])
      : tensor(first, extents) {
    static_assert(Pitches == Rank - 1,
                  "tdm::tensor: the last dimension is contiguous; give one pitch for each of the "
                  "others");
    TDM_UNROLL
    for (int dim = 0; dim < Rank - 1; ++dim) pitch[dim] = pitches[dim];
  }

  template <class Mutable>
    requires std::is_same_v<const Mutable, T>
  // NOLINTNEXTLINE(google-explicit-constructor): adds const, as a pointer does
  TDM_HOST_DEVICE constexpr tensor(const tensor<Mutable, Rank>& other) : data(other.data) {
    TDM_UNROLL
    for (int dim = 0; dim < Rank; ++dim) {
      shape[dim] = other.shape[dim];
      pitch[dim] = other.pitch[dim];
    }
  }
};

/// The rows that a gather or scatter visits, in global memory or LDS: integers of 32 or 64 bits, or
/// `std::uint16_t`, in any order. A negative index, or one past the tensor's last row, reads zeros
/// and stores nothing.
template <class Index>
struct index_list {
  const Index* data = nullptr;
  int count = 0;
};

/// Bytes from the start of the workgroup's LDS.
struct lds_address {
  std::uint32_t bytes;
};

}  // namespace tdm
