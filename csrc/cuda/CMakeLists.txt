# CFPERF_CUDA_ARCHITECTURES is "local" for this machine's GPUs, or "all" for those of a wheel: machine
# code from the T4 on, and PTX from which newer GPUs compile their own. CMAKE_CUDA_ARCHITECTURES
# overrides both.
set(CFPERF_CUDA_ARCHITECTURES local CACHE STRING "local, which means all where there is no GPU, or all")
option(CFPERF_REPORT_RESOURCES "Print each kernel's registers and spills" OFF)
if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
  set(CFPERF_CUDA_ARCHITECTURES given)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12.8 REQUIRED)
if(CFPERF_CUDA_ARCHITECTURES STREQUAL "local" AND CMAKE_CUDA_ARCHITECTURES_NATIVE MATCHES "^[0-9]")
  set(CMAKE_CUDA_ARCHITECTURES native)
elseif(NOT CFPERF_CUDA_ARCHITECTURES STREQUAL "given")
  # Two versions of PTX serve all, so that the compiler's first half runs only twice.
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  string(APPEND CMAKE_CUDA_FLAGS " -gencode=arch=compute_75,code=[sm_75,sm_80,sm_86,sm_89]"
    " -gencode=arch=compute_90,code=[sm_90,sm_100,sm_120,compute_90]")
endif()
string(APPEND CMAKE_CUDA_FLAGS " --compress-mode=size")

pybind11_add_module(_cuda NO_EXTRAS ../python/cuda_module.cpp driver.cu)
target_link_libraries(_cuda PRIVATE cfperf CUDA::cudart_static)
set_target_properties(_cuda PROPERTIES CUDA_RUNTIME_LIBRARY None)
install(TARGETS _cuda DESTINATION .)

function(add_kernels name job source)
  add_library(${name} OBJECT ${source})
  target_link_libraries(${name} PRIVATE cfperf)
  target_compile_definitions(${name} PRIVATE CFPERF_JOB=${job} CFPERF_HAS_INLINED_KERNELS)
  target_compile_options(${name} PRIVATE ${ARGN} $<$<BOOL:${CFPERF_REPORT_RESOURCES}>:-Xptxas=-v>)
  target_sources(_cuda PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# The flags for each arithmetic of operations.def. With `fast`, division and square roots in float
# are within 2 ulp, and take no branch. Double is unaffected, and so are NaN and infinity.
set(fast_flags --prec-div=false --prec-sqrt=false)
set(ieee_flags "")
set(exact_flags --fmad=false)
foreach(job IN LISTS jobs)
  set(flags ${${${job}_arithmetic}_flags})
  add_kernels(cuda_${job} ${job} launchers.cu ${flags})
  if("${${job}_kernels}" STREQUAL "inlined")
    add_kernels(cuda_inlined_${job} ${job} ../include/cfperf/cuda/inlined_kernels.cu ${flags})
  endif()
endforeach()
