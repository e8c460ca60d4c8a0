#include "tdm/gemm/tuning.hpp"

#include <algorithm>
#include <sstream>

#include "io/output.hpp"
#include "io/table.hpp"

namespace tdm::gemm {
namespace {

// Each is in the order of its enumeration.
const std::vector<std::string_view> layout_words{"row_major", "preshuffled", "kn", "repacked"};
const std::vector<std::string_view> gate_words{"none", "halves", "interleaved"};

const char* architecture(target chip) { return chip == target::hopper ? "sm_90" : "gfx1250"; }

std::string in_words(const device_model& device) {
  return std::string(architecture(device.chip)) + " with " + std::to_string(device.compute_units) +
         " compute units";
}

tuning_table::row read_row(const io::table::row& line) {
  if (const std::int64_t found = line.integer("version", 1, INT32_MAX);
      found > tuning_table::version) {
    refuse("version", found,
           "at most " + std::to_string(tuning_table::version) + "; a newer tdm wrote this table");
  }
  tuning_table::row read;
  read.device = {line.choice("arch", {"gfx1250", "sm_90"}) == 0 ? target::gfx1250 : target::hopper,
                 static_cast<int>(line.integer("cu_count", 1, 65536))};
  read.problem = {line.integer("m", 1, max_extent),
                  line.integer("n", 1, max_extent),
                  line.integer("k", 1, max_extent),
                  line.integer("batch", 1, max_extent),
                  format_named(line.word("format")),
                  type_named(line.word("out_type")),
                  static_cast<input_layout>(line.choice("layout", layout_words))};
  if (line.has("gate")) read.problem.gate = static_cast<gating>(line.choice("gate", gate_words));
  read.kernel = line.word("kernel");
  if (read.kernel.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    throw invalid_argument("kernel is " + io::quoted(read.kernel) +
                           "; it must be a name such as 16x32x256_fused");
  }
  read.split_k = static_cast<int>(line.integer("split_k", 1, max_splits));
  read.microseconds = line.has("us") ? line.real("us") : 0;
  read.device.modelled = !line.has("us") && line.has("estimated_us");
  if (read.device.modelled) read.microseconds = line.real("estimated_us");
  return read;
}

/// A row stands for a chip and its size, whatever else is known of the device.
bool same_device(const device_model& a, const device_model& b) {
  return a.chip == b.chip && a.compute_units == b.compute_units;
}

/// Compares what a row has columns for.
bool same_problem(const problem& a, const problem& b) {
  const auto columns = [](const problem& p) {
    return std::tie(p.m, p.n, p.k, p.batch, p.inputs, p.output, p.layout, p.gate);
  };
  return columns(a) == columns(b);
}

/// Whether the name starts with the tile of a released kernel. Tiles are only ever added here.
bool was_released(target chip, std::string_view kernel) {
  constexpr std::string_view gfx1250[] = {"16x32x256",  "32x32x256",   "64x64x128", "128x128x128",
                                          "256x256x64", "128x128x256", "16x64x256", "64x128x256"};
  constexpr std::string_view hopper[] = {
      "16x64x128",  "16x64x256",  "32x64x128",  "32x64x256",  "48x64x128",  "96x64x128",
      "160x64x64",  "64x16x256",  "64x32x128",  "64x32x256",  "64x48x128",  "64x64x64",
      "64x64x128",  "64x96x128",  "64x128x128", "128x32x128", "128x48x128", "128x64x128",
      "128x80x64",  "128x96x64",  "128x112x64", "128x128x64", "128x160x64", "128x192x64",
      "128x224x64", "128x256x64", "32x32x128",  "16x128x128", "16x128x256", "32x128x128",
      "32x128x256", "64x64x256",  "64x256x256"};
  const std::string_view tile = kernel.substr(0, kernel.find('_'));
  const std::string_view rest = kernel.substr(tile.size());
  const bool known_variant = rest.empty() || rest == "_fused" || rest.starts_with("_multicast") ||
                             (chip == target::hopper && rest.starts_with("_n"));
  return known_variant && (chip == target::hopper ? std::ranges::count(hopper, tile)
                                                  : std::ranges::count(gfx1250, tile)) != 0;
}

}  // namespace

tuning_table tuning_table::load(const std::string& path) {
  tuning_table loaded;
  io::table::read(path, {"version", "arch", "cu_count", "m", "n", "k", "kernel"})
      .for_each([&](const io::table::row& line) {
        if (line.is_summary()) return;
        const row read = read_row(line);
        const row* earlier = loaded.find(read.problem, read.device);
        if (earlier != nullptr &&
            (earlier->kernel != read.kernel || earlier->split_k != read.split_k)) {
          throw invalid_argument(
              "an earlier row has another choice for the same problem and device; keep one");
        }
        loaded.add(read);
      });
  return loaded;
}

tuning_table tuning_table::load_rows(const std::string& path) {
  tuning_table loaded = load(path);
  if (loaded.rows_.empty())
    throw invalid_argument("the tuning table " + io::display_name(path) +
                           " has a header, but no rows");
  return loaded;
}

void tuning_table::save(const std::string& path) const {
  io::require_output(path, io::outputs::tuning_table);
  std::ostringstream text;
  text.imbue(std::locale::classic());
  const bool has_gates =
      std::ranges::any_of(rows_, [](const row& each) { return each.problem.gate != gating::none; });
  const bool has_estimates =
      std::ranges::any_of(rows_, [](const row& each) { return each.device.modelled; });
  text << "version,arch,cu_count,M,N,K,batch,format,out_type,layout,kernel,split_k,us"
       << (has_estimates ? ",estimated_us" : "") << (has_gates ? ",gate\n" : "\n");
  for (const row& each : rows_) {
    const problem& p = each.problem;
    text << version << ',' << architecture(each.device.chip) << ',' << each.device.compute_units
         << ',' << p.m << ',' << p.n << ',' << p.k << ',' << p.batch << ',' << name_of(p.inputs)
         << ',' << name_of(p.output) << ',' << layout_words[static_cast<int>(p.layout)] << ','
         << each.kernel << ',' << each.split_k << (each.device.modelled ? ",," : ",")
         << each.microseconds;
    if (has_estimates && !each.device.modelled) text << ',';
    if (has_gates) text << ',' << gate_words[static_cast<int>(p.gate)];
    text << '\n';
  }
  io::write_file(path, text.str());
}

const tuning_table::row* tuning_table::find(const problem& what, const device_model& device) const {
  const auto found = std::ranges::find_if(rows_, [&](const row& each) {
    return same_problem(each.problem, what) && same_device(each.device, device);
  });
  return found == rows_.end() ? nullptr : &*found;
}

void tuning_table::add(const row& measured) {
  if (const row* earlier = find(measured.problem, measured.device)) {
    rows_[earlier - rows_.data()] = measured;
  } else {
    rows_.push_back(measured);
  }
}

plan tuning_table::make_plan(const problem& what, const device_model& device,
                             const options& how) const {
  if (!rows_.empty() && std::ranges::none_of(rows_, [&](const row& each) {
        return same_device(each.device, device);
      })) {
    throw invalid_argument("the tuning table is for " + in_words(rows_[0].device) +
                           ", and this device is " + in_words(device) + "; tune again");
  }
  const row* tuned = find(what, device);
  if (tuned == nullptr) return gemm::make_plan(what, device, how);
  options narrowed = how;
  if (how.split_k == 0 && !how.batch_invariant) narrowed.split_k = tuned->split_k;
  if (how.kernel.empty()) narrowed.kernel = tuned->kernel;
  const auto is_tuned = [&](const plan& each) {
    return each.kernel_name() == tuned->kernel && each.splits == tuned->split_k;
  };
  for (plan& allowed : candidate_plans(what, device, narrowed)) {
    allowed.asked.kernel = how.kernel;
    if (is_tuned(allowed)) return std::move(allowed);
  }
  if (!was_released(device.chip, tuned->kernel) &&
      candidate_plans(tuned->problem, tuned->device, {.kernel = tuned->kernel}).empty()) {
    throw invalid_argument("the tuning table names kernel " + tuned->kernel +
                           ", which this version of tdm does not have; tune again");
  }
  return gemm::make_plan(what, device, how);
}

}  // namespace tdm::gemm
