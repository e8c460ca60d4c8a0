// What a user's own file exports through tdm/python.hpp.
#pragma once

#include "python/arrays.hpp"
#include "tdm/python.hpp"

namespace tdm::python {

/// A file with its definitions. It is compiled again for each device and for each kernel of the
/// GEMM, so it remembers its contents.
class own_file {
 public:
  /// `settings` come before tdm's headers, and `definitions` after them.
  own_file(const std::string& path, const std::string& settings, const std::string& definitions);

  [[nodiscard]] const compile::source& source() const { return source_; }
  /// A digest of the file, of those that it includes, and of the definitions.
  [[nodiscard]] const std::string& key() const { return key_; }
  /// Throws `invalid_argument` if the key would now be another.
  void require_unchanged() const;

 private:
  compile::source source_;
  std::string key_;
};

/// An exported function or epilogue, compiled for one backend.
struct own_export {
  own_file file;
  device where;
  const detail::exports::entry* entry;
  std::vector<std::string> names;  ///< Of the parameters that Python gives.

  /// The result refers to this object.
  [[nodiscard]] gemm::detail::user_epilogue as_epilogue() const;
};

/// The arguments of one call of an export, checked against its C++ types.
class own_arguments {
 public:
  /// Throws `nb::type_error` or `invalid_argument`, naming the parameter.
  own_arguments(const own_export& callee, const nb::tuple& given, call_memory& memory,
                void* stream);

  /// Calls the function, or gives the bytes of the epilogue. Only within `call_memory::run`.
  std::vector<char> use() const;  // NOLINT(modernize-use-nodiscard): a function gives no bytes

 private:
  const detail::exports::entry& entry_;
  std::vector<detail::exports::value> values_;
  std::vector<array_layout> layouts_;
};

}  // namespace tdm::python
