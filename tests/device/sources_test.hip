// What feeds a ring from a table: gathers with indices as frameworks hold them, and paged windows.
#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <random>

#include "pipeline/pipeline.hpp"
#include "tdm/math.hpp"

namespace {

using namespace tdm;
using namespace tdm::pipeline;

/// Whole numbers that bf16 holds, and that differ from row to row.
std::vector<bf16> small_numbers(int count) {
  std::mt19937 random(count);
  std::vector<bf16> values(count);
  for (bf16& value : values) value = bf16(static_cast<float>(random() % 15) - 7);
  return values;
}

/// An expert's product: gathered rows of A, whose list lies in LDS, times a plain B.
template <class Index, int Bits, class... Tags>
struct gathered_product {
  using a_view = window<bf16, tile<64, 64>, gather<Bits>, padding_auto, issuers<2>>;
  using b_view = window<bf16, tile<16, 64>, padding_auto>;
  using c_view = window<float, tile<64, 16>, scatter<Bits>>;
  using pipe = ring<operands<a_view, b_view>, stages<3>, Tags...>;
  static constexpr int waves = pipe::waves;
  struct storage {
    typename pipe::storage tiles;
    typename c_view::buffer result;
    Index rows[64];
  };

  TDM_DEVICE void operator()(storage& lds, grid_place place) const {
    const index_list<Index> list{lds.rows, integer::min(64, count - 64 * place.index)};
    // The list is written only after its window has been made.
    pipe loads{lds.tiles, a_view{a, list, {0, 0}}.template along<1>(), b_view{b}.along<1>()};
    if (thread_id() < list.count) lds.rows[thread_id()] = rows[64 * place.index + thread_id()];
    sync_workgroup();
    fragment<float, 16, 16> sums{};
    loads.run(steps, [&](const auto& left, const auto& right) TDM_INLINE {
      group_mma(sums, left, right);
      group_wait(sums);
    });
    if (loads.is_consumer()) store(subtile<16, 16>(lds.result, wave_id()), sums);
    sync_workgroup();
    if (wave_id() == 0) c_view{c, list, {0, 0}}.async_store(lds.result);
    wait_stores();
  }

  typename a_view::argument a;
  b_view::argument b;
  typename c_view::argument c;
  const Index* rows;
  int count, steps;
};

template <class Index, int Bits, class... Tags>
void expect_gathered_product(const std::vector<Index>& absent) {
  constexpr int m = 200;
  constexpr int k = 7 * 64 - 8;
  constexpr int count = 64 * 2 + 37;
  std::vector<Index> rows(m);
  std::iota(rows.begin(), rows.end(), 0);
  std::mt19937 random(Bits);
  std::ranges::shuffle(rows, random);
  rows.resize(count);
  // The first tile has every row, and so takes the fast path.
  for (int i = 64; i < count; ++i)
    rows[i] = random() % 4 == 0 ? absent[i % absent.size()] : rows[i];
  const auto a = small_numbers(m * k);
  const auto b = small_numbers(16 * k);
  std::vector<float> expected(m * 16, -0.5F);
  const device_array on_a(a);
  const device_array on_b(b);
  const device_array on_c(expected);
  const device_array on_rows(rows);
  using kernel = gathered_product<Index, Bits, Tags...>;
  launch(kernel{kernel::a_view::bind({on_a.data(), {m, k}}),
                kernel::b_view::bind({on_b.data(), {16, k}}),
                kernel::c_view::bind({on_c.data(), {m, 16}}), on_rows.data(), count, 7},
         {.count = 3});
  for (const Index row : rows) {
    for (int n = 0; row >= 0 && row < m && n < 16; ++n) {
      float sum = 0;
      for (int i = 0; i < k; ++i) sum += float(a[row * k + i]) * float(b[n * k + i]);
      expected[row * 16 + n] = sum;
    }
  }
  EXPECT_EQ(on_c.to_host(), expected);
}

TEST(GatherInARing, Int32Indices) {
  expect_gathered_product<std::int32_t, 32, waves<4>>({-1, 200, INT32_MAX, INT32_MIN});
}

TEST(GatherInARing, Int64IndicesWhoseLowBitsAreInRange) {
  expect_gathered_product<std::int64_t, 16, waves<6>, producer_waves<2>, lds_barriers>(
      {-1, 65536 + 3, (std::int64_t{1} << 32) + 5, INT64_MIN + 7});
}

/// Workgroup i copies a sequence of `lengths[i]` rows and some past its end, from column 8 on.
template <class Pages, class Index, class... Tags>
struct paged_copy {
  using pipe = ring<operands<Pages>, Tags...>;
  static constexpr int waves = pipe::waves;
  static constexpr int rows = Pages::buffer::rows;
  static constexpr int columns = Pages::buffer::columns;
  static constexpr int steps = 40 * Pages::page_rows / rows + 1;
  using storage = typename pipe::storage;

