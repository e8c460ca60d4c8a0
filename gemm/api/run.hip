// Finds the kernel for a call, loads it if need be, and launches it.
#include <algorithm>
#include <atomic>
#include <mutex>
#include <shared_mutex>

#include "gemm/api/on_demand.hpp"
#include "gemm/compile/loader.hpp"
#include "tdm/gemm/norm.hpp"
#include "tdm/runtime.hpp"

namespace tdm::gemm::detail {
namespace {

compile::architecture current_architecture() {
  if (current_target == target::hopper) return compile::architecture::sm_90;
  return tdm::current_device().needs_strict_code ? compile::architecture::gfx1250_strict
                                                 : compile::architecture::gfx1250;
}

const void* load_onto_device(const compile::outcome& compiled) {
  const compile::loaded_function loaded = compile::load(compiled);
  // A runtime copies a kernel to the device when it is first used, which may allocate and wait.
  for (const void* kernel : loaded.new_kernels) {
    TDM_RUNTIME(FuncAttributes) unused{};
    if (TDM_RUNTIME(FuncGetAttributes)(&unused, kernel) != TDM_RUNTIME(Success))
      static_cast<void>(TDM_RUNTIME(GetLastError)());
  }
  return loaded.address;
}

/// The kernels that this process has asked for. Looking one up never waits for a compiler.
class kernel_table {
 public:
  struct entry {
    kernel_spec spec;
    compile::architecture architecture;
    std::uint64_t epilogue;
    launcher launch;            ///< Null if the kernel could not be had, or must not run.
    std::string failure;        ///< Why not.
    bool uses_scratch = false;  ///< Whether it must not run, since it has scratch memory.
  };

  static kernel_table& only() {
    // Never destroyed, since a kernel may be launched while the process exits.
    static auto& table = *new kernel_table;
    return table;
  }

  /// Null if it was never asked for.
  const entry* find(const kernel_spec& spec, const user_epilogue* epilogue = nullptr) {
    const compile::architecture architecture = current_architecture();
    const std::shared_lock lock(reading_);
    for (const entry* each : entries_) {
      if (each->spec == spec && each->architecture == architecture &&
          each->epilogue == (epilogue != nullptr ? epilogue->number : 0))
        return each;
    }
    return nullptr;
  }

  void load(std::span<const kernel_spec> specs, bool may_compile,
            const user_epilogue* epilogue = nullptr) {
    const auto is_known = [&](const kernel_spec& spec) { return find(spec, epilogue) != nullptr; };
    if (std::all_of(specs.begin(), specs.end(), is_known)) return;
    const std::scoped_lock one_at_a_time(loading_);
    std::vector<kernel_spec> wanted;
    std::vector<compile::source> sources;
    for (const kernel_spec& spec : specs) {
      if (is_known(spec) || std::find(wanted.begin(), wanted.end(), spec) != wanted.end()) continue;
      wanted.push_back(spec);
      sources.push_back(source_of(spec, epilogue));
    }
    const compile::architecture architecture = current_architecture();
    const std::vector<compile::outcome> outcomes =
        compile::obtain(sources, architecture, {.may_compile = may_compile});
    // This comes after the compiler, since the file may have been saved while that ran.
    if (epilogue != nullptr) epilogue->require_unchanged();
    for (std::size_t i = 0; i < wanted.size(); ++i) {
      // Nothing stands in for a user's epilogue. Its failure is not kept, so the next call retries.
      if (epilogue != nullptr && !outcomes[i].found) {
        throw invalid_argument("cannot compile the GEMM with " + epilogue->type + ": " +
                               outcomes[i].failure);
      }
      entry made{wanted[i], architecture, epilogue != nullptr ? epilogue->number : 0, nullptr,
                 outcomes[i].failure};
      if (outcomes[i].found) choose_launcher(made, outcomes[i], may_compile, epilogue);
      const std::scoped_lock lock(reading_);
      entries_.push_back(new entry(std::move(made)));
    }
  }

  launcher launcher_of(const kernel_spec& spec, const user_epilogue* epilogue = nullptr) {
    const entry* const found = find(spec, epilogue);
    return found != nullptr ? found->launch : nullptr;
  }

  launcher load_one(const kernel_spec& spec, bool may_compile) {
    load({&spec, 1}, may_compile);
    return launcher_of(spec);
  }

