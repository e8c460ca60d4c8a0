// Acts on what a kernel tells the simulator. include/tdm/arch/gfx1250/notes.hpp is the other side.
#pragma once

#include "sim/exec/instruction.hpp"

namespace tdm::sim {

/// What a wave does at the instruction that has this note. Empty if the note is not understood.
action bind_note(std::string_view note);

}  // namespace tdm::sim
