// A list with a fixed capacity, usable in constant expressions.
#pragma once

#include <initializer_list>

#include "tdm/error.hpp"

namespace tdm {

template <class T, int Capacity>
class short_list {
 public:
  constexpr short_list() = default;
  constexpr short_list(std::initializer_list<T> items) {
    for (const T& item : items) push_back(item);
  }

  constexpr void push_back(const T& item) {
    detail::require_range("the length of a list", size_ + 1, 0, Capacity);
    items_[size_++] = item;
  }

  [[nodiscard]] constexpr int size() const { return size_; }
  [[nodiscard]] constexpr bool empty() const { return size_ == 0; }
  constexpr T& operator[](int index) { return items_[index]; }
  constexpr const T& operator[](int index) const { return items_[index]; }
  [[nodiscard]] constexpr const T* begin() const { return items_; }
  [[nodiscard]] constexpr const T* end() const { return items_ + size_; }

  friend constexpr bool operator==(const short_list&, const short_list&) = default;

 private:
  T items_[Capacity]{};
  int size_ = 0;
};

}  // namespace tdm
