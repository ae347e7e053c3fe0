#!/usr/bin/env bash
# Builds oneDNN and benchdnn with the adapter, in the folder $1, which already holds pengdnn's
# library in pengdnn/. A tree named by $2 is copied there first, and is itself left as it is.
set -euo pipefail

here=$(dirname "$(realpath "$0")")
cache=$(realpath "$1")
if [[ ! -d $cache/source && -n ${2:-} ]]; then
  rm -rf "$cache/source.partial"
  cp --recursive --dereference "$2" "$cache/source.partial"
  mv "$cache/source.partial" "$cache/source"
elif [[ ! -d $cache/source ]]; then
  "$here/fetch_source.sh" "$cache/source" "${ONEDNN_SUITE:-trixie}"
fi
cd "$cache"
python3 "$here/../apply.py" source
# Debian's source lacks GoogleTest.
[[ ! -s source/tests/gtests/CMakeLists.txt ]] || : > source/tests/gtests/CMakeLists.txt
# Copies, so that any checkout can use this build.
install --compare --mode 644 "$here"/{quick_build.cmake,half_types.cpp,quick_reorders.hpp} .

case ${ONEDNN_BUILD:-} in
  jit) choice=(-DONEDNN_ENABLE_GEMM_KERNELS_ISA=NONE) ;;
  arm) choice=(-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64
    -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
    -DCMAKE_FIND_ROOT_PATH=/usr/aarch64-linux-gnu) ;;
  threadpool) choice=(-DDNNL_TARGET_ARCH=ARCH_GENERIC -DDNNL_CPU_RUNTIME=THREADPOOL) ;;
  *) choice=(-DDNNL_TARGET_ARCH=ARCH_GENERIC) ;;
esac
# The name lets a benchmark load it beside a stock libdnnl.
cmake -S source -B build -G Ninja --log-level WARNING \
  -DDNNL_USE_PENGDNN=ON -DPENGDNN_ROOT_DIR="$cache/pengdnn" -DDNNL_LIBRARY_NAME=dnnl_pengdnn \
  -DCMAKE_PROJECT_oneDNN_INCLUDE="$cache/quick_build.cmake" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O0 -DNDEBUG -w" \
  "${choice[@]}" -DDNNL_ENABLE_ITT_TASKS=OFF -DDNNL_ENABLE_JIT_PROFILING=OFF \
  -DONEDNN_BUILD_GRAPH=OFF -DDNNL_BUILD_EXAMPLES=OFF \
  -DDNNL_ENABLE_WORKLOAD=INFERENCE -DDNNL_ENABLE_CONCURRENT_EXEC=ON -DDNNL_ENABLE_PRIMITIVE=ALL
cmake --build build --target benchdnn --parallel "$(nproc)"
