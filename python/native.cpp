// The native half of the Python package. It takes addresses; python/tdm checks what they stand for.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <mutex>

#include "backends/backend.hpp"
#include "descriptors/check.hpp"
#include "tdm/gemm/shuffle.hpp"
#include "tdm/gemm/tuning.hpp"
#include "tdm/version.hpp"

namespace {

namespace nb = nanobind;
using namespace nb::literals;
using namespace tdm;

using host_bytes = nb::ndarray<std::uint8_t, nb::c_contig, nb::device::cpu>;
using const_bytes = nb::ndarray<const std::uint8_t, nb::c_contig, nb::device::cpu>;
/// An address, a pitch and a batch pitch.
using strided = std::array<std::int64_t, 3>;

void* pointer(std::int64_t address) { return reinterpret_cast<void*>(address); }

/// A plan and the device that it is for.
class product {
 public:
  product(backends::backend& device, const std::array<std::int64_t, 4>& sizes,
          const std::string& format, const std::string& output, const gemm::options& how,
          const std::string& table)
      : device_(device) {
    const gemm::problem what{sizes[0],
                             sizes[1],
                             sizes[2],
                             sizes[3],
                             gemm::format_named(format),
                             gemm::type_named(output)};
    chosen_ = (table.empty() ? gemm::tuning_table{} : gemm::tuning_table::load_rows(table))
                  .make_plan(what, device_.model(), how);
  }

  [[nodiscard]] const gemm::plan& chosen() const { return chosen_; }

  void run(int ordinal, const strided& a, const strided& b, const strided& c, std::int64_t bias,
           const std::string& bias_type, std::int64_t scratch, std::int64_t stream) const {
    device_.select(ordinal);
    device_.run(chosen_,
                {{pointer(a[0]), a[1], a[2]},
                 {pointer(b[0]), b[1], b[2]},
                 {pointer(c[0]), c[1], c[2]},
                 {pointer(bias), gemm::type_named(bias_type)}},
                {pointer(scratch), chosen_.workspace_bytes}, pointer(stream));
  }

  /// For dense host arrays. `c` is written only if all went well.
  void run_copies(const const_bytes& a, const const_bytes& b, const host_bytes& c,
                  const const_bytes& bias) const {
    static std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    const auto upload = [&](const const_bytes& from) {
      if (from.size() == 0) return std::shared_ptr<void>();
      std::shared_ptr<void> memory = device_.allocate(from.size());
      device_.copy(memory.get(), from.data(), from.size());
      return memory;
    };
    const std::shared_ptr<void> held[] = {upload(a), upload(b), device_.allocate(c.size()),
                                          upload(bias), device_.allocate(chosen_.workspace_bytes)};
    device_.run(chosen_, {{held[0].get()}, {held[1].get()}, {held[2].get()}, {held[3].get()}},
                {held[4].get(), chosen_.workspace_bytes}, nullptr);
    device_.synchronize();
    device_.copy(c.data(), held[2].get(), c.size());
  }

 private:
  backends::backend& device_;
  gemm::plan chosen_;
};

void bind_gemm(nb::module_& m) {
  nb::class_<product>(m, "Product")
      .def(
          "__init__",
          [](product* self, const std::string& device, int ordinal,
             const std::array<std::int64_t, 4>& sizes, const std::string& format,
             const std::string& output, int split_k, std::optional<bool> fused,
             bool batch_invariant, bool clusters, const std::string& table) {
            gemm::options how{
                .split_k = split_k, .batch_invariant = batch_invariant, .clusters = clusters};
            if (fused) how.reduce = *fused ? gemm::reduction::fused : gemm::reduction::workspace;
            backends::backend& opened = backends::open_backend(device);
            opened.select(ordinal);
            new (self) product(opened, sizes, format, output, how, table);
          },
          "device"_a, "ordinal"_a, "sizes"_a, "format"_a, "output"_a, "split_k"_a, "fused"_a.none(),
          "batch_invariant"_a, "clusters"_a, "table"_a)
      .def_prop_ro("workspace_bytes",
                   [](const product& self) { return self.chosen().workspace_bytes; })
      .def("run", &product::run)
      .def("run_copies", &product::run_copies, nb::call_guard<nb::gil_scoped_release>());
}

/// The enumerations come as their numbers.
void bind_formats(nb::module_& m) {
  m.def("quantise",
        [](const nb::ndarray<const float, nb::ndim<2>, nb::c_contig, nb::device::cpu>& values,
           const host_bytes& elements, const host_bytes& scales, int element, int scale, int block,
           int scale_rule, int ties, float factor) {
          gemm::quantise(
              {static_cast<gemm::element_format>(element),
               static_cast<gemm::scale_format>(scale),
               block,
               {static_cast<gemm::scale_rule>(scale_rule), static_cast<gemm::tie_rule>(ties)},
               factor},
              {values.data(), gemm::data_type::f32, static_cast<std::int64_t>(values.shape(0)),
               static_cast<std::int64_t>(values.shape(1)), elements.data(), scales.data()});
        });
  m.def("reorder", [](bool to_shuffled, int layout, const const_bytes& data, std::int64_t rows,
                      std::int64_t columns) {
    const std::vector<std::uint8_t> out = (to_shuffled ? gemm::shuffle : gemm::unshuffle)(
        static_cast<gemm::shuffle_layout>(layout), {data.data(), data.size()}, rows, columns);
    return nb::bytearray(out.data(), out.size());
  });
}

descriptors::descriptor_entry only_descriptor(const std::string& text) {
  const descriptors::descriptor_file file = descriptors::parse_descriptors(text);
  detail::require_range<std::size_t>("the number of descriptors", file.entries.size(), 1, 1);
  if (!file.ignored_keys.empty())
    throw invalid_argument("there is no key '" + file.ignored_keys[0] + "'");
  return file.entries[0];
}

/// Descriptors come and go as text.
void bind_descriptors(nb::module_& m) {
  m.def("encode", [](const std::string& text) {
    return descriptors::to_json(descriptors::words_of(only_descriptor(text))).dump();
  });
  m.def("decode", [](const std::string& text) {
    return descriptors::to_json(decode(descriptors::words_of(only_descriptor(text)))).dump();
  });
  m.def(
      "check",
      [](const std::string& text, const std::string& cluster, std::optional<bool> store,
         bool early_silicon) {
        validation_context context{.early_silicon = early_silicon};
        if (!cluster.empty()) context.cluster_size = descriptors::parse_cluster(cluster);
        if (store) context.way = *store ? direction::store : direction::load;
        return descriptors::findings_of(only_descriptor(text), context).dump();
      },
      "text"_a, "cluster"_a, "store"_a.none(), "early_silicon"_a);
}

}  // namespace

NB_MODULE(_native, m) {
  m.attr("version") = TDM_VERSION;
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const invalid_argument& problem) {
      PyErr_SetString(PyExc_ValueError, problem.what());
    }
  });
  bind_gemm(m);
  bind_formats(m);
  bind_descriptors(m);
}
