#include "python/own_kernels.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <sstream>

namespace tdm::python {
namespace {

using detail::exports::entry;
using detail::exports::kind;
using detail::exports::parameter;
using detail::exports::value;

/// Each compiler has its own flags, which can lead it to other headers.
std::string current_key(const compile::source& source) {
  return compile::digest(compile::key_of(source, compile::architecture::gfx1250) +
                         compile::key_of(source, compile::architecture::sm_90));
}

/// One argument on its way to a parameter.
struct argument {
  const char* callee;
  const std::string& name;
  const parameter& wanted;
  nb::handle given;

  [[nodiscard]] std::string complaint(std::string_view found, std::string_view rule) const {
    return fmt::format("{} of {} {}; it must {}", name, callee, found, rule);
  }

  [[noreturn]] void refuse_type(const char* rule) const {
    const nb::str type(given.type().attr("__name__"));
    throw nb::type_error(complaint(fmt::format("is a {}", type.c_str()), rule).c_str());
  }

  [[noreturn]] void refuse_value(std::string_view rule) const {
    throw invalid_argument(complaint(fmt::format("is {}", nb::repr(given).c_str()), rule));
  }

  [[nodiscard]] array_layout checked_array() const {
    if (!is_array(given)) refuse_type("be a PyTorch tensor or a NumPy array");
    if (const std::string& type = type_name_of(given);
        *wanted.element != 0 && type != wanted.element)
      throw nb::type_error(complaint("is " + type, fmt::format("be {}", wanted.element)).c_str());
    if (is_numpy_array(given)) {
      if (!nb::cast<bool>(given.attr("flags").attr("aligned")))
        throw invalid_argument(complaint("is not aligned", "lie at multiples of its element size"));
      if (wanted.is_written && !nb::cast<bool>(given.attr("flags").attr("writeable")))
        throw invalid_argument(complaint("is read-only", "be writeable"));
    }
    array_layout layout(given);
    const auto require = [&](bool holds, const char* rule) {
      if (holds) return;
      throw invalid_argument(
          complaint(fmt::format("has shape ({}) and strides ({})", fmt::join(layout.shape, ", "),
                                fmt::join(layout.pitch, ", ")),
                    fmt::format(fmt::runtime(rule), wanted.rank)));
    };
    if (wanted.takes == kind::pointer) {
      require(layout.is_contiguous, "be contiguous, since the C++ takes only a pointer");
    } else {
      require(std::ssize(layout.shape) == wanted.rank, "have rank {}");
      require(layout.pitch.back() == 1, "be contiguous along its last dimension");
      require(std::ranges::min(layout.pitch) >= 0, "have no negative stride");
      require(!wanted.is_written || std::ranges::min(layout.pitch) > 0,
              "have no stride of 0, since it is written");
    }
    return layout;
  }

