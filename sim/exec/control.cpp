// Branches, the execution mask, and the wave's mode.
#include <set>

#include "sim/exec/cluster.hpp"

namespace tdm::sim {
namespace {

constexpr unsigned mode_register = 1;
constexpr unsigned schedule_register = 26;
constexpr unsigned cluster_register = 28;

action bind_branch(const machine_instruction& code) {
  const std::string& name = code.parsed.mnemonic;
  if (name == "s_branch" || (name == "s_add_pc_i64" && code.branch_target())) {
    return [](wave& w) { w.jump(w.at->target); };
  }
  static const std::map<std::string_view, std::pair<int, bool>> conditions{
      {"s_cbranch_scc0", {scalar::scc, false}},   {"s_cbranch_scc1", {scalar::scc, true}},
      {"s_cbranch_vccz", {scalar::vcc, false}},   {"s_cbranch_vccnz", {scalar::vcc, true}},
      {"s_cbranch_execz", {scalar::exec, false}}, {"s_cbranch_execnz", {scalar::exec, true}}};
  if (const auto found = conditions.find(name); found != conditions.end()) {
    return [condition = found->second](wave& w) {
      if ((w.sgprs[condition.first] != 0) == condition.second) w.jump(w.at->target);
    };
  }
  const bool saves = name == "s_get_pc_i64" || name == "s_swap_pc_i64";
  const bool jumps = name == "s_set_pc_i64" || name == "s_swap_pc_i64";
  if (!saves && !jumps) return {};
  return [=, o = parse_operands(code.parsed), after = code.address + code.size](wave& w) {
    const std::uint64_t to = w.read64(o.back());
    if (saves) w.write64(o[0], w.home.shape.code->base() + after);
    if (jumps) w.jump_to_address(to);
  };
}

action bind_save_exec(const assembly& text) {
  const std::string& name = text.mnemonic;
  const bool saves_old = name.ends_with("_saveexec_b32");
  if (!saves_old && !name.ends_with("_wrexec_b32")) return {};
  using word = std::uint32_t;
  static const std::map<std::string_view, word (*)(word, word)> functions{
      {"s_and", [](word a, word e) { return a & e; }},
      {"s_or", [](word a, word e) { return a | e; }},
      {"s_xor", [](word a, word e) { return a ^ e; }},
      {"s_nand", [](word a, word e) { return ~(a & e); }},
      {"s_nor", [](word a, word e) { return ~(a | e); }},
      {"s_xnor", [](word a, word e) { return ~(a ^ e); }},
      {"s_and_not0", [](word a, word e) { return ~a & e; }},
      {"s_and_not1", [](word a, word e) { return a & ~e; }},
      {"s_or_not0", [](word a, word e) { return ~a | e; }},
      {"s_or_not1", [](word a, word e) { return a | ~e; }}};
  const auto combine =
      functions.at(name.substr(0, name.rfind(saves_old ? "_saveexec" : "_wrexec")));
  return [=, o = parse_operands(text)](wave& w) {
    const word old = w.exec();
    const word fresh = combine(w.read32(o[1]), old);
    w.write32(o[0], saves_old ? old : fresh);
    w.sgprs[scalar::exec] = fresh;
    w.sgprs[scalar::scc] = fresh != 0 ? 1 : 0;
  };
}

void set_mode(wave& w, std::uint32_t mode) {
  constexpr std::uint32_t rounding = 0xf;
  if ((mode & rounding) != 0) w.stop_unsupported("a rounding mode other than to nearest");
  w.mode = mode;
}

void set_banks(wave& w, unsigned source0, unsigned source1, unsigned source2,
               unsigned destination) {
  const auto first = [](unsigned bank) { return static_cast<int>(bank % 4 * 256); };
  w.banks = {first(source0), first(source1), first(source2), first(destination), 0};
}

action bind_hardware_register(const machine_instruction& code) {
  const std::string& name = code.parsed.mnemonic;
  const unsigned id = code.first_word & 63;
  const unsigned offset = (code.first_word >> 6) & 31;
  const std::uint32_t mask = ~0U >> (31 - ((code.first_word >> 11) & 31));
  if (name == "s_getreg_b32") {
    if (id != mode_register && id != cluster_register) throw unsupported("this hardware register");
    return [=, to = parse_operand(code.parsed.operands.at(0))](wave& w) {
      const std::uint32_t in_cluster = w.home.shape.clustered ? 1U << 6 | w.group.rank << 21 : 0;
      w.write32(to, ((id == mode_register ? w.mode : in_cluster) >> offset) & mask);
    };
  }
  if (!name.starts_with("s_setreg_")) return {};
  if (id == schedule_register) return [](wave& /*w*/) {};
  if (id != mode_register) throw unsupported("this hardware register");
  return [=, immediate = name == "s_setreg_imm32_b32",
          from = parse_operand(code.parsed.operands.at(1))](wave& w) {
    const std::uint32_t value = w.read32(from);
    set_mode(w, (w.mode & ~(mask << offset)) | (value & mask) << offset);
    // Whatever field it names, this form also sets the register banks. LLVM relies on that.
    if (immediate) set_banks(w, value >> 14, value >> 16, value >> 18, value >> 12);
  };
}

bool changes_nothing(const machine_instruction& code) {
  static const std::set<std::string_view> names{
      "s_nop",        "v_nop",           "s_delay_alu",      "s_clause",
      "s_sleep",      "s_setprio",       "s_setprio_inc_wg", "s_wait_alu",
      "s_wait_xcnt",  "s_wait_asynccnt", "s_version",        "s_icache_inv",
      "s_dcache_inv", "s_wakeup",        "s_ttracedata",     "s_ttracedata_imm"};
  const std::string& name = code.parsed.mnemonic;
  return names.contains(name) || name.starts_with("s_prefetch_") ||
         code.text == "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)";
}

}  // namespace

action bind_control(const machine_instruction& code) {
  const std::string& name = code.parsed.mnemonic;
  const unsigned immediate = code.first_word & 0xffff;
  if (changes_nothing(code)) return [](wave& /*w*/) {};
  if (name == "s_endpgm") return end_wave;
  if (name == "s_trap") {
    return [](wave& w) {
      const std::string message = w.home.shape.code->object().trap_message(w.at->code.address);
      w.stop_with("trap", message.empty() ? "the kernel trapped" : "the kernel trapped: " + message,
                  "see the check that failed at this line");
    };
  }
  if (name == "s_set_vgpr_msb") {
    return
        [=](wave& w) { set_banks(w, immediate, immediate >> 2, immediate >> 4, immediate >> 6); };
  }
  if (name == "s_round_mode" || name == "s_denorm_mode") {
    return [=, shift = name == "s_round_mode" ? 0 : 4](wave& w) {
      set_mode(w, (w.mode & ~(15U << shift)) | (immediate & 15) << shift);
    };
  }
  if (action found = bind_branch(code)) return found;
  if (action found = bind_save_exec(code.parsed)) return found;
  return bind_hardware_register(code);
}

}  // namespace tdm::sim
