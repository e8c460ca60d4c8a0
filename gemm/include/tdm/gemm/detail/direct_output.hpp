// What an output policy is, and the one for a kernel with no reduction of its own.
#pragma once

#include "tdm/gemm/detail/epilogue.hpp"

namespace tdm::gemm::detail {

struct kernel_parameters {
  work_map work;
  destination out;
  quad* exchange;  ///< The workspace of gfx1250's fused reduce.
};

// An output policy is told `announce` once the ring is made. For each tile, the waves that compute
// call `begin` before the main loop, and all waves call `finish` after it.

/// No reduction in this kernel: a tile goes to C, or to its split's slice of the workspace.
template <class Atom>
class direct_output {
 public:
  struct storage {};
  static constexpr int overlay_bytes = 0;

  TDM_DEVICE direct_output(storage& /*lds*/, void* /*ring*/) {}
  TDM_DEVICE void announce() {}

  TDM_DEVICE void begin([[maybe_unused]] const kernel_parameters& p,
                        [[maybe_unused]] const work_item& item) {
#if TDM_CUDA
    target_ = {p.out.within(item), slice(p, item), item};
    // Only with a second launch of our own: a caller's next kernel must not start early.
    if (p.work.separate_splits() > 1) tdm::detail::arch::release_next_kernel();
#endif
  }

  TDM_DEVICE void finish(const kernel_parameters& p, int /*number*/, const work_item& item,
                         const Atom& atom, bool computed) {
    if (!computed) return;
#if TDM_CUDA
    const auto store_all = [&](auto store) TDM_INLINE {
      static_for<Atom::quads>([&](auto q) TDM_INLINE {
        store(Atom::place(q, thread_id() / wave_size, lane_id()))(
            Atom::arranged(atom.template result<q>()));
      });
    };
    if constexpr (Atom::has_octets) {
      if (target_.store_octets(atom)) return;
    }
    if (target_.with_store(store_all)) return;
#endif
    write_tile(p.out.within(item), slice(p, item), item, atom);
  }

 private:
  TDM_DEVICE static int slice(const kernel_parameters& p, const work_item& item) {
    return item.batch * p.work.separate_splits() + item.split;
  }

#if TDM_CUDA
  plain_target<typename Atom::element> target_;
#endif
};

}  // namespace tdm::gemm::detail