  [[nodiscard]] value scalar() const {
    value made{.is_given = true};
    if (is_array(given)) refuse_type("be a plain Python value");
    if (wanted.takes == kind::boolean) {
      if (!nb::isinstance<nb::bool_>(given)) refuse_type("be True or False");
      made.integer = given.ptr() == Py_True ? 1 : 0;
    } else if (wanted.takes == kind::integer) {
      if (PyIndex_Check(given.ptr()) == 0) refuse_type("be an int");
      if (!nb::try_cast(given, made.integer) || made.integer < wanted.lowest ||
          made.integer > wanted.highest)
        refuse_value(fmt::format("be {} to {}", wanted.lowest, wanted.highest));
    } else if (wanted.takes == kind::real) {
      if (!nb::try_cast(given, made.real)) refuse_type("be a number");
      if (std::isfinite(made.real) && std::abs(made.real) > FLT_MAX &&
          std::string_view(wanted.element) == "float32")
        refuse_value("fit in float32");
    } else if (!nb::try_cast(given, made.text)) {
      refuse_type("be a str");
    } else if (wanted.takes == kind::overlap) {
      made.integer = static_cast<int>(overlap_named(name.c_str(), made.text));
    }
    return made;
  }
};

std::vector<own_export> load_exports(const own_file& file, const std::string& backend) {
  const nb::gil_scoped_release other_threads_may_run;
  file.require_unchanged();
  const device where({backend, 0});
  const void* const list = where.backend->load_function(file.source());
  std::vector<own_export> exports;
  for (const entry* each = reinterpret_cast<const entry* (*)()>(const_cast<void*>(list))();
       each != nullptr; each = each->previous) {
    std::string names = each->parameter_names;
    std::ranges::replace(names, ',', ' ');
    std::istringstream words(names);
    exports.push_back({file, where, each, {std::istream_iterator<std::string>(words), {}}});
  }
  return exports;
}

/// For each parameter: its name, its type in the schema of a PyTorch operator, whether it is
/// written, and whether it may be None.
nb::list parameters_of(const own_export& self) {
  constexpr const char* types[] = {"Tensor", "Tensor", "SymInt", "bool", "float", "str", "str"};
  nb::list all;
  for (const parameter& each : std::span(self.entry->parameters, self.entry->parameter_count)) {
    if (each.takes == kind::stream) continue;
    all.append(nb::make_tuple(self.names[all.size()], types[static_cast<int>(each.takes)],
                              each.is_written, each.is_optional));
  }
  return all;
}

void call(const own_export& self, const nb::tuple& given, int ordinal, std::uintptr_t stream) {
  device where = self.where;
  where.ordinal = ordinal;
  call_memory memory(where);
  const own_arguments arguments(self, given, memory, reinterpret_cast<void*>(stream));
  memory.run([&] { arguments.use(); });
}

}  // namespace

own_file::own_file(const std::string& path, const std::string& settings,
                   const std::string& definitions)
    // The headers come first, so that a definition such as N or T cannot reach into them.
    : source_{settings +
                  "#include \"pipeline/pipeline.hpp\"\n#include \"tdm/math.hpp\"\n"
                  "#include \"tdm/python.hpp\"\n#include \"tdm/tdm.hpp\"\n" +
                  definitions,
              "&tdm::detail::exports::list", path},
      key_(current_key(source_)) {}

void own_file::require_unchanged() const {
  if (current_key(source_) != key_) {
    throw invalid_argument(source_.file + " or a file that it includes has changed since " +
                           "tdm.compile read it; call that again");
  }
}

gemm::detail::user_epilogue own_export::as_epilogue() const {
  return {"#define TDM_DETAIL_ONLY_EPILOGUES\n" + file.source().prologue, file.source().file,
          entry->name, reinterpret_cast<std::uintptr_t>(entry),
          [this] { file.require_unchanged(); }};
}

own_arguments::own_arguments(const own_export& callee, const nb::tuple& given, call_memory& memory,
                             void* stream)
    : entry_(*callee.entry), values_(entry_.parameter_count) {
  require_range("the number of arguments", given.size(), callee.names.size(), callee.names.size());
  layouts_.reserve(values_.size());
  for (std::size_t i = 0, next = 0; i < values_.size(); ++i) {
    const parameter& wanted = entry_.parameters[i];
    if (wanted.takes == kind::stream) {
      values_[i].address = stream;
      continue;
    }
    const argument each{entry_.name, callee.names[next], wanted, given[next]};
    ++next;
    if (wanted.is_optional && each.given.is_none()) continue;
    if (wanted.takes == kind::tensor || wanted.takes == kind::pointer) {
      const array_layout& layout = layouts_.emplace_back(each.checked_array());
      values_[i] = {true, nullptr, layout.shape.data(), layout.pitch.data()};
      memory.add(values_[i].address, each.given, wanted.is_written);
    } else {
      values_[i] = each.scalar();
    }
  }
}

std::vector<char> own_arguments::use() const {
  std::vector<char> functor(entry_.functor_bytes);
  entry_.use(values_.data(), functor.data());
  return functor;
}

void bind_own_kernels(nb::module_& module) {
  module.def("default_backend", backends::default_device);
  nb::class_<own_file>(module, "File")
      .def(nb::init<const std::string&, const std::string&, const std::string&>())
      .def_prop_ro("key", &own_file::key)
      .def("load", load_exports);
  nb::class_<own_export>(module, "Export")
      .def_prop_ro("name", [](const own_export& self) { return self.entry->name; })
      .def_prop_ro("is_epilogue",
                   [](const own_export& self) { return self.entry->functor_bytes != 0; })
      .def_prop_ro("stores_itself",
                   [](const own_export& self) { return self.entry->stores_itself; })
      .def_prop_ro("parameters", parameters_of)
      .def("call", call);
}

}  // namespace tdm::python
