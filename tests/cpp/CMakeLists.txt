cmake_minimum_required(VERSION 3.24)
project(cfperf_tests LANGUAGES CXX)

add_subdirectory(../.. cfperf)
add_executable(cfperf_tests main.cpp cascade.cpp emulated_gpu.cpp launch_policy.cpp one_thread.cpp)
target_link_libraries(cfperf_tests PRIVATE cfperf::cfperf)
target_compile_features(cfperf_tests PRIVATE cxx_std_20) # for std::barrier
