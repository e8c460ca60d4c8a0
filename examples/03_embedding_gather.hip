// An embedding lookup. A gather window walks a list of row indices of any length.
#include "example.hpp"
#include "pipeline/pipeline.hpp"
#include "tdm/tdm.hpp"

using table_rows = tdm::window<float, tdm::tile<24, 64>, tdm::gather<32>>;
using dense_rows = tdm::window<float, tdm::tile<24, 64>>;
using ring = tdm::pipeline::ring<tdm::pipeline::operands<table_rows>>;

TDM_KERNEL void embed(TDM_ARGUMENT table_rows::argument table,
                      tdm::index_list<std::uint32_t> tokens,
                      TDM_ARGUMENT dense_rows::argument out) {
  dense_rows to{out};
  ring pipe{tdm::shared<ring::storage>(), table_rows{table, tokens, {0, 0}}.along<0>()};
  pipe.run((tokens.count + 23) / 24, [&](const table_rows::buffer& tile) {
    to.async_store(tile);
    to.move({24, 0});
    tdm::wait_stores();
  });
}

int example() {
  constexpr int vocabulary = 500;
  constexpr int count = 100;
  const std::vector<float> values = numbers(vocabulary * 64);
  const auto ids = numbers<std::uint32_t>(count, vocabulary - 1);
  const tdm::device_array<float> table(values);
  const tdm::device_array<std::uint32_t> tokens(ids);
  const tdm::device_array<float> out(std::size_t{count} * 64);
  tdm::launch(embed, {.lds_bytes = sizeof(ring::storage)},
              table_rows::bind({table.data(), {vocabulary, 64}}), {tokens.data(), count},
              dense_rows::bind({out.data(), {count, 64}}));
  return verify(out.to_host(), [&](int i) { return values[ids[i / 64] * 64 + i % 64]; });
}
