// Load rings and store rings.
#pragma once

#include "pipeline/ring.hpp"
#include "pipeline/store_ring.hpp"
