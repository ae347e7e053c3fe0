# Included by src/cpu/CMakeLists.txt. Turning it on recompiles only the implementation lists.

option(DNNL_USE_PENGDNN "Tries pengdnn's kernels first. PENGDNN_ROOT_DIR locates them." OFF)
if(NOT DNNL_USE_PENGDNN)
  return()
endif()
if(NOT DNNL_TARGET_ARCH MATCHES "^(AARCH64|X64|ARCH_GENERIC)$")
  message(FATAL_ERROR "DNNL_USE_PENGDNN needs AArch64 or x86-64, not ${DNNL_TARGET_ARCH}")
endif()
find_package(PengDNN REQUIRED)

file(GLOB pengdnn_sources ${CMAKE_CURRENT_LIST_DIR}/*.cpp)
add_library(dnnl_cpu_pengdnn OBJECT ${pengdnn_sources})
target_include_directories(dnnl_cpu_pengdnn PRIVATE ${PengDNN_INCLUDE_DIR})
set_property(GLOBAL APPEND PROPERTY DNNL_LIB_DEPS $<TARGET_OBJECTS:dnnl_cpu_pengdnn>)
set_property(GLOBAL APPEND PROPERTY DNNL_SUBDIR_EXTRA_SHARED_LIBS ${PengDNN_LIBRARY})

file(GLOB pengdnn_lists
  cpu_*_list.cpp cpu_concat.cpp cpu_sum.cpp matmul/cpu_matmul_list.cpp reorder/cpu_reorder_*.cpp)
set_property(SOURCE ${pengdnn_lists} APPEND PROPERTY COMPILE_DEFINITIONS DNNL_USE_PENGDNN)
