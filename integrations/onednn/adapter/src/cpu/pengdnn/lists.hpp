// What oneDNN's implementation lists include. Without the option, the entries vanish.
#pragma once

#ifdef DNNL_USE_PENGDNN
#include "cpu/pengdnn/primitives.hpp"
#define DNNL_PENGDNN_ONLY(...) __VA_ARGS__
#else
#define DNNL_PENGDNN_ONLY(...)
#endif
