#include "io/xml.hpp"

#include "io/json.hpp"

namespace tdm::io {

std::string xml_text(std::string_view text) {
  // The JSON library knows how to replace bytes that are not UTF-8.
  const auto valid = json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace))
                         .get<std::string>();
  std::string escaped;
  for (const char c : valid) {
    if (std::string_view("<>&\"'\n").find(c) != std::string_view::npos) {
      escaped += "&#" + std::to_string(int{c}) + ";";
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' ? '?' : c;
    }
  }
  return escaped;
}

}  // namespace tdm::io
