// Finds the AMDGPU code objects in a program, library, object file, archive or offload bundle.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tdm::sim {

struct embedded_code {
  std::vector<std::string> objects;  ///< The bytes of each ELF code object.
  std::vector<std::string> skipped;  ///< Device code in another form, and why it was not read.
};

/// Throws `invalid_argument` for a file that is truncated or of no known kind.
embedded_code find_code_objects(std::string_view file);

/// The same, for an image that a HIP program registers: it says nothing of its own size.
embedded_code find_code_objects(const void* image);

}  // namespace tdm::sim