 private:
  /// On gfx1250 a kernel with scratch memory is reported to hang, and whether it has any depends on
  /// the user's compiler. The general kernel replaces a specialised one that has some. Any other
  /// kernel with scratch gets no launcher on a real card; the simulator runs it, and reports it.
  void choose_launcher(entry& made, const compile::outcome& compiled, bool may_compile,
                       const user_epilogue* epilogue) {
    const auto& own = *static_cast<const compiled_kernel*>(load_onto_device(compiled));
    const std::size_t scratch = current_target == target::gfx1250 ? own.scratch_bytes() : 0;
    if (scratch != 0 && made.spec.stores != store_kind::any) {
      const kernel_spec general = made.spec.general();
      load({&general, 1}, may_compile, epilogue);
      made.launch = launcher_of(general, epilogue);
      if (made.launch != nullptr) return;
    }
    if (scratch == 0 || tdm::current_device().is_simulator()) {
      made.launch = own.launch;
      return;
    }
    made.uses_scratch = true;
    made.failure = "it uses " + std::to_string(scratch) +
                   " bytes of scratch memory a lane, and a gfx1250 is reported to hang with any";
  }

  std::recursive_mutex loading_;
  std::shared_mutex reading_;
  std::vector<const entry*> entries_;
};

void require_own_device(const plan& chosen) {
  require_supported_device();
  if (chosen.device.chip != current_target)
    throw invalid_argument("the plan was made for another device; make it with current_device()");
}

/// Reports a kernel that could not be had. If another kernel stands in for it, this warns once, and
/// otherwise it throws.
void report_missing(const plan& chosen, const kernel_table::entry& wanted, bool has_stand_in) {
  static std::atomic<bool> warned = false;
  if (has_stand_in && warned.exchange(true)) return;
  const std::string missing =
      "kernel " + chosen.kernel_name() + " for " + name_of(chosen.problem.inputs) +
      (wanted.uses_scratch ? " is not run: " : " is in no pack or cache, and was not compiled: ") +
      wanted.failure;
  if (!has_stand_in) throw invalid_argument(missing);
  std::fprintf(stderr, "tdm: warning: %s. Slower kernels with the same results stand in%s.\n",
               missing.c_str(), wanted.uses_scratch ? "" : "; `tdm compile` makes a pack");
}

/// Calls `use` with the same call, moved to the plan that stands in for its own.
template <class Use>
void with_stand_in(const call& what, Use use) {
  const plan other = stand_in_for(what.chosen, what.experts != nullptr);
  if (what.experts == nullptr) return use(what.with(other));
  experts_plan whole = *what.experts;
  whole.product = other;
  use(checked_call(whole, what.data, *what.routes, what.scratch, what.stream));
}

/// The same, but only if the plan's own tile cannot load the call's operands.
template <class Use>
void with_fitting_tile(const call& what, Use use) {
  require_own_device(what.chosen);
  can_load_operands(general_spec(what.chosen, what.experts != nullptr), what)
      ? use(what)
      : with_stand_in(what, use);
}

enum class wanted_kernel : std::uint8_t {
  specialised,
  loaded,  ///< The specialised one if it is loaded, and else the general one.
  general,
};

/// What to do with a call.
struct request {
  wanted_kernel wanted = wanted_kernel::specialised;
  bool only_loads = false;
  const user_epilogue* epilogue = nullptr;
  const void* functor = nullptr;

  void start(launcher launch, const call* parts) const {
    if (!only_loads) launch(parts, functor);
  }

