# Makes a build of oneDNN for testing take minutes, not an hour. It is included after project().
# Everything is unoptimised but the adapter and the path from dnnl_primitive_execute to it.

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

function(pengdnn_quicken_build)
  set(src ${PROJECT_SOURCE_DIR}/src)
  set(benchdnn ${PROJECT_SOURCE_DIR}/tests/benchdnn)
  target_precompile_headers(dnnl_common PRIVATE ${src}/common/primitive.hpp)
  target_precompile_headers(dnnl_cpu PRIVATE
    ${src}/common/dnnl_thread.hpp ${src}/common/primitive.hpp ${src}/cpu/cpu_engine.hpp)
  target_precompile_headers(benchdnn PRIVATE
    <random> ${benchdnn}/dnnl_common.hpp ${benchdnn}/utils/parser.hpp)

  pengdnn_drop_sources(dnnl_cpu "/src/cpu/(rnn|reorder)/")
  target_sources(dnnl_cpu PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/reference_reorders.cpp)
  string(TOLOWER ${DNNL_TARGET_ARCH} arch)
  if(TARGET dnnl_cpu_${arch})
    target_precompile_headers(dnnl_cpu_${arch} PRIVATE
      ${src}/common/primitive.hpp ${src}/cpu/${arch}/injectors/jit_uni_postops_injector.hpp)
    set(others batch_norm binary\\. binary_kernel group_norm instance_norm lrn/ pool prelu/ reduction
      resampling rnn/ shuffle/ xf16_sum)
    list(JOIN others | others)
    pengdnn_drop_sources(dnnl_cpu_${arch} "/src/cpu/${arch}/.*(${others})")
  endif()
  # Their entry points stay undefined. Layer normalization's driver uses bnorm_aux.cpp.
  set(drivers binary brgemm deconv gnorm lrn pool prelu reduction reorder resampling rnn self
    shuffle sum zeropad)
  list(JOIN drivers | drivers)
  pengdnn_drop_sources(benchdnn "/benchdnn/((${drivers})/|bnorm/.*bnorm.cpp)")
  target_link_options(benchdnn PRIVATE -no-pie LINKER:--unresolved-symbols=ignore-in-object-files)
  target_sources(benchdnn PRIVATE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/half_types.cpp)

  set(hot memory memory_storage memory_tracking primitive primitive_desc_iface primitive_exec_types
    primitive_iface scratchpad stream utils)
  list(TRANSFORM hot REPLACE "(.+)" "${src}/common/\\1.cpp")
  set_source_files_properties(${hot} ${src}/cpu/cpu_engine.cpp TARGET_DIRECTORY dnnl_common dnnl_cpu
    PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)
  # A list holds its descriptors' virtual functions. These two are called most, for each argument.
  foreach(name cpu_concat matmul/cpu_matmul_list)
    pengdnn_drop_sources(dnnl_cpu /${name}.cpp)
    target_sources(dnnl_cpu_pengdnn PRIVATE ${src}/cpu/${name}.cpp)
  endforeach()
  target_compile_options(dnnl_cpu_pengdnn PRIVATE -O2)
  # Of an inline function's copies the linker keeps the first, which should be an optimised one.
  pengdnn_put_first(dnnl_common ${hot})
  pengdnn_put_first(dnnl_cpu ${src}/cpu/cpu_engine.cpp)
  pengdnn_put_first(dnnl $<TARGET_OBJECTS:dnnl_cpu_pengdnn>)
endfunction()

cmake_language(DEFER CALL pengdnn_quicken_build)
