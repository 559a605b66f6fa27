# cmake -S examples/cpp -B build/example -Dcfperf_DIR="$(cfperf info --cmake-dir)"
# cmake --build build/example && build/example/solve_drops
cmake_minimum_required(VERSION 3.24)
project(solve_drops LANGUAGES CXX)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

find_package(cfperf REQUIRED)
add_executable(solve_drops solve_drops.cpp)
target_link_libraries(solve_drops PRIVATE cfperf::cfperf)

# The headers use the widest vectors that the compiler is allowed.
include(CheckCXXCompilerFlag)
check_cxx_compiler_flag(-march=native has_native)
if(has_native)
  target_compile_options(solve_drops PRIVATE -march=native)
endif()
