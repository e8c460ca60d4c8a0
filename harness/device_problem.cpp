#include "harness/device_problem.hpp"

#include <cstring>

#include "tdm/gemm/shuffle.hpp"

namespace tdm::harness {
namespace {

bytes shuffled_batches(const bytes& data, gemm::shuffle_layout layout, std::int64_t batch,
                       std::int64_t rows) {
  bytes all;
  const std::size_t each = data.size() / batch;
  for (std::size_t at = 0; at < data.size(); at += each) {
    const bytes one = gemm::shuffle(layout, std::span(data).subspan(at, each), rows,
                                    static_cast<std::int64_t>(each) / rows);
    all.insert(all.end(), one.begin(), one.end());
  }
  return all;
}

}  // namespace

const bytes& laid_out(const stored_operand& b, const gemm::problem& p, bytes& spare) {
  if (p.layout != gemm::input_layout::kn) return b.wide;
  spare.resize(b.wide.size());
  for (std::int64_t row = 0; row < p.batch * p.n; ++row) {
    const std::int64_t first = row / p.n * p.n * p.k + row % p.n;
    for (std::int64_t i = 0; i < p.k; ++i)
      std::memcpy(&spare[2 * (first + i * p.n)], &b.wide[2 * (row * p.k + i)], 2);
  }
  return spare;
}

device_problem::device_problem(backends::backend& device, const gemm::problem& what,
                               const gemm_values& values, gemm::rounding rounding)
    : a(values.a, what, true, rounding),
      b(values.b, what, false, rounding),
      seen{a.seen(), b.seen(), values.epilogue},
      device_(device),
      c_bytes_(what.batch * what.m * what.output_columns() * size_of(what.output)) {
  const auto upload = [&](const auto& from) {
    return from.empty() ? nullptr : memory_.emplace_back(device.upload(from)).get();
  };
  const bool shuffles = what.layout == gemm::input_layout::preshuffled;
  const auto upload_tiles = [&](const bytes& from, gemm::shuffle_layout layout, std::int64_t rows) {
    return shuffles ? upload(shuffled_batches(from, layout, what.batch, rows)) : upload(from);
  };
  using enum gemm::shuffle_layout;
  const gemm::shuffle_layout of_scales = what.inputs.block == 32 ? scales_block32 : scales_block16;
  gemm::arguments& to = arguments_;
  bytes spare;
  to.a.data = upload(a.wide.empty() ? a.quantised : a.wide);
  to.b.data = b.wide.empty() ? upload_tiles(b.quantised, weights, what.n)
                             : upload(laid_out(b, what, spare));
  if (a.wide.empty()) to.a_scales.data = upload_tiles(a.scales, of_scales, what.m);
  if (b.wide.empty()) to.b_scales.data = upload_tiles(b.scales, of_scales, what.n);
  to.a_factor = static_cast<const float*>(upload(a.factor));
  to.b_factor = static_cast<const float*>(upload(b.factor));
  to.rounding = rounding;

  const epilogue_values& then = values.epilogue;
  const bytes residual = narrowed(then.residual, what.output);
  seen.epilogue.residual = widened(residual, what.output);
  residual_cost.add(then.residual, seen.epilogue.residual, "the residual", name_of(what.output));
  to.alpha = then.alpha;
  to.activation = then.activation;
  to.bias.data = upload(then.bias);
  to.residual.data = upload(residual);
  to.c.data = memory_.emplace_back(device.allocate(c_bytes_)).get();
}

std::vector<float> device_problem::run(const gemm::plan& chosen) const {
  // All ones is NaN in every type of output.
  std::vector<std::uint8_t> result(c_bytes_, 0xff);
  device_.copy(arguments_.c.data, result.data(), c_bytes_);
  const std::shared_ptr<void> scratch = device_.allocate(chosen.workspace_bytes);
  device_.run(chosen, arguments_, {scratch.get(), chosen.workspace_bytes}, nullptr);
  device_.synchronize();
  device_.copy(result.data(), arguments_.c.data, c_bytes_);
  return widened(result, chosen.problem.output);
}

}  // namespace tdm::harness
