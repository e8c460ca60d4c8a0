#include "tdm/gemm/call.hpp"

#include "tdm/limits.hpp"

namespace tdm::gemm {

// A new field comes out of a structure's reserved space, and leaves these as they are.
static_assert(sizeof(problem) == 80 && sizeof(device_model) == 32 && sizeof(arguments) == 264);
static_assert(sizeof(options) == 56 + sizeof(std::string) && sizeof(plan) == 232 + sizeof(options));

namespace {

struct stored_shape {
  std::int64_t rows;
  std::int64_t columns;
  int element_bytes = 1;
  bool shuffled = false;
};

/// A byte matrix as r x q tiles: one stored row holds r rows.
stored_shape tiled(std::int64_t rows, std::int64_t bytes, std::int64_t r, std::int64_t q) {
  return {(rows + r - 1) / r, (bytes + q - 1) / q * q * r, 1, true};
}

void check_pointer(const std::string& name, const void* pointer, int alignment) {
  const auto address = reinterpret_cast<std::uintptr_t>(pointer);
  if (address == 0) throw invalid_argument(name + " is null; it must point to device memory");
  if (address % alignment != 0)
    refuse("the address of " + name, address, "a multiple of " + std::to_string(alignment));
}

template <class Void>
stored_matrix resolve(const std::string& name, const matrix<Void>& given, const stored_shape& shape,
                      std::int64_t batch) {
  check_pointer(name, given.data, shape.element_bytes);
  if (shape.shuffled && given.pitch != dense)
    refuse(name + ".pitch", given.pitch, "left out for a preshuffled matrix");
  const std::int64_t pitch = given.pitch == dense ? shape.columns : given.pitch;
  // An input may repeat one row.
  if (pitch != 0 || !std::is_const_v<Void>)
    require_range(name + ".pitch", pitch, shape.columns, limits::max_stride / shape.rows);
  const std::int64_t batch_pitch =
      given.batch_pitch == dense || batch == 1 ? pitch * shape.rows : given.batch_pitch;
  require_range(name + ".batch_pitch", batch_pitch, 0, limits::max_stride / batch);
  return {given.data, {batch, shape.rows, shape.columns}, {batch_pitch, pitch}};
}

/// Batches of C may lie one after another, or side by side within the pitch of a row.
void check_batches_apart(const stored_matrix& c, std::int64_t batch) {
  const std::int64_t span = (c.shape[1] - 1) * c.pitch[1] + c.shape[2];
  const bool side_by_side =
      c.pitch[0] >= c.shape[2] && (batch - 1) * c.pitch[0] + c.shape[2] <= c.pitch[1];
  if (batch > 1 && c.pitch[0] < span && !side_by_side) {
    refuse("c.batch_pitch", c.pitch[0],
           "at least " + std::to_string(span) + ", or batches overwrite each other");
  }
}

void check_extras(const problem& p, const arguments& data) {
  if (data.bias.data != nullptr) {
    require_range("bias.type", static_cast<int>(data.bias.type), 0,
                  static_cast<int>(data_type::f32));
    check_pointer("bias", data.bias.data, size_of(data.bias.type));
    require_range("bias.batch_pitch", data.bias.batch_pitch, 0, limits::max_stride / p.batch);
  }
  require_range("the activation", static_cast<int>(data.activation), 0,
                static_cast<int>(activation::gpt_oss));
  if (data.activation == activation::gpt_oss && p.gate == gating::none)
    throw invalid_argument("the activation is gpt_oss, which needs a gate; plan with one");
  const bool scaled = p.inputs.scaled();
  if (!scaled &&
      (data.a_factor != nullptr || data.b_factor != nullptr || data.b_scales.data != nullptr)) {
    throw invalid_argument("scales or factors are given, but " + name_of(p.inputs) + " has none");
  }
  if ((!scaled || p.inputs.quantise_a) && data.a_scales.data != nullptr) {
    throw invalid_argument("a_scales is given, but with " + name_of(p.inputs) + " A has none");
  }
}

}  // namespace

call checked_call(const plan& chosen, const arguments& data, workspace scratch, void* stream) {
  const problem& p = chosen.problem;
  const input_format& f = p.inputs;
  const bool shuffled = p.layout == input_layout::preshuffled;
  const auto elements = [&](std::int64_t rows, element_format format, bool as_tiles) {
    if (bits_of(format) == 16) return stored_shape{rows, p.k, 2};
    const std::int64_t bytes = p.k * bits_of(format) / 8;
    return as_tiles ? tiled(rows, bytes, 16, 16) : stored_shape{rows, bytes};
  };
  const auto scales = [&](std::int64_t rows) {
    return shuffled ? tiled(rows, p.k / f.block, 32, 128 / f.block)
                    : stored_shape{rows, p.k / f.block};
  };

  call whole{chosen, data, scratch, stream};
  whole.a = resolve("a", data.a, elements(p.m, f.quantise_a ? element_format::bf16 : f.a, false),
                    p.batch);
  whole.b = resolve(
      "b", data.b,
      p.layout == input_layout::kn ? stored_shape{p.k, p.n, 2} : elements(p.n, f.b, shuffled),
      p.batch);
  const stored_shape output{p.m, p.output_columns(), size_of(p.output)};
  whole.c = resolve("c", data.c, output, p.batch);
  if (data.residual.data != nullptr)
    whole.residual = resolve("residual", data.residual, output, p.batch);
  if (data.residual.data == data.c.data &&
      (whole.residual.pitch[0] != whole.c.pitch[0] || whole.residual.pitch[1] != whole.c.pitch[1]))
    throw invalid_argument("the residual starts where C does; it must then have C's pitches too");
  if (f.scaled()) whole.b_scales = resolve("b_scales", data.b_scales, scales(p.n), p.batch);
  if (f.scaled() && !f.quantise_a)
    whole.a_scales = resolve("a_scales", data.a_scales, scales(p.m), p.batch);
  check_batches_apart(whole.c, p.batch);
  check_extras(p, data);
  if (chosen.workspace_bytes != 0) {
    if (scratch.bytes < chosen.workspace_bytes) {
      refuse("the workspace's size", scratch.bytes,
             "at least " + std::to_string(chosen.workspace_bytes) + " bytes");
    }
    check_pointer("the workspace", scratch.data, 16);
  }
  return whole;
}

}  // namespace tdm::gemm
