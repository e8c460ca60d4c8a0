#include "sim/exec/operations.hpp"

namespace tdm::sim {

operation& operation_table::add(const std::string& name, type result,
                                std::initializer_list<type> sources, lane_function compute) {
  return all_.insert_or_assign(name, operation{result, sources, compute}).first->second;
}

std::string suffix(type of) {
  constexpr const char* names[] = {"i16", "u16",  "i32", "u32", "i64", "u64",
                                   "f16", "bf16", "f32", "f64", "bit"};
  return names[static_cast<int>(of)];
}

}  // namespace tdm::sim