  /// The best kernel for these calls, which are one for each of the plan's weights.
  [[nodiscard]] kernel_spec kernel_for(const plan& chosen, std::span<const call> parts) const {
    const kernel_spec general = general_spec(chosen, parts[0].experts != nullptr);
    const call_form form = call_form::of(parts[0]);
    const auto has_that_form = [&](const call& each) { return call_form::of(each) == form; };
    if (wanted == wanted_kernel::general ||
        !std::all_of(parts.begin() + 1, parts.end(), has_that_form))
      return general;
    const kernel_spec exact = specialised(general, chosen, form);
    // A functor of any length would be unrolled over all of a lane's sums, so large tiles keep the
    // loop.
    const bool suits_functor =
        exact.stores == store_kind::partials ||
        (exact.stores == store_kind::plain && exact.tile.m * exact.tile.n <= 128 * 64);
    return epilogue == nullptr || suits_functor ? exact : general;
  }
};

launcher compiled_with_functor(const kernel_spec& spec, const user_epilogue& epilogue) {
  kernel_table& table = kernel_table::only();
  table.load({&spec, 1}, true, &epilogue);
  const kernel_table::entry* const found = table.find(spec, &epilogue);
  if (found->launch == nullptr)
    throw invalid_argument("will not run the GEMM with " + epilogue.type + ": " + found->failure);
  return found->launch;
}

/// Chooses the call's specialised kernel, unless the call would have to wait for a compiler for it
/// while the plan's general kernel is already loaded.
kernel_spec exact_or_general(const kernel_spec& exact, const kernel_spec& general,
                             wanted_kernel wanted) {
  kernel_table& table = kernel_table::only();
  // A plan from `candidate_plans` was never loaded, and may as well get the faster kernel.
  const bool must_not_wait = wanted == wanted_kernel::loaded && table.find(general) != nullptr;
  return must_not_wait && table.launcher_of(exact) == nullptr ? general : exact;
}

/// Launches a product with one weight and no norm, on a slower kernel if its own cannot be had.
void launch_lone_product(const call& what, const request& how) {
  kernel_table& table = kernel_table::only();
  with_fitting_tile(what, [&](const call& fitting) {
    const kernel_spec exact = how.kernel_for(fitting.chosen, {&fitting, 1});
    if (const launcher launch = table.launcher_of(exact, how.epilogue))
      return how.start(launch, &fitting);
    if (how.epilogue != nullptr)
      return how.start(compiled_with_functor(exact, *how.epilogue), &fitting);
    const kernel_spec general = general_spec(fitting.chosen, fitting.experts != nullptr);
    const kernel_spec next = exact_or_general(exact, general, how.wanted);
    if (const launcher launch = table.load_one(next, true)) return how.start(launch, &fitting);

    const auto use_slower = [&](launcher launch, const call& moved) {
      report_missing(what.chosen, *table.find(next), launch != nullptr);
      how.start(launch, &moved);
    };
    if (const launcher launch = table.load_one(general, false)) return use_slower(launch, fitting);
    with_stand_in(fitting, [&](const call& moved) {
      use_slower(table.load_one(general_spec(moved.chosen, moved.experts != nullptr), false),
                 moved);
    });
  });
}

/// Launches the one kernel that does all of a call with a norm or with several weights. Returns
/// false if the call does not suit it, or if it cannot be had. With `only_if_loaded`, it is not
/// looked for beyond this process.
bool launch_joint(const call& what, std::span<const call> parts, const request& how,
                  bool only_if_loaded) {
  const kernel_spec general = general_spec(what.chosen, false);
  const auto is_loadable = [&](const call& part) { return can_load_operands(general, part); };
  if (!std::all_of(parts.begin(), parts.end(), is_loadable)) return false;
  kernel_table& table = kernel_table::only();
  const kernel_spec exact = how.kernel_for(what.chosen, parts);
  launcher launch = table.launcher_of(exact, how.epilogue);
  if (launch == nullptr && how.epilogue != nullptr) {
    launch = compiled_with_functor(exact, *how.epilogue);
  } else if (launch == nullptr) {
    const kernel_spec next = exact_or_general(exact, general, how.wanted);
    launch = only_if_loaded ? table.launcher_of(next) : table.load_one(next, true);
    if (launch == nullptr && !only_if_loaded) report_missing(what.chosen, *table.find(next), true);
  }
  if (launch != nullptr) how.start(launch, parts.data());
  return launch != nullptr;
}

void launch_call(const call& what, const request& how, bool only_loaded_joint = false) {
  const problem& p = what.chosen.problem;
  if (p.is_lone_product()) return launch_lone_product(what, how);
  require_own_device(what.chosen);
  const calls_of_parts several(what);
  const std::span<const call> parts = p.part_count() == 0 ? std::span(&what, 1) : several.calls();
  const bool fuses = fuses_norm(what.chosen);
  if ((!p.norm || (fuses && can_fuse_norm(what))) &&
      launch_joint(what, parts, how, only_loaded_joint))
    return;
  if (!p.norm) {
    for (const call& part : parts) launch_lone_product(part, how);
    return;
  }
  const call_after_norm after(what);
  // A kernel that is missing must be reported before anything is launched.
  const bool must_not_wait = fuses && how.wanted == wanted_kernel::loaded;
  launch_call(after.rest(), {how.wanted, true, how.epilogue}, must_not_wait);
  if (how.only_loads) return;
  p.inputs.a == element_format::f16 ? launch_norm<f16>(what, after)
                                    : launch_norm<bf16>(what, after);
  launch_call(after.rest(), how, must_not_wait);
}

void launch_call(const call& what) {
  const bool was_loaded = what.chosen.device.loader != nullptr;
  launch_call(what, {was_loaded ? wanted_kernel::loaded : wanted_kernel::specialised});
}

/// A plan may be meant for a kernel in the caller's own file, so a kernel that cannot be had is an
/// error only when it is to run.
void load_for_plan(const plan& chosen, bool for_experts) {
  std::vector<kernel_spec> specs = general_kernels(chosen, for_experts);
  if (!for_experts && chosen.problem.gate == gating::none)
    specs.push_back(usual_kernel(chosen, false, call_form::plain(chosen)));
  kernel_table& table = kernel_table::only();
  table.load(specs, true);
  const plan lone = lone_product_of(chosen);
  if (table.launcher_of(general_spec(lone, for_experts)) == nullptr)
    table.load_one(general_spec(stand_in_for(lone, for_experts), for_experts), false);
}

}  // namespace

template <target Chip>
void on_demand<Chip>::load_kernels(std::span<const kernel_spec> specs) {
  require_supported_device();
  kernel_table::only().load(specs, true);
}

template <target Chip>
kernel_spec on_demand<Chip>::kernel_for(const call& what, bool is_specialised) {
  kernel_spec spec;
  with_fitting_tile(what, [&](const call& fitting) {
    spec = general_spec(fitting.chosen, fitting.experts != nullptr);
    if (is_specialised) spec = specialised(spec, fitting.chosen, call_form::of(fitting));
  });
  return spec;
}

template <target Chip>
void on_demand<Chip>::run_general(const call& what) {
  launch_call(what, {wanted_kernel::general});
}

template <target Chip>
const void* on_demand<Chip>::load_function(const compile::source& what) {
  require_supported_device();
  const compile::outcome compiled = compile::obtain({&what, 1}, current_architecture())[0];
  if (!compiled.found)
    throw invalid_argument("cannot compile " + what.file + ": " + compiled.failure);
  return load_onto_device(compiled);
}

template <target Chip>
void on_demand<Chip>::run(const call& what, const user_epilogue& epilogue, const void* functor) {
  launch_call(what, {.epilogue = &epilogue, .functor = functor});
}

template struct on_demand<current_target>;

}  // namespace tdm::gemm::detail

