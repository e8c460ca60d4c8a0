#pragma once

#include <string>
#include <string_view>

namespace tdm::io {

/// Safe within an element or a quoted attribute. Anything but printable ASCII and valid UTF-8 is
/// replaced.
std::string xml_text(std::string_view text);

}  // namespace tdm::io
