#include "gemm/api/kernel_sources.hpp"

#include <sstream>

namespace tdm::gemm::detail {
namespace {

/// Writes the values of an initialiser list, each as C++ source.
class initialiser {
 public:
  template <class... Values>
  explicit initialiser(const Values&... values) {
    (add(values), ...);
  }
  [[nodiscard]] std::string text() const { return "{" + text_ + "}"; }

 private:
  void append(const std::string& more) { text_ += (text_.empty() ? "" : ", ") + more; }
  void add_enumerator(const char* type, auto value) {
    append(std::string(type) + "(" + std::to_string(static_cast<int>(value)) + ")");
  }

  void add(const initialiser& inner) { append(inner.text()); }
  void add(int value) { append(std::to_string(value)); }
  void add(bool value) { append(value ? "true" : "false"); }
  void add(data_type value) { append(std::string("tdm::gemm::data_type::") + name_of(value)); }
  void add(scale_format value) {
    append(std::string("tdm::gemm::scale_format::") + name_of(value));
  }
  void add(input_layout value) { add_enumerator("tdm::gemm::input_layout", value); }
  void add(activation value) { add_enumerator("tdm::gemm::activation", value); }
  void add(reducer_kind value) { add_enumerator("tdm::gemm::detail::reducer_kind", value); }
  void add(store_kind value) { add_enumerator("tdm::gemm::detail::store_kind", value); }

