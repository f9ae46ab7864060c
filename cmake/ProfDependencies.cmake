find_package(MLIR REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "prof needs MLIR 22, but ${MLIR_DIR} holds "
                      "${LLVM_PACKAGE_VERSION}. Set MLIR_DIR.")
endif()
if(NOT TARGET MLIR OR NOT TARGET LLVM)
  message(FATAL_ERROR "prof needs an MLIR with the shared libMLIR and libLLVM.")
endif()
list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

find_package(SQLite3 REQUIRED)
find_path(PROF_EIGEN_INCLUDE_DIR Eigen/Core PATH_SUFFIXES eigen3 REQUIRED)

find_package(ZLIB REQUIRED)
find_package(simdjson REQUIRED)
if(NOT PROF_RE2_INCLUDE_DIR OR NOT PROF_RE2_LIBRARY)
  message(FATAL_ERROR "prof needs RE2 (libre2-dev).")
endif()

# The report carries it, and so needs no network.
find_file(PROF_CHART_JS chart.min.js PATH_SUFFIXES share/javascript/chart.js
          DOC "The bundle of Chart.js 3 (libjs-chart.js)" REQUIRED)

# oneDNN's own package file demands the OpenCL headers, which the CPU engine
# does not need.
find_path(PROF_DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(PROF_DNNL_LIBRARY dnnl REQUIRED)
find_path(PROF_OPENBLAS_INCLUDE_DIR openblas_config.h
          PATH_SUFFIXES openblas-openmp openblas REQUIRED)
find_library(PROF_OPENBLAS_LIBRARY openblas
             PATH_SUFFIXES openblas-openmp REQUIRED)
