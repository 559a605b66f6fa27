// Run by CMake for CFPERF_ISA=native. The exit status is the index of the target to compile.
#include "detect_target.hpp"

int main() { return int(cfperf::cpu::detect_target()); }
