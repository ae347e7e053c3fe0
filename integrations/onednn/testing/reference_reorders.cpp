// Stands in for oneDNN's lists of reorders, which take longer to compile than all the rest of the
// test build. Its reference reorder handles any layout, and benchdnn converts only through f32.
#include "cpu/reorder/cpu_reorder.hpp"

namespace dnnl {
namespace impl {
namespace cpu {

// What packs weights in a full build. oneDNN's own int8 kernels also need the sums that it appends.
#define JIT                                                   \
  DNNL_X64_ONLY(CPU_REORDER_INSTANCE(x64::jit_uni_reorder_t)) \
  DNNL_AARCH64_ONLY(CPU_REORDER_INSTANCE(aarch64::jit_uni_reorder_t))
#define REFERENCE(from, to) REG_SR(from, any, to, any, fmt_order::any, spec::reference)
#define ALL_FOR(type) REFERENCE(f32, type) REFERENCE(type, f32) REFERENCE(type, type)

const impl_list_item_t* cpu_engine_impl_list_t::get_reorder_implementation_list(
    const memory_desc_t*, const memory_desc_t*) {
  static const impl_list_item_t list[] = {JIT REFERENCE(f32, f32) ALL_FOR(bf16) ALL_FOR(f16)
                                              ALL_FOR(s32) ALL_FOR(s8) ALL_FOR(u8) nullptr};
  return list;
}

}  // namespace cpu
}  // namespace impl
}  // namespace dnnl
