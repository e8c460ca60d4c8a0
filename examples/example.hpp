// What the examples' host code shares.
#pragma once

// First, since clang's wrappers of the standard headers need what it declares.
#include "tdm/config.hpp"

#include <cmath>
#include <cstdio>
#include <exception>
#include <vector>

/// Small whole numbers that differ from place to place.
template <class T = float>
std::vector<T> numbers(int count, int largest = 1000) {
  std::vector<T> values(count);
  for (int i = 0; i < count; ++i)
    values[i] = T(static_cast<float>((i * 2654435761U >> 8) % (largest + 1)));
  return values;
}

/// Compares every element with `expected(index)`, and returns an exit status.
template <class Expected>
int verify(const std::vector<float>& got, const Expected& expected, double tolerance = 0) {
  for (int i = 0; i < static_cast<int>(got.size()); ++i) {
    if (const double wanted = expected(i); !(std::abs(got[i] - wanted) <= tolerance)) {
      std::printf("element %d is %g, expected %g\n", i, got[i], wanted);
      return 1;
    }
  }
  std::printf("all %zu elements are right\n", got.size());
  return 0;
}

/// Each example defines this.
int example();

// NOLINTNEXTLINE(misc-definitions-in-headers): an example is one translation unit
int main() {
  try {
    return example();
  } catch (const std::exception& problem) {
    std::fprintf(stderr, "%s\n", problem.what());
    return 2;
  }
}
