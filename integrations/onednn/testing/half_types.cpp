// benchdnn skips bf16 and f16 where oneDNN has no instructions for them. The adapter takes them on
// any CPU, so benchdnn is linked with these in place of oneDNN's answers.
#include "oneapi/dnnl/dnnl_types.h"

namespace dnnl {
namespace impl {
namespace cpu {
namespace platform {

bool has_data_type_support(dnnl_data_type_t) { return true; }
bool has_training_support(dnnl_data_type_t) { return true; }

}  // namespace platform
}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
