# Driven by setup.py, which finds PyTorch and nvcc. The kernels build without either.
cmake_minimum_required(VERSION 3.25)
project(tensorad LANGUAGES CXX)

set(TENSORAD_CUDA_ARCHITECTURES "" CACHE STRING "CUDA architectures; empty for a CPU-only build")
set(TENSORAD_TORCH_DIR "" CACHE PATH "The torch package; empty to build the kernels alone")
set(TENSORAD_TORCH_CXX11_ABI 1 CACHE STRING "PyTorch's _GLIBCXX_USE_CXX11_ABI")
set(TENSORAD_VERSION "" CACHE STRING "The package's version, for the cache of compiled payoffs")
option(TENSORAD_WERROR "Treat warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER "${CCACHE}")
  set(CMAKE_CUDA_COMPILER_LAUNCHER "${CCACHE}")
endif()

if(TENSORAD_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES ${TENSORAD_CUDA_ARCHITECTURES})
  set(CMAKE_CUDA_STANDARD 20)
  set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
  enable_language(CUDA)
  find_package(CUDAToolkit REQUIRED)
endif()

add_subdirectory(csrc)
