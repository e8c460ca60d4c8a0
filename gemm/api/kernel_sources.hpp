// Which kernels a plan or a call needs, and their source text. None of this needs a device.
#pragma once

#include <functional>

#include "gemm/compile/source.hpp"
#include "tdm/gemm/detail/kernel_spec.hpp"

namespace tdm::gemm::detail {

/// An epilogue in a user's file, in place of the GEMM's own.
struct user_epilogue {
  std::string prologue;  ///< Definitions that come before the file.
  std::string file;
  std::string type;  ///< An `epilogue_type` that the file declares.
  /// Identifies this epilogue among all in the process, including an earlier version of the same
  /// file. Not 0.
  std::uint64_t number;
  /// Throws if the file is no longer the one that the functor's value was made from.
  std::function<void()> require_unchanged;
};

/// One instantiation of `kernel`. The source gives the address of a `compiled_kernel`.
compile::source source_of(const kernel_spec& spec, const user_epilogue* epilogue = nullptr);

/// What a call does with its sums, as far as that decides its kernel.
struct call_form {
  epilogue_form epilogue{};
  bool has_alpha = false;
  bool has_aligned_vectors = true;
  /// In the experts' GEMM: whether a last launch adds up the sums.
  bool combines = false;
  bool has_factors = false;  ///< Per-tensor ones, in a block-scaled format.

  static call_form of(const call& what);
  /// The form of a call with no epilogue, whose matrices have no gaps and lie where an allocator
  /// put them.
  static call_form plain(const plan& chosen);

  friend bool operator==(const call_form&, const call_form&) = default;
};

/// The kernel that holds only the code for calls of one form. It is `general` if there is none.
kernel_spec specialised(const kernel_spec& general, const plan& chosen, const call_form& form);

/// The same splits, and so the same bits, in one of the `stand_in_tiles`, and within the same
/// workspace.
plan stand_in_for(const plan& chosen, bool for_experts);

/// The plan of each product that is left if the norm and each weight get a launch of their own.
plan lone_product_of(const plan& chosen);

/// What must be loaded so that no call of the plan waits for a compiler: first the plan's general
/// kernel; then, if that has a norm or several weights, the one for a lone product; and on Hopper
/// last the one for operands that TMA cannot address.
std::vector<kernel_spec> general_kernels(const plan& chosen, bool for_experts);

/// The kernel for a call of this form whose A and B have no gaps.
kernel_spec usual_kernel(const plan& chosen, bool for_experts, const call_form& form);

/// The kernels of the installation's own pack, which can run every plan of each named format.
std::vector<kernel_spec> stand_in_kernels(target chip);

}  // namespace tdm::gemm::detail
