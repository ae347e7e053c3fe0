// oneDNN's reorders for particular layouts take longer to compile than all the rest of the test
// build. Its reference reorder handles any layout, so here it stands in each one's place.
#include "cpu/pengdnn/lists.hpp"
#include "cpu/reorder/cpu_reorder.hpp"

#undef REG_SR
#define REG_SR(from, from_tag, to, to_tag, ...) \
  CPU_REORDER_INSTANCE(simple_reorder_t<from, any, to, any, fmt_order::any, spec::reference>)
