cmake_minimum_required(VERSION 3.18)
project(pengdnn LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(NATIVE src/pengdnn/native)
include_directories(${NATIVE})
add_compile_options(-Wall -Wextra)

file(GLOB SHARED ${NATIVE}/runtime/*.cc ${NATIVE}/features/*.cc ${NATIVE}/hosts/pool.cc
     ${NATIVE}/hosts/bundle/*.cc)
add_library(shared OBJECT ${SHARED})

file(GLOB PYTHON_HOST ${NATIVE}/hosts/python/*.cc)
nanobind_add_module(_runtime NOMINSIZE ${PYTHON_HOST})
target_link_libraries(_runtime PRIVATE shared Python::NumPy Threads::Threads)

file(GLOB TRITON_HOST ${NATIVE}/hosts/triton/*.cc)
add_library(triton_pengdnn MODULE ${TRITON_HOST})
target_link_libraries(triton_pengdnn PRIVATE shared Threads::Threads)

install(TARGETS _runtime triton_pengdnn LIBRARY DESTINATION pengdnn/native)
