# Makes a build of oneDNN for testing take minutes, not hours. It is included after project().
# Everything is unoptimised but the adapter, the path from dnnl_primitive_execute to it, and the
# loops in which benchdnn fills, computes and compares.

cmake_policy(VERSION 3.19)

function(pengdnn_drop_sources target pattern)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX ${pattern})
  set_target_properties(${target} PROPERTIES SOURCES "${sources}")
endfunction()

function(pengdnn_put_first target)
  get_target_property(sources ${target} SOURCES)
  list(REMOVE_ITEM sources ${ARGN})
  set_target_properties(${target} PROPERTIES SOURCES "${ARGN};${sources}")
endfunction()

# The lists of reorders share their templates, so they compile fastest as one file.
function(pengdnn_join_reorders src)
  file(GLOB lists ${src}/cpu/reorder/cpu_reorder_*.cpp)
  list(TRANSFORM lists REPLACE "(.+)" "#include \"\\1\"\n")
  list(JOIN lists "" lists)
  set(joined ${PROJECT_BINARY_DIR}/reorder_lists.cpp)
  file(CONFIGURE OUTPUT ${joined}
    CONTENT "#include \"${CMAKE_CURRENT_FUNCTION_LIST_DIR}/quick_reorders.hpp\"\n${lists}")
  pengdnn_drop_sources(dnnl_cpu "/reorder/cpu_reorder_.*cpp")
  target_sources(dnnl_cpu PRIVATE ${joined})
  set_source_files_properties(${joined} TARGET_DIRECTORY dnnl_cpu
    PROPERTIES COMPILE_DEFINITIONS DNNL_USE_PENGDNN)
endfunction()

function(pengdnn_quicken_library src)
  target_precompile_headers(dnnl_common PRIVATE ${src}/common/primitive.hpp)
  target_precompile_headers(dnnl_cpu PRIVATE
    ${src}/common/dnnl_thread.hpp ${src}/common/primitive.hpp ${src}/cpu/cpu_engine.hpp)
  string(TOLOWER ${DNNL_TARGET_ARCH} arch)
  if(TARGET dnnl_cpu_${arch})
    target_precompile_headers(dnnl_cpu_${arch} PRIVATE
      ${src}/common/primitive.hpp ${src}/cpu/${arch}/injectors/jit_uni_postops_injector.hpp)
  endif()
  pengdnn_join_reorders(${src})

  set(hot memory memory_storage memory_tracking primitive primitive_desc_iface primitive_exec_types
    primitive_iface scratchpad stream utils)
  list(TRANSFORM hot REPLACE "(.+)" "${src}/common/\\1.cpp")
  file(GLOB hot ${hot})  # Not every version has them all.
  set_source_files_properties(${hot} ${src}/cpu/cpu_engine.cpp TARGET_DIRECTORY dnnl_common dnnl_cpu
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  # Of an inline function's copies the linker keeps the first, which should be an optimised one.
  pengdnn_put_first(dnnl_common ${hot})
  pengdnn_put_first(dnnl_cpu ${src}/cpu/cpu_engine.cpp)
  pengdnn_put_first(dnnl $<TARGET_OBJECTS:dnnl_cpu_pengdnn>)
  target_compile_options(dnnl_cpu_pengdnn PRIVATE -O2)
  set_target_properties(dnnl_cpu_pengdnn PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

function(pengdnn_quicken_benchdnn benchdnn)
  target_precompile_headers(benchdnn PRIVATE
    <random> ${benchdnn}/dnnl_common.hpp ${benchdnn}/utils/parser.hpp)
  # Their entry points stay undefined.
  pengdnn_drop_sources(benchdnn "/benchdnn/(brgemm|gnorm|self|zeropad)/")
  target_link_options(benchdnn PRIVATE -no-pie LINKER:--unresolved-symbols=ignore-in-object-files)
  target_sources(benchdnn PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/half_types.cpp)

  file(GLOB hot ${benchdnn}/*conv/ref_*conv.cpp ${benchdnn}/matmul/ref_*.cpp ${benchdnn}/ip/ref_*.cpp
    ${benchdnn}/dnnl_memory.cpp ${benchdnn}/common.cpp ${benchdnn}/utils/compare.cpp
    ${benchdnn}/utils/numeric.cpp)
  set_source_files_properties(${hot} TARGET_DIRECTORY benchdnn
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  pengdnn_put_first(benchdnn ${hot})
endfunction()

cmake_language(DEFER CALL pengdnn_quicken_library ${PROJECT_SOURCE_DIR}/src)
cmake_language(DEFER CALL pengdnn_quicken_benchdnn ${PROJECT_SOURCE_DIR}/tests/benchdnn)