  std::string text_;
};

std::string spelt(const kernel_spec& s) {
  const input_format& f = s.format;
  const tiling& t = s.tile;
  const epilogue_form& e = s.epilogue;
  return "tdm::gemm::detail::kernel_spec" +
         initialiser(
             initialiser(f.a, f.b, f.a_scale, f.b_scale, f.block, f.quantise_a, int{f.block_rows}),
             s.layout, initialiser(t.m, t.n, t.k, t.waves_m, t.waves_n, t.producers, t.stages),
             s.any_alignment, s.reducer, s.cluster_size, s.stores, s.stored_type,
             initialiser(e.has_bias, e.bias_type, e.function, e.gated, e.has_residual,
                         e.output_type, e.has_separate_gate),
             s.has_factors, s.paired, s.parts, initialiser(s.norm.rows, s.norm.depth))
             .text();
}

/// Whether the rows of A and B are multiples of 16 bytes when they have no gaps.
bool has_rows_for_tma(const problem& p) {
  const auto suits = [&](std::int64_t columns, element_format element) {
    return columns * bits_of(element) % 128 == 0;
  };
  return p.inputs.microscaled() || ((p.m == 1 || suits(p.k, p.inputs.a)) &&
                                    suits(p.layout == input_layout::kn ? p.n : p.k, p.inputs.b));
}

}  // namespace

compile::source source_of(const kernel_spec& spec, const user_epilogue* epilogue) {
  // The library and the kernel pass these structures to each other.
  std::ostringstream prologue;
  prologue
      << "#include \"tdm/gemm/detail/kernel_of.hpp\"\nstatic_assert(sizeof(tdm::gemm::call) == "
      << sizeof(call) << " && sizeof(tdm::gemm::plan) == " << sizeof(plan)
      << " && sizeof(tdm::gemm::arguments) == " << sizeof(arguments)
      << ", \"tdm's headers have changed since its library was built; build that again\");\n";
  if (epilogue == nullptr)
    return {prologue.str(), "tdm::gemm::detail::bundled<" + spelt(spec) + ">()"};
  return {prologue.str() + epilogue->prologue,
          "tdm::gemm::detail::with_functor<" + spelt(spec) + ", " + epilogue->type + ">()",
          epilogue->file};
}

call_form call_form::of(const call& what) {
  const arguments& data = what.data;
  const bool has_factors =
      data.a_factor != nullptr || data.b_factor != nullptr || data.b_gate_factor != nullptr;
  return {epilogue_form_of(what), data.alpha != 1, gemm::has_aligned_vectors(what),
          what.experts != nullptr && what.experts->combines(),
          has_factors && what.chosen.problem.inputs.microscaled()};
}

call_form call_form::plain(const plan& chosen) {
  const problem& p = chosen.problem;
  // The widths are joined by OR, so that one unaligned width makes the result unaligned.
  std::int64_t widths = p.output_columns();
  for (const std::int64_t each : p.parts) widths |= each;
  return {.epilogue = {.gated = p.gate != gating::none,
                       .output_type = p.output,
                       .has_separate_gate = p.gate == gating::separate},
          .has_aligned_vectors =
              widths * size_of(p.output) % 16 == 0 && p.output_columns() < max_short_pitch,
          .has_factors = p.inputs.microscaled() && (p.inputs.a_scale != scale_format::e8m0 ||
                                                    p.inputs.b_scale != scale_format::e8m0)};
}

kernel_spec specialised(const kernel_spec& general, const plan& chosen, const call_form& form) {
  kernel_spec spec = general;
  if (chosen.launches() == 2 || form.combines) {
    if (chosen.partials != data_type::f32 || partial_pitch(chosen.problem.n) >= max_short_pitch)
      return general;
    spec.stores = store_kind::partials;
    spec.stored_type = data_type::f32;
  } else if (form.has_aligned_vectors) {
    const bool is_plain = form.epilogue.has_only_alpha() && !form.has_alpha;
    spec.stores = is_plain ? store_kind::plain : store_kind::epilogue;
    spec.stored_type = chosen.problem.output;
    spec.has_factors = form.has_factors;
    if (!is_plain) spec.epilogue = form.epilogue;
  }
  return spec;
}

plan stand_in_for(const plan& chosen, bool for_experts) {
  const target chip = chosen.device.chip;
  if (for_experts) {
    plan other = chosen;
    other.tile = experts_tiles_for(chip, chosen.problem.inputs).back();
    other.rows = other.tile.m;
    other.columns = other.tile.n;
    return other;
  }
  // On gfx1250 the fused reduce goes through the workspace too, so a second launch can take its
  // place.
  plan same = chosen;
  same.fused = chosen.fused && chip == target::hopper;
  return with_tile(same, stand_in_tile(chosen));
}

plan lone_product_of(const plan& chosen) {
  return without_norm(chosen.problem.part_count() == 0 ? chosen : plan_of_part(chosen, 0));
}

std::vector<kernel_spec> general_kernels(const plan& chosen, bool for_experts) {
  const plan lone = lone_product_of(chosen);
  std::vector specs{general_spec(chosen, for_experts)};
  if (specs[0].is_joint()) specs.push_back(general_spec(lone, for_experts));
  if (chosen.device.chip == target::hopper && !specs[0].any_alignment &&
      !chosen.problem.inputs.microscaled())
    specs.push_back(general_spec(stand_in_for(lone, for_experts), for_experts));
  return specs;
}

kernel_spec usual_kernel(const plan& chosen, bool for_experts, const call_form& form) {
  const std::vector<kernel_spec> general = general_kernels(chosen, for_experts);
  const bool is_aligned = chosen.device.chip != target::hopper || has_rows_for_tma(chosen.problem);
  return specialised(is_aligned ? general.front() : general.back(), chosen, form);
}

std::vector<kernel_spec> stand_in_kernels(target chip) {
  std::vector<input_format> named{formats::bf16,       formats::f16,         formats::mxfp8,
                                  formats::mxfp4,      formats::mxfp8_mxfp4, formats::nvfp4,
                                  formats::bf16_mxfp4, formats::fp8_block};
  for (const input_format& activations : {formats::bf16, formats::f16}) {
    for (const weight_format weights :
         {weight_format::mxfp4, weight_format::nvfp4, weight_format::fp8_block})
      named.push_back(with_weights(activations, weights));
    named.push_back(named.back());
    named.back().block = 32;
  }
  std::vector<kernel_spec> specs;
  for (const input_format& f : named) {
    std::vector layouts{input_layout::row_major};
    if (other_layout(chip, f) != layouts[0]) layouts.push_back(other_layout(chip, f));
    for (const input_layout layout : layouts) {
      const auto add = [&](const tiling& tile, reducer_kind reducer, int cluster_size) {
        specs.push_back({f, layout, tile,
                         takes_any_alignment(chip, f, tile, reducer == reducer_kind::experts),
                         reducer, cluster_size});
      };
      for (const tiling& tile : stand_in_tiles(chip, f)) {
        add(tile, reducer_kind::workspace, 1);
        if (chip == target::hopper) add(tile, reducer_kind::cluster, 0);
      }
      if (!f.scaled() || f.weights_only())
        add(experts_tiles_for(chip, f).back(), reducer_kind::experts, 1);
    }
  }
  return specs;
}

}  // namespace tdm::gemm::detail
