# Each of these is compiled once for every target; see core/target.h.
set(KERNEL_SOURCES
    kernels/arrays/elements.cpp
    kernels/arrays/generate.cpp
    kernels/arrays/updates.cpp
    kernels/bonds/bootstrap.cpp
    kernels/bonds/portfolio.cpp
    kernels/bonds/price.cpp
    kernels/bonds/risk.cpp
    kernels/bonds/solve.cpp
    kernels/bonds/yield_risk.cpp
    kernels/bonds/zero_coupon.cpp
    kernels/bonds/zero_rate.cpp
    kernels/montecarlo/exercise.cpp
    kernels/montecarlo/gbm.cpp
    kernels/montecarlo/heston.cpp
    kernels/montecarlo/loadings.cpp
    kernels/montecarlo/local_vol.cpp
    kernels/montecarlo/multi_gbm.cpp
    kernels/options/black_scholes.cpp
    kernels/options/heston.cpp
    kernels/options/implied_vol.cpp
    kernels/tensor/attention.cpp
    kernels/tensor/elementwise.cpp
    kernels/tensor/elementwise_backward.cpp
    kernels/tensor/embedding.cpp
    kernels/tensor/grouping.cpp
    kernels/tensor/histogram.cpp
    kernels/tensor/images.cpp
    kernels/tensor/patterned.cpp
    kernels/tensor/product.cpp
    kernels/tensor/reductions.cpp
    kernels/tensor/rows.cpp
    kernels/tensor/scan.cpp
    kernels/tensor/selection.cpp
    kernels/tensor/sparse.cpp
    kernels/tensor/triangular.cpp
    kernels/tensor/windows.cpp)
set(USER_PAYOFF_SOURCE kernels/user_payoff/price.cpp)