namespace tdm::gemm {

template <target Chip>
device_model library<Chip>::current_device() {
  require_supported_device();
  const device_properties& device = tdm::current_device();
  return {.chip = Chip,
          .compute_units = device.compute_units,
          .clusters = device.clusters,
          .loader = detail::load_for_plan};
}

template <target Chip>
void library<Chip>::load(const plan& chosen, const arguments& like, workspace scratch) {
  detail::launch_call(checked_call(chosen, like, scratch), {.only_loads = true});
}

template <target Chip>
void library<Chip>::run(const plan& chosen, const arguments& data, workspace scratch,
                        void* stream) {
  detail::launch_call(checked_call(chosen, data, scratch, stream));
}

template <target Chip>
void experts_library<Chip>::load(const experts_plan& chosen, const arguments& like,
                                 const routing& routes, workspace scratch) {
  if (chosen.problem.tokens != 0)
    detail::launch_call(checked_call(chosen, like, routes, scratch), {.only_loads = true});
}

template <target Chip>
void experts_library<Chip>::run(const experts_plan& chosen, const arguments& data,
                                const routing& routes, workspace scratch, void* stream) {
  if (chosen.problem.tokens != 0)
    detail::launch_call(checked_call(chosen, data, routes, scratch, stream));
}

template device_model library<current_target>::current_device();
template void library<current_target>::load(const plan&, const arguments&, workspace);
template void library<current_target>::run(const plan&, const arguments&, workspace, void*);
template struct experts_library<current_target>;

}  // namespace tdm::gemm
