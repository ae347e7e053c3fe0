# Finds what `pengdnn build-lib -o DIR` wrote. PENGDNN_ROOT_DIR names DIR, as a CMake variable or
# in the environment. Sets PengDNN_FOUND, PengDNN_INCLUDE_DIR and PengDNN_LIBRARY.

set(roots ${PENGDNN_ROOT_DIR} ENV PENGDNN_ROOT_DIR)
find_path(PengDNN_INCLUDE_DIR pengdnn.h
  HINTS ${roots} PATH_SUFFIXES include NO_CMAKE_FIND_ROOT_PATH)
find_library(PengDNN_LIBRARY pengdnn HINTS ${roots} PATH_SUFFIXES lib NO_CMAKE_FIND_ROOT_PATH)
unset(roots)
mark_as_advanced(PengDNN_INCLUDE_DIR PengDNN_LIBRARY)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(PengDNN
  "Run `pengdnn build-lib -o DIR`, and set PENGDNN_ROOT_DIR to DIR"
  PengDNN_LIBRARY PengDNN_INCLUDE_DIR)
