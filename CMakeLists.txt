cmake_minimum_required(VERSION 3.24)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(cfperf VERSION ${version} LANGUAGES CXX)

option(CFPERF_PYTHON "Build the Python modules" OFF)
set(CFPERF_ISA all CACHE STRING "Instruction sets to compile: all, or native (the fastest of this machine)")
set(CFPERF_CUDA AUTO CACHE STRING "Build cfperf_kernels._cuda: ON, OFF, or AUTO (if nvcc is found)")

# The header-only library.
find_package(Threads REQUIRED)
add_library(cfperf INTERFACE)
add_library(cfperf::cfperf ALIAS cfperf)
target_include_directories(cfperf INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/include> $<INSTALL_INTERFACE:include>)
target_compile_features(cfperf INTERFACE cxx_std_17)
# A target with the property CFPERF_EXACT gives up fused multiply-adds, to get the same bits everywhere.
target_compile_options(cfperf INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-math-errno;-ffp-contract=$<IF:$<BOOL:$<TARGET_PROPERTY:CFPERF_EXACT>>,off,fast>>")
target_compile_options(cfperf INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
target_link_libraries(cfperf INTERFACE Threads::Threads)

# The same with the inlined GPU kernels, which are compiled into the program that links it.
add_library(cfperf_cuda INTERFACE)
set_target_properties(cfperf_cuda PROPERTIES EXPORT_NAME cuda)
add_library(cfperf::cuda ALIAS cfperf_cuda)
target_link_libraries(cfperf_cuda INTERFACE cfperf)
target_compile_definitions(cfperf_cuda INTERFACE CFPERF_HAS_INLINED_KERNELS)
set(inlined_kernels include/cfperf/cuda/inlined_kernels.cu)
target_sources(cfperf_cuda INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/${inlined_kernels}> $<INSTALL_INTERFACE:${inlined_kernels}>)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(cfperfConfigVersion.cmake
  COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(DIRECTORY csrc/include/ DESTINATION include)
install(TARGETS cfperf cfperf_cuda EXPORT cfperfTargets)
install(EXPORT cfperfTargets NAMESPACE cfperf:: DESTINATION share/cmake/cfperf)
install(FILES csrc/cfperfConfig.cmake ${PROJECT_BINARY_DIR}/cfperfConfigVersion.cmake
  DESTINATION share/cmake/cfperf)

if(CFPERF_PYTHON)
  add_subdirectory(csrc)
endif()
