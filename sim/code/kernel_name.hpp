// The part of a kernel's name that stays the same when its parameters change.
#pragma once

#include <string>
#include <string_view>

namespace tdm::sim {

/// "copy<4>" for the demangled name "void copy<4>(float*, int)". The name of an `extern "C"` kernel
/// has no parameters, and is returned as it is.
inline std::string_view without_signature(std::string_view name) {
  if (!name.ends_with(')')) return name;
  int depth = 0;
  for (std::size_t i = name.size(); i-- > 0;) {
    depth += name[i] == ')' ? 1 : name[i] == '(' ? -1 : 0;
    if (depth != 0) continue;
    name = name.substr(0, i);
    break;
  }
  return name.starts_with("void ") ? name.substr(5) : name;
}

/// The library's types stand in an inline namespace for their target, which users never write.
inline std::string without_target_namespace(std::string name) {
  constexpr std::string_view inline_namespace = "for_gfx1250::";
  for (std::size_t at = 0; (at = name.find(inline_namespace, at)) != std::string::npos;)
    name.erase(at, inline_namespace.size());
  return name;
}

}  // namespace tdm::sim
