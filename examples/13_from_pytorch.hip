// The attention kernel as a C function in a shared library, which 13_from_pytorch.py loads.
#include "12_paged_attention.hpp"

namespace {

template <int HeadSize, class... Arguments>
void run_with_pages(std::int64_t rows, const Arguments&... arguments) {
  if (rows == 16) return attention::run<HeadSize, 16>(arguments...);
  if (rows == 64) return attention::run<HeadSize, 64>(arguments...);
  tdm::refuse("the page size", rows, "16 or 64");
}

}  // namespace

/// Returns null, or what went wrong: no exception may cross into Python.
extern "C" __attribute__((visibility("default"))) const char* paged_attention(
    const attention::problem* p, const tdm::tensor<const tdm::bf16, 4>* keys,
    const tdm::tensor<const tdm::bf16, 4>* values, tdm::stream_t stream, bool overlaps) {
  thread_local std::string message;
  try {
    const tdm::overlap overlap = overlaps ? tdm::overlap::launch : tdm::overlap::none;
    if (keys->shape[3] == 64) {
      run_with_pages<64>(keys->shape[1], *p, *keys, *values, stream, overlap);
    } else if (keys->shape[3] == 128) {
      run_with_pages<128>(keys->shape[1], *p, *keys, *values, stream, overlap);
    } else {
      tdm::refuse("the head size", keys->shape[3], "64 or 128");
    }
    return nullptr;
  } catch (const std::exception& problem) {
    message = problem.what();
    return message.c_str();
  }
}
