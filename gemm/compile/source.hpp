// What is compiled on demand, and the key under which the result is kept.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tdm::compile {

enum class architecture : std::uint8_t { gfx1250, gfx1250_strict, sm_90 };

/// "gfx1250", "gfx1250-strict" or "sm_90".
const char* name_of(architecture target);

/// One host function, with the kernels that it launches.
struct source {
  /// Includes and definitions. Sources with the same prologue and file may be compiled together.
  std::string prologue;
  /// An expression for the function's address, such as `&launch<16>`.
  std::string function;
  /// A file of the user's, which is included after the prologue; or empty.
  std::string file{};
};

/// 32 hexadecimal digits that stand for the bytes.
std::string digest(std::string_view bytes);

/// A digest of all that decides the compiled code, except for the compiler and its environment: the
/// source, the contents of our headers and of the user's files, the target and the flags. It holds
/// no time, and no path that is not in a flag. Throws `invalid_argument` if the user's file cannot
/// be read.
std::string key_of(const source& what, architecture target);

/// Throws `invalid_argument` if tdm's headers are no longer those that this process's keys stand
/// for, as after an upgrade or an edit.
void require_unchanged_headers();

/// The name under which a module exports the function with this key.
inline std::string symbol_of(const std::string& key) { return "tdm_" + key; }

}  // namespace tdm::compile
