// Turns exceptions into the statuses that the C functions return.
#pragma once

#include <functional>

#include "hosts/clib/op.h"

struct pengdnn_op : pengdnn::clib::Op {};

namespace pengdnn::clib {

// `plan` checks a description and plans its operation.
pengdnn_status Create(pengdnn_op** op, const std::function<Op()>& plan);

}  // namespace pengdnn::clib