add_library(tensorad_options INTERFACE)
target_include_directories(tensorad_options INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_options(tensorad_options INTERFACE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers;-Wno-psabi>"
    "$<$<AND:$<COMPILE_LANGUAGE:CXX>,$<BOOL:${TENSORAD_WERROR}>>:-Werror>"
    "$<$<AND:$<COMPILE_LANGUAGE:CUDA>,$<BOOL:${TENSORAD_WERROR}>>:--Werror=all-warnings>")

# Everything that does not see PyTorch. The portable objects come first, so that the linker keeps
# their copies of the standard library's inline functions.
add_library(tensorad_kernels STATIC
    core/kernel_set.cpp
    kernels/bonds/schedule.cpp
    kernels/bonds/signatures.cpp
    kernels/montecarlo/signatures.cpp
    kernels/options/signatures.cpp
    kernels/tensor/matrix_table.cpp
    kernels/tensor/shaped_table.cpp
    kernels/tensor/table.cpp
    kernels/user_payoff/program.cpp
    rules/op.cpp)
target_link_libraries(tensorad_kernels PUBLIC tensorad_options)

function(add_kernel_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;FLAGS")
  add_library(tensorad_${name} OBJECT ${arg_SOURCES})
  target_link_libraries(tensorad_${name} PRIVATE tensorad_options)
  target_compile_definitions(tensorad_${name} PRIVATE TENSORAD_TARGET=${name})
  target_compile_options(tensorad_${name} PRIVATE ${arg_FLAGS})
  target_sources(tensorad_kernels PRIVATE $<TARGET_OBJECTS:tensorad_${name}>)
endfunction()

set(CPU_FLAGS -fno-math-errno -fno-trapping-math -ffp-contract=fast)
add_kernel_target(portable SOURCES ${KERNEL_SOURCES} ${USER_PAYOFF_SOURCE} FLAGS ${CPU_FLAGS})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_definitions(tensorad_options INTERFACE TENSORAD_WITH_X86)
  set(avx2_flags ${CPU_FLAGS} -mavx2 -mfma)
  set(avx512_flags ${CPU_FLAGS} -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
  # GCC would copy a pack of several registers 16 bytes at a time, which stalls the next load of it.
  include(CheckCXXCompilerFlag)
  check_cxx_compiler_flag(-mmove-max=256 TENSORAD_HAS_MOVE_MAX)
  if(TENSORAD_HAS_MOVE_MAX)
    list(APPEND avx2_flags -mmove-max=256 -mstore-max=256)
    list(APPEND avx512_flags -mmove-max=512 -mstore-max=512)
  endif()
  add_kernel_target(avx2 SOURCES ${KERNEL_SOURCES} FLAGS ${avx2_flags})
  add_kernel_target(avx512 SOURCES ${KERNEL_SOURCES} FLAGS ${avx512_flags})
  # Packs of several registers are quick only with the inlining of -O3.
  add_kernel_target(avx2_wide SOURCES ${USER_PAYOFF_SOURCE}
                    FLAGS ${avx2_flags} -O3 -DTENSORAD_PACK_REGISTERS=8)
  add_kernel_target(avx512_wide SOURCES ${USER_PAYOFF_SOURCE}
                    FLAGS ${avx512_flags} -O3 -DTENSORAD_PACK_REGISTERS=4)
endif()

if(TENSORAD_CUDA_ARCHITECTURES)
  # A source has one language in CMake, so nvcc gets each through a one-line .cu file.
  foreach(source IN LISTS KERNEL_SOURCES USER_PAYOFF_SOURCE)
    string(REGEX REPLACE "\\.cpp$" ".cu" wrapper "${CMAKE_CURRENT_BINARY_DIR}/${source}")
    file(CONFIGURE OUTPUT "${wrapper}" CONTENT "#include \"${source}\"\n")
    list(APPEND CUDA_SOURCES "${wrapper}")
  endforeach()
  target_compile_definitions(tensorad_options INTERFACE TENSORAD_WITH_CUDA)
  add_kernel_target(cuda SOURCES ${CUDA_SOURCES} FLAGS --expt-relaxed-constexpr)
  target_link_libraries(tensorad_kernels PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})

  # Users' payoffs are compiled at run time, against headers that the library carries.
  file(GLOB headers RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS
       core/*.h core/*.cuh kernels/montecarlo/*.h kernels/user_payoff/*.h)
  set(embedded "${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cc")
  add_custom_command(
      OUTPUT "${embedded}" DEPENDS ${headers} embed_headers.cmake VERBATIM
      WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
      COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${embedded}" "-DHEADERS=${headers}" -P embed_headers.cmake)
  target_sources(tensorad_kernels PRIVATE
      core/disk_cache.cpp core/loaded_kernel.cpp core/runtime_compiler.cpp
      kernels/user_payoff/cuda_source.cpp "${embedded}")
  set_source_files_properties(core/runtime_compiler.cpp PROPERTIES
      COMPILE_DEFINITIONS "TENSORAD_VERSION=\"${TENSORAD_VERSION}\"")
endif()

add_subdirectory(engine)

if(TENSORAD_TORCH_DIR)
  add_library(tensorad_libtorch INTERFACE)
  # A wheel has its own headers. conda keeps them, and the libraries, in the environment's prefix.
  file(REAL_PATH "${TENSORAD_TORCH_DIR}/lib/libc10.so" c10_library)
  cmake_path(SET torch_headers NORMALIZE "${c10_library}/../../include")
  if(EXISTS "${TENSORAD_TORCH_DIR}/include/ATen")
    set(torch_headers "${TENSORAD_TORCH_DIR}/include")
  endif()
  target_include_directories(tensorad_libtorch SYSTEM INTERFACE
      "${torch_headers}" "${torch_headers}/torch/csrc/api/include")
  target_compile_definitions(tensorad_libtorch INTERFACE
      _GLIBCXX_USE_CXX11_ABI=${TENSORAD_TORCH_CXX11_ABI})
  target_link_directories(tensorad_libtorch INTERFACE "${TENSORAD_TORCH_DIR}/lib")
  target_link_libraries(tensorad_libtorch INTERFACE c10 torch_cpu)

  # It does not link Python, so one build serves any Python with this PyTorch version.
  add_library(tensorad_torch MODULE
      torch/aten.cpp torch/autograd.cpp torch/c_interface.cpp torch/execute.cpp
      torch/interrupts.cpp torch/library.cpp torch/tensor/autograd.cpp torch/tensor/library.cpp)
  target_compile_definitions(tensorad_torch PRIVATE AT_PER_OPERATOR_HEADERS)
  target_link_libraries(tensorad_torch PRIVATE tensorad_kernels tensorad_libtorch)
  if(TENSORAD_CUDA_ARCHITECTURES)
    target_link_libraries(tensorad_torch PRIVATE c10_cuda)
  endif()
  # at::parallel_for is inline OpenMP; without the flag it would run on one thread.
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(tensorad_torch PRIVATE OpenMP::OpenMP_CXX)
  set_target_properties(tensorad_torch PROPERTIES SKIP_BUILD_RPATH ON)
  install(TARGETS tensorad_torch LIBRARY DESTINATION . COMPONENT python)
endif()
