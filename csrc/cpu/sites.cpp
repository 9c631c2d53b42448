// Registers the CPU kernels of the pools and the vector ops.
#include "../register.h"
#include "backend.h"

TORCH_LIBRARY_IMPL(equiplug, CPU, m) { equiplug::register_site_kernels<equiplug::cpu::Backend>(m); }
