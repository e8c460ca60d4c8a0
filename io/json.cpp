#include "io/json.hpp"

#include <algorithm>
#include <set>

#include "io/file.hpp"
#include "tdm/error.hpp"

namespace tdm::io {
namespace {

/// Reads the text once for what the library would let through.
struct screening : json::json_sax_t {
  std::vector<std::set<std::string>> open;

  bool enter() {
    open.emplace_back();
    detail::require_range<std::size_t>("the depth of nesting", open.size(), 0, max_json_depth);
    return true;
  }
  bool leave() {
    open.pop_back();
    return true;
  }

  bool key(string_t& name) override {
    if (!open.back().insert(name).second)
      throw invalid_argument("the key " + io::quoted(name) + " stands twice in one object");
    return true;
  }
  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::detail::exception& problem) override {
    const std::string_view message = problem.what();
    throw invalid_argument("bad JSON: " + std::string(message.substr(message.find("] ") + 2, 240)));
  }
  bool start_object(std::size_t /*size*/) override { return enter(); }
  bool start_array(std::size_t /*size*/) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(number_integer_t /*value*/) override { return true; }
  bool number_unsigned(number_unsigned_t /*value*/) override { return true; }
  bool number_float(number_float_t /*value*/, const string_t& /*text*/) override { return true; }
  bool string(string_t& /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
};

template <class Json>
Json parsed(std::string_view text) {
  screening screen;
  json::sax_parse(text, &screen, json::input_format_t::json, true, true);
  return Json::parse(text, nullptr, true, true);
}

std::string plain(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

void print(const json& value, std::size_t indent, std::string& out) {
  if (!value.is_structured()) {
    out += plain(value);
    return;
  }
  const bool flat = std::none_of(value.begin(), value.end(),
                                 [](const json& each) { return each.is_structured(); }) &&
                    (value.is_array() || value.size() <= 4);
  out += value.is_array() ? '[' : '{';
  for (auto each = value.begin(); each != value.end(); ++each) {
    if (each != value.begin()) out += flat ? ", " : ",";
    if (!flat) out += '\n' + std::string(indent + 2, ' ');
    if (value.is_object()) out += plain(each.key()) + ": ";
    print(*each, indent + 2, out);
  }
  if (!flat) out += '\n' + std::string(indent, ' ');
  out += value.is_array() ? ']' : '}';
}

}  // namespace

json parse_json(std::string_view text) { return parsed<json>(text); }
nlohmann::json parse_sorted_json(std::string_view text) { return parsed<nlohmann::json>(text); }

std::string printable(std::string_view text) {
  auto valid = json::parse(plain(text)).get<std::string>();
  std::ranges::replace_if(valid, [](unsigned char c) { return c < ' ' && c != '\n'; }, '?');
  return valid;
}

std::string pretty(const json& value) {
  std::string out;
  print(value, 0, out);
  return out + '\n';
}

}  // namespace tdm::io
