# The standalone engine. It links the same kernels as the PyTorch library, and nothing of PyTorch.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

find_path(TENSORAD_JSON_INCLUDE_DIR nlohmann/json.hpp)
if(NOT TENSORAD_JSON_INCLUDE_DIR)
  message(FATAL_ERROR "The engine needs the headers of nlohmann/json. Install them (on Debian, "
                      "nlohmann-json3-dev), or set TENSORAD_JSON_INCLUDE_DIR.")
endif()

# The tests build it a second time.
function(add_engine_library name kind)
  set(patterns files memory ops pricing tape tensor training)
  list(TRANSFORM patterns REPLACE ".+" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/\\0/*.cpp")
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  add_library(${name} ${kind} ${sources})
  target_include_directories(${name} PUBLIC
      "$<BUILD_INTERFACE:${CMAKE_CURRENT_FUNCTION_LIST_DIR}/include>"
      "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc>" $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_include_directories(${name} SYSTEM PRIVATE "${TENSORAD_JSON_INCLUDE_DIR}")
  target_link_libraries(${name} PRIVATE tensorad_kernels OpenMP::OpenMP_CXX)
  target_compile_features(${name} PUBLIC cxx_std_20)
endfunction()

add_engine_library(tensorad_engine SHARED)
add_library(tensorad::engine ALIAS tensorad_engine)
# It exports its own functions, and not those of the kernels or of the CUDA runtime.
set_target_properties(tensorad_engine PROPERTIES
    EXPORT_NAME engine CXX_VISIBILITY_PRESET default VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(tensorad_engine PRIVATE -fno-semantic-interposition)
target_link_options(tensorad_engine PRIVATE
    LINKER:--exclude-libs,ALL LINKER:-Bsymbolic-functions LINKER:--no-undefined)

set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/tensorad")
set(header_folder "${CMAKE_INSTALL_INCLUDEDIR}/tensorad")
write_basic_package_version_file(tensoradConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS tensorad_engine EXPORT tensorad LIBRARY COMPONENT engine)
install(EXPORT tensorad NAMESPACE tensorad:: FILE tensoradConfig.cmake
        DESTINATION "${package_folder}" COMPONENT engine)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/tensoradConfigVersion.cmake"
        DESTINATION "${package_folder}" COMPONENT engine)
install(DIRECTORY include/tensorad/engine DESTINATION "${header_folder}" COMPONENT engine)
install(FILES include/tensorad/engine.h ../core/dtype.h ../core/error.h
        DESTINATION "${header_folder}" COMPONENT engine)

if(TENSORAD_NANOBIND_DIR)
  add_subdirectory(python)
endif()
