#pragma once

#define TDM_VERSION "0.1.0"
