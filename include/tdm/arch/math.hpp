// The instructions under tile math. Both chips give the same names, in `tdm::arch`.
#pragma once

#include "tdm/device.hpp"

#if TDM_HIP
#include "tdm/arch/gfx1250/exchange.hpp"
#include "tdm/arch/gfx1250/matrix.hpp"
#include "tdm/arch/gfx1250/scalar.hpp"
#include "tdm/arch/gfx1250/widen.hpp"
#elif TDM_CUDA
#include "tdm/arch/hopper/exchange.hpp"
#include "tdm/arch/hopper/matrix.hpp"
#include "tdm/arch/hopper/scalar.hpp"
#include "tdm/arch/hopper/wgmma.hpp"
#include "tdm/arch/hopper/widen.hpp"
#endif
