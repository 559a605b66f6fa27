# The Python modules. They install into the package, which is the install prefix.
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Running GCC's garbage collector less often saves about a tenth of the build time, for the same code.
add_compile_options($<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=786432>)

pybind11_add_module(_cpu NO_EXTRAS python/cpu_module.cpp)
target_link_libraries(_cpu PRIVATE cfperf)
# Most of this file is pybind11's set-up code, on which -O3 only spends build time. The operand
# copies of loop.hpp must still be vectorized.
target_compile_options(_cpu PRIVATE
  $<$<CONFIG:Release>:-O2> $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic>)
install(TARGETS _cpu DESTINATION .)

# Reads operations.def into `jobs`, `units`, `<unit>_jobs`, `<job>_kernels` and `<job>_arithmetic`.
set(operations_file ${CMAKE_CURRENT_SOURCE_DIR}/include/cfperf/operations.def)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${operations_file})
file(STRINGS ${operations_file} entries REGEX "^CFPERF_OPERATION")
foreach(entry IN LISTS entries)
  if(NOT entry MATCHES "\\(([A-Za-z0-9]+), ([a-z_]+), (general|inlined), (fast|ieee|exact)\\)$")
    message(FATAL_ERROR "operations.def has the invalid entry '${entry}'")
  endif()
  list(APPEND jobs ${CMAKE_MATCH_1})
  list(APPEND units ${CMAKE_MATCH_2})
  list(APPEND ${CMAKE_MATCH_2}_jobs ${CMAKE_MATCH_1})
  set(${CMAKE_MATCH_1}_kernels ${CMAKE_MATCH_3})
  set(${CMAKE_MATCH_1}_arithmetic ${CMAKE_MATCH_4})
endforeach()
# These two jobs run only on a CPU, and have their own bindings.
list(PREPEND units cascade)
list(APPEND cascade_jobs PlanCascadeJob)
list(APPEND draw_jobs FiniteRangeJob)
list(REMOVE_DUPLICATES units)

set(targets baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND targets avx2 avx512)
endif()
if(CFPERF_ISA STREQUAL "native")
  try_run(fastest_target compiled ${CMAKE_CURRENT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/cpu/detect_target.cpp)
  list(GET targets ${fastest_target} targets)
elseif(NOT CFPERF_ISA STREQUAL "all")
  message(FATAL_ERROR "CFPERF_ISA is '${CFPERF_ISA}'; expected all or native")
endif()
set(avx2_flags -mavx2 -mfma)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512)

# The linker keeps the first copy of a standard-library function that several objects define, so
# the targets must stay in this order, the most portable first, and link-time optimization off.
foreach(target IN LISTS targets)
  target_compile_definitions(_cpu PRIVATE CFPERF_HAS_${target})
  foreach(unit IN LISTS units)
    set(name ${unit}_${target})
    add_library(${name} OBJECT cpu/solvers.cpp)
    target_link_libraries(${name} PRIVATE cfperf)
    set(instantiations "")
    foreach(job IN LISTS ${unit}_jobs)
      string(APPEND instantiations "CFPERF_INSTANTIATE(${job})")
      if("${${job}_arithmetic}" STREQUAL "exact")
        set_property(TARGET ${name} PROPERTY CFPERF_EXACT ON)
      endif()
    endforeach()
    target_compile_definitions(${name} PRIVATE
      CFPERF_UNIT_${unit} "CFPERF_UNIT_INSTANTIATIONS=${instantiations}" CFPERF_BUILT_FOR=${target})
    # The hot loops are vectorized by hand; -O3 would double the build time to vectorize the rest.
    target_compile_options(${name} PRIVATE ${${target}_flags} $<$<CONFIG:Release>:-O2> -Wall -Wextra
      $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized -Wno-maybe-uninitialized>) # of GCC 12's own AVX-512 header
    target_sources(_cpu PRIVATE $<TARGET_OBJECTS:${name}>)
  endforeach()
endforeach()

if(CFPERF_CUDA STREQUAL "AUTO")
  include(CheckLanguage)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    find_package(CUDAToolkit 12.8 QUIET)
  endif()
  set(CFPERF_CUDA ${CUDAToolkit_FOUND})
endif()
if(CFPERF_CUDA)
  add_subdirectory(cuda)
endif()