  TDM_DEVICE void operator()(storage& lds, grid_place place) const {
    const page_table<Index> sequence{table, lengths[place.index]};
    pipe loads{lds, Pages{cache, sequence, {0, 8}, head}.template along<0>()};
    loads.run(steps, [&](const typename Pages::buffer& tile, int step) TDM_INLINE {
      for (int i = thread_id(); i < rows * columns; i += wave_size * pipe::consumer_waves)
        out[(place.index * steps + step) * rows * columns + i] = tile(i / columns, i % columns);
    });
  }

  typename Pages::argument cache;
  const Index* table;
  const int* lengths;
  int head;
  int* out;
};

/// A copy with nothing mapped just ahead of it: a large allocation has a mapping of its own, and
/// the one below it is given back.
device_array<int> after_a_gap(std::vector<int> values) {
  values.resize(1 << 20);
  device_array first(values);
  device_array second(values);
  return std::move(first.data() < second.data() ? second : first);
}

/// `order` says how the cache lies in memory: with no heads, with rows first, or with heads first.
enum class order : std::uint8_t { one_head, rows_first, heads_first };

template <class Pages, class Index, class... Tags>
void expect_pages(order layout) {
  using kernel = paged_copy<Pages, Index, Tags...>;
  constexpr int page = Pages::page_rows;
  constexpr int pages = 9;
  constexpr int width = kernel::columns + 4;  // The window's last four columns are out of bounds.
  const int heads = layout == order::one_head ? 1 : 3;
  const int row_pitch = layout == order::rows_first ? heads * width : width;
  const int head_pitch = layout == order::rows_first ? width : page * width;
  std::vector<int> cache(std::size_t{1} * pages * page * heads * width);
  std::iota(cache.begin(), cache.end(), 1);
  // More entries than a wave holds at once. Pages repeat, and two do not exist.
  std::vector<Index> table(38);
  for (int i = 0; i < 38; ++i) table[i] = i == 2 ? -1 : i == 33 ? pages : i * 7 % pages;
  const std::vector<int> lengths{0, 1, page, page + 1, 36 * page - 1, 38 * page, -5};
  const int each = kernel::steps * kernel::rows * kernel::columns;
  const device_array on_table(table);
  const device_array on_lengths(lengths);
  const device_array<int> out(lengths.size() * each);
  const auto on_cache = layout == order::heads_first ? after_a_gap(cache) : device_array(cache);
  const auto bound = heads == 1
                         ? Pages::bind(tensor{on_cache.data(), {pages, page, width}})
                         : Pages::bind(tensor{on_cache.data(),
                                              {pages, page, heads, width},
                                              {page * heads * width, row_pitch, head_pitch}});
  for (const int head : {heads / 2, heads}) {
    launch(kernel{bound, on_table.data(), on_lengths.data(), head, out.data()},
           {.count = std::ssize(lengths)});
    std::vector<int> expected(out.size());
    for (int i = 0; i < std::ssize(expected); ++i) {
      const int row = i % each / kernel::columns;
      const int column = i % kernel::columns + 8;
      if (row >= lengths[i / each] || column >= width || head == heads) continue;
      if (const auto at = table[row / page]; at >= 0 && at < pages)
        expected[i] =
            cache[at * page * heads * width + row % page * row_pitch + head * head_pitch + column];
    }
    EXPECT_EQ(out.to_host(), expected) << "head " << head;
  }
}

TEST(PagedWindow, PagesSmallerThanTheTile) {
  using pages = paged_window<int, tile<32, 64>, 4, padding_auto>;
  expect_pages<pages, std::int32_t, stages<3>, waves<2>>(order::rows_first);
  expect_pages<pages, std::int32_t, stages<3>, waves<2>>(order::heads_first);
}

TEST(PagedWindow, PagesLargerThanTheTile) {
  expect_pages<paged_window<int, tile<8, 16>, 24, issuers<2>>, std::int64_t, waves<3>,
               producer_waves<2>, lds_barriers>(order::one_head);
}

TEST(PagedWindow, PagesOfOneRow) {
  expect_pages<paged_window<int, tile<8, 32>, 1>, std::int32_t, waves<2>>(order::rows_first);
}

TEST(PagedWindow, BindRefusesAnotherPageSize) {
  const device_array<int> cache(1024);
  try {
    paged_window<int, tile<8, 16>, 24>::bind(tensor{cache.data(), {2, 16, 32}});
    ADD_FAILURE() << "it was accepted";
  } catch (const tdm::range_error& refused) {
    EXPECT_EQ(refused.field, "shape[1]");
  }
}

}  // namespace
