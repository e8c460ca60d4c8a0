#include "tdm/tdm.hpp"
#include "tdm/validate.hpp"

constexpr tdm::descriptor words = tdm::encode({.element_bytes = 2,
                                               .global_addr = 0x1000,
                                               .tensor_dims = {4096, 128},
                                               .strides = {4096},
                                               .tile_dims = {64, 16},
                                               .pad = tdm::pad_fields{128, 16}});
static_assert(tdm::validate(words).clean());

int main() {
  const auto* const address = reinterpret_cast<const tdm::bf16*>(0x1000);
  using view = tdm::window<tdm::bf16, tdm::tile<16, 64>, tdm::padding_auto>;
  return view({address, {128, 4096}}).make_descriptor({0}) == words ? 0 : 1;
}
