// The instructions that LLVM knows for gfx1250 and that the simulator leaves out, with the reasons.
#include "sim/decode/registry.hpp"

namespace tdm::sim {

void define_refusals(registry& table) {
  const auto refuse = [&](const char* reason, std::initializer_list<const char*> names,
                          const std::string& prefix = "", const std::string& suffix = "") {
    for (const char* name : names) table.refuse(prefix + name + suffix, reason);
  };
  constexpr const char* wave64 = "it is for waves of 64 lanes, and gfx1250 has 32";
  refuse(wave64,
         {"and", "or", "xor", "nand", "nor", "xnor", "and_not0", "and_not1", "or_not0", "or_not1"},
         "s_", "_saveexec_b64");
  refuse(wave64, {"s_and_not0_wrexec_b64", "s_and_not1_wrexec_b64"});
  refuse("it is for trap handlers and debuggers", {"s_rfe_i64", "s_sethalt", "s_sendmsghalt",
                                                   "s_endpgm_saved", "tensor_save", "tensor_stop"});
  refuse("it pads the code, and a wave that reaches it faults", {"s_code_end"});
  refuse("HIP does not launch kernels that allocate their VGPRs as they run", {"s_alloc_vgpr"});
  refuse("it is for graphics",
         {"v_cubeid_f32", "v_cubesc_f32", "v_cubetc_f32", "v_cubema_f32", "v_mullit_f32"});
  refuse("it is for matching blocks of video",
         {"v_qsad_pk_u16_u8", "v_mqsad_pk_u16_u8", "v_mqsad_u32_u8"});
  refuse("it has a meaning only as the first half of a scaled WMMA",
         {"v_wmma_ld_scale_paired_b32", "v_wmma_ld_scale16_paired_b64"});
  refuse("compilers emit it only when they are told to save registers in blocks",
         {"global_load_block", "global_store_block", "scratch_load_block", "scratch_store_block"});
  refuse("no compiler emits it",
         {"ds_condxchg32_rtn_b64", "ds_storexchg_2addr_rtn_b32", "ds_storexchg_2addr_rtn_b64",
          "ds_storexchg_2addr_stride64_rtn_b32", "ds_storexchg_2addr_stride64_rtn_b64"});
  refuse("only its own builtin emits it, and we have no description of it to follow",
         {"v_perm_pk16_b4_u4", "v_perm_pk16_b6_u4", "v_perm_pk16_b8_u4", "v_permlane_idx_gen_b32",
          "s_get_barrier_state"});

  constexpr const char* rdna4 = "it belongs to gfx1200; LLVM decodes it, but does not emit it here";
  const auto pairs = {"fp8_fp8", "fp8_bf8", "bf8_fp8", "bf8_bf8"};
  refuse(rdna4, {"v_dual_dot2acc_f32_f16", "v_dual_dot2acc_f32_bf16"});
  refuse(rdna4,
         {"f32_16x16x16_f16", "f32_16x16x16_bf16", "f16_16x16x16_f16", "bf16_16x16x16_bf16",
          "i32_16x16x16_iu8", "i32_16x16x16_iu4", "i32_16x16x32_iu4"},
         "v_wmma_");
  refuse(rdna4, pairs, "v_wmma_f32_16x16x16_");
  refuse(rdna4,
         {"f32_16x16x32_f16", "f32_16x16x32_bf16", "f16_16x16x32_f16", "bf16_16x16x32_bf16",
          "i32_16x16x32_iu8", "i32_16x16x32_iu4", "i32_16x16x64_iu4"},
         "v_swmmac_");
  refuse(rdna4, pairs, "v_swmmac_f32_16x16x32_");

  constexpr const char* sparse = "the layout of a sparse product's indices is not established";
  refuse(sparse,
         {"f32_16x16x64_f16", "f32_16x16x64_bf16", "f16_16x16x64_f16", "bf16_16x16x64_bf16",
          "bf16f32_16x16x64_bf16", "i32_16x16x128_iu8"},
         "v_swmmac_");
  refuse(sparse, pairs, "v_swmmac_f32_16x16x128_");
  refuse(sparse, pairs, "v_swmmac_f16_16x16x128_");
}

}  // namespace tdm::sim
