#include "sim/exec/operations.hpp"

namespace tdm::sim {

operation& operation_table::add(const std::string& name, type result,
                                std::initializer_list<type> sources, lane_function compute) {
  return all_.insert_or_assign(name, operation{result, sources, compute}).first->second;
}

const operation* operation_table::find(const std::string& name) const {
  const auto found = all_.find(name);
  return found == all_.end() ? nullptr : &found->second;
}

std::string suffix(type of) {
  constexpr const char* names[] = {"i16", "u16",  "i32", "u32", "i64", "u64",
                                   "f16", "bf16", "f32", "f64", "bit"};
  return names[static_cast<int>(of)];
}

int bits(type of) {
  constexpr int widths[] = {16, 16, 32, 32, 64, 64, 16, 16, 32, 64, 1};
  return widths[static_cast<int>(of)];
}

}  // namespace tdm::sim
