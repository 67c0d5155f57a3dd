# The engine's Python module, with its type stubs. It belongs to one Python minor version.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED PATHS "${TENSORAD_NANOBIND_DIR}" NO_DEFAULT_PATH)

nanobind_add_module(_engine NB_STATIC NB_SUPPRESS_WARNINGS NB_DOMAIN tensorad
    autograd.cpp bonds.cpp creation.cpp exchange.cpp layer_ops.cpp module.cpp operators.cpp ops.cpp
    options.cpp runtime.cpp tensor.cpp training.cpp)
target_link_libraries(_engine PRIVATE tensorad_engine tensorad_options)
set_target_properties(_engine PROPERTIES INSTALL_RPATH "$ORIGIN")

set(stubs "${CMAKE_CURRENT_BINARY_DIR}/stubs")
add_custom_command(TARGET _engine POST_BUILD VERBATIM
    COMMAND Python::Interpreter "${CMAKE_CURRENT_SOURCE_DIR}/write_stubs.py" $<TARGET_FILE:_engine> "${stubs}")
install(TARGETS _engine tensorad_engine LIBRARY DESTINATION . COMPONENT python)
install(DIRECTORY "${stubs}/" DESTINATION ../engine COMPONENT python)
