// Follows the includes of a user's file, so that a kernel's key changes when one of them does.
#pragma once

#include <string>
#include <vector>

namespace tdm::compile {

/// The digests of a user's file and of every header that it reaches. A header is looked for beside
/// the file that names it, and in each folder that `flags` or the environment give the compiler.
/// Files that `flags` include by force count too, even if `file` is empty. Throws
/// `invalid_argument` if `file` cannot be read.
std::string digests_of_includes(const std::string& file, const std::vector<std::string>& flags);

}  // namespace tdm::compile
