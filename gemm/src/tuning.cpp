#include "tdm/gemm/tuning.hpp"

#include <algorithm>
#include <sstream>

#include "io/table.hpp"

namespace tdm::gemm {
namespace {

const char* architecture(target chip) { return chip == target::hopper ? "sm_90" : "gfx1250"; }

std::string in_words(const device_model& device) {
  return std::string(architecture(device.chip)) + " with " + std::to_string(device.compute_units) +
         " compute units";
}

tuning_table::row read_row(const io::table::row& line) {
  if (const std::int64_t found = line.integer("version", 1, INT32_MAX);
      found > tuning_table::version) {
    tdm::detail::refuse(
        "version", found,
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
                  static_cast<input_layout>(line.choice("layout", {"row_major", "preshuffled"}))};
  read.kernel = line.word("kernel");
  if (read.kernel.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") != std::string::npos) {
    throw invalid_argument("kernel is '" + read.kernel +
                           "'; it must be a name such as 16x32x256_fused");
  }
  read.split_k = static_cast<int>(line.integer("split_k", 1, max_splits));
  read.microseconds = line.has("us") ? line.real("us") : 0;
  return read;
}

bool same_choice(const plan& a, const plan& b) {
  return a.kernel_name() == b.kernel_name() && a.splits == b.splits;
}

}  // namespace

tuning_table tuning_table::load(const std::string& path) {
  tuning_table loaded;
  io::table::read(path, {"version", "arch", "cu_count", "m", "n", "k", "kernel"})
      .for_each([&](const io::table::row& line) {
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

void tuning_table::save(const std::string& path) const {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  text << "version,arch,cu_count,M,N,K,batch,format,out_type,layout,kernel,split_k,us\n";
  for (const row& each : rows_) {
    const problem& p = each.problem;
    text << version << ',' << architecture(each.device.chip) << ',' << each.device.compute_units
         << ',' << p.m << ',' << p.n << ',' << p.k << ',' << p.batch << ',' << name_of(p.inputs)
         << ',' << name_of(p.output) << ','
         << (p.layout == input_layout::row_major ? "row_major" : "preshuffled") << ','
         << each.kernel << ',' << each.split_k << ',' << each.microseconds << '\n';
  }
  io::write_file(path, text.str());
}

const tuning_table::row* tuning_table::find(const problem& what, const device_model& device) const {
  const auto found = std::ranges::find_if(
      rows_, [&](const row& each) { return each.problem == what && each.device == device; });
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
  if (!rows_.empty() &&
      std::ranges::none_of(rows_, [&](const row& each) { return each.device == device; })) {
    throw invalid_argument("the tuning table is for " + in_words(rows_[0].device) +
                           ", and this device is " + in_words(device) + "; tune again");
  }
  const row* tuned = find(what, device);
  if (tuned == nullptr) return gemm::make_plan(what, device, how);
  const std::vector<plan> named =
      candidate_plans(what, device, {.split_k = tuned->split_k, .kernel = tuned->kernel});
  if (named.empty() || named[0].splits != tuned->split_k) {
    throw invalid_argument("the tuning table names kernel " + tuned->kernel + " with " +
                           std::to_string(tuned->split_k) +
                           " splits, which this version of tdm does not have; tune again");
  }
  options narrowed = how;
  if (how.split_k == 0 && !how.batch_invariant) narrowed.split_k = tuned->split_k;
  for (plan& allowed : candidate_plans(what, device, narrowed)) {
    if (same_choice(allowed, named[0])) return std::move(allowed);
  }
  return gemm::make_plan(what, device, how);
}

}  // namespace tdm::gemm
