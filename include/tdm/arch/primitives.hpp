// The instructions that both chips offer under one name, for those who build a ring or an output of
// their own. All else that is particular to a chip lies in `tdm::arch::detail`, and may change.
#pragma once

#include "tdm/config.hpp"

#if TDM_HIP
#include "tdm/arch/gfx1250/builtins.hpp"
#include "tdm/arch/gfx1250/notes.hpp"
#include "tdm/arch/gfx1250/signals.hpp"
#elif TDM_CUDA
#include "tdm/arch/hopper/builtins.hpp"
#include "tdm/arch/hopper/notes.hpp"
#include "tdm/arch/hopper/signals.hpp"
#endif

#if TDM_GPU_COMPILER
namespace tdm::arch::inline TDM_TARGET {

// Steering the compiler.
using detail::compute_here;
using detail::in_scalar_register;
using detail::keep_branch;
using detail::split_schedule;
using detail::uniform;
using detail::vector;

// Barriers and waits, without the fences that `sync_workgroup` and the rings add.
using detail::barrier_arrive_at_peers;
using detail::fence_barrier_init;
using detail::named_barrier_set;
using detail::share_barriers_with_cluster;
using detail::sync_first_waves;
using detail::wait_transfers;
using detail::workgroup_barrier;

// Where `moves_registers`: a group of four waves lowers or raises its registers to a number.
using detail::give_registers;
using detail::take_registers;

// Signals between workgroups, and the fences that order other memory around them.
using detail::acquire_from_device;
using detail::add_to_signal;
using detail::exchange_signal;
using detail::land_stores;
using detail::load_signal;
using detail::nanoseconds;
using detail::pause;
using detail::release_to_device;
using detail::store_for_host;
using detail::store_signal;
using detail::sync_lanes;

// Asking where a wave and its data are, and telling the simulator.
using detail::is_in_lds;
using detail::lds_offset;
using detail::note_late_slot_released;
using detail::note_slot_released;
using detail::note_tiles;
using detail::note_uniform;
using detail::whole_wave_is_active;

}  // namespace tdm::arch::inline TDM_TARGET
#endif
