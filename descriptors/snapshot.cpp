#include "descriptors/snapshot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <boost/crc.hpp>
#include <set>

#include "io/file.hpp"
#include "sim/code/kernel_name.hpp"

namespace tdm::descriptors {
namespace {

/// These fields change as a window moves. The rest make up the form of a transfer.
constexpr const char* moving_fields[] = {"global_addr",    "lds_addr",     "tensor_dims",
                                         "workgroup_mask", "barrier_addr", "gather_indices"};
constexpr std::size_t most_listed_values = 4;

std::string checksum(const std::set<json>& values) {
  const std::string text = json(values).dump();
  boost::crc_32_type crc;
  crc.process_bytes(text.data(), text.size());
  return fmt::format("{:08x}", crc.checksum());
}

/// A few values are listed. Of more, the checksum shows a change that leaves the ends alone.
std::string summary_of(const std::set<json>& values) {
  if (values.size() > most_listed_values) {
    return fmt::format("{} values from {} to {}, checksum {}", values.size(),
                       values.begin()->dump(), values.rbegin()->dump(), checksum(values));
  }
  std::string listed;
  for (const json& each : values) listed += (listed.empty() ? "" : " | ") + each.dump();
  return listed;
}

/// All the descriptors of one form in one kernel.
struct transfer_group {
  std::map<std::string, std::set<json>> values;
  std::set<json> words;
};

/// Adds the moving fields of a recorded descriptor to the group of its form.
void add_to_group(const json& issued, std::map<json, transfer_group>& groups) {
  json fields = issued["fields"];
  fields["global_addr"] = std::stoull(fields["global_addr"].get<std::string>(), nullptr, 16);
  if (fields["gather"].is_object()) {
    const json gather = fields["gather"];
    fields["gather_index_bits"] = gather["index_bits"];
    fields["gather_indices"] = gather["indices"];
  }
  json form{{"direction", issued["direction"]}};
  for (const auto& [name, value] : fields.items()) {
    const bool moves = std::ranges::count(moving_fields, name) != 0;
    if (!moves && !value.is_null() && value != false && name != "valid" && name != "gather")
      form[name] = value;
  }
  transfer_group& group = groups[form];
  for (const char* name : moving_fields) group.values[name].insert(fields.value(name, json()));
  group.words.insert(issued["words"]);
}

json to_transfer(json form, const transfer_group& group) {
  for (const char* name : moving_fields) {
    if (const std::string values = summary_of(group.values.at(name)); values != "null")
      form[name] = values;
  }
  form["words"] =
      fmt::format("{} distinct, checksum {}", group.words.size(), checksum(group.words));
  return form;
}

std::vector<std::string> differing_fields(const json& old, const json& fresh) {
  json both = old;
  both.update(fresh);
  std::vector<std::string> names;
  for (const auto& [name, unused] : both.items()) {
    if (old.value(name, json()) != fresh.value(name, json())) names.push_back(name);
  }
  // The words follow from the fields, so they are news only if no field explains them.
  if (names.size() > 1) std::erase(names, "words");
  return names;
}

json change_of(const std::string& kernel, const json& transfer, const json& field, const json& old,
               const json& fresh) {
  const std::string label = fmt::format("{} of tile {}", transfer["direction"].get<std::string>(),
                                        transfer.value("tile_dims", json()).dump());
  return {{"kernel", kernel}, {"transfer", label}, {"field", field}, {"old", old}, {"new", fresh}};
}

/// Pairs each old transfer with the new one that is most like it, the closest pair first.
void compare_kernel(const std::string& kernel, json old, json fresh, json& changes) {
  while (!old.empty() && !fresh.empty()) {
    std::tuple<std::size_t, std::size_t, std::size_t> closest{SIZE_MAX, 0, 0};
    for (std::size_t i = 0; i < old.size() && std::get<0>(closest) != 0; ++i) {
      for (std::size_t j = 0; j < fresh.size(); ++j)
        closest = std::min(closest, {differing_fields(old[i], fresh[j]).size(), i, j});
    }
    const auto [distance, i, j] = closest;
    for (const std::string& field : differing_fields(old[i], fresh[j])) {
      changes.push_back(change_of(kernel, old[i], field, old[i].value(field, json()),
                                  fresh[j].value(field, json())));
    }
    old.erase(i);
    fresh.erase(j);
  }
  for (const json& gone : old) changes.push_back(change_of(kernel, gone, {}, gone, {}));
  for (const json& added : fresh) changes.push_back(change_of(kernel, added, {}, {}, added));
}

}  // namespace

json snapshot_of(const json& recording) {
  std::map<std::string, std::map<json, transfer_group>> by_kernel;
  for (const json& issued : recording["descriptors"]) {
    // A null descriptor moves nothing. Rings issue them to keep their wait counts constant.
    if (issued["fields"]["valid"] == false) continue;
    const std::string kernel(
        sim::without_signature(sim::without_target_namespace(issued["kernel"])));
    add_to_group(issued, by_kernel[kernel]);
  }
  json kernels = json::object();
  for (const auto& [kernel, groups] : by_kernel) {
    for (const auto& [form, group] : groups) kernels[kernel].push_back(to_transfer(form, group));
  }
  return {{"snapshot", snapshot_version}, {"kernels", kernels}};
}

json read_snapshot(const std::string& path) {
  const std::string text = io::read_text(path);
  try {
    json read = io::parse_json(text);
    const auto is_transfer = [](const json& each) {
      return each.is_object() && each.value("direction", json()).is_string();
    };
    const auto is_kernel = [&](const json& each) {
      return each.is_array() && std::all_of(each.begin(), each.end(), is_transfer);
    };
    if (!read.contains("snapshot") || !read["kernels"].is_object() ||
        !std::all_of(read["kernels"].begin(), read["kernels"].end(), is_kernel))
      throw invalid_argument("this is not a snapshot from `tdm sim --snapshot`");
    if (read["snapshot"] != snapshot_version)
      throw range_error("the snapshot's version", read["snapshot"].dump(), "1");
    return read;
  } catch (const invalid_argument& problem) {
    throw invalid_argument(io::display_name(path) + ": " + problem.what());
  }
}

json snapshot_changes(const json& old, const json& fresh) {
  json both = old["kernels"];
  both.update(fresh["kernels"]);
  json changes = json::array();
  for (const auto& [kernel, unused] : both.items()) {
    compare_kernel(kernel, old["kernels"].value(kernel, json::array()),
                   fresh["kernels"].value(kernel, json::array()), changes);
  }
  return changes;
}

std::string describe_change(const json& change) {
  const auto shown = [&](const char* key) {
    const json& value = change[key];
    return value.is_null() ? "absent" : value.is_string() ? value.get<std::string>() : value.dump();
  };
  const std::string place = shown("kernel") + ": " + shown("transfer");
  if (change["field"].is_null()) return place + (change["old"].is_null() ? " is new" : " is gone");
  return fmt::format("{}: {} was {}, and is {}", place, shown("field"), shown("old"), shown("new"));
}

}  // namespace tdm::descriptors
