find_package(GTest)
if(NOT GTest_FOUND)
  return()
endif()

# The engine's sources again, under the address and undefined-behaviour sanitizers.
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
add_engine_library(tensorad_engine_sanitized STATIC)
target_compile_options(tensorad_engine_sanitized PUBLIC ${sanitizers} -O0 -g1 -D_GLIBCXX_ASSERTIONS)
target_link_options(tensorad_engine_sanitized PUBLIC ${sanitizers})

add_executable(engine_tests files.cpp ops.cpp pricing.cpp tape.cpp tensors.cpp)
target_link_libraries(engine_tests PRIVATE tensorad_engine_sanitized tensorad_options GTest::gtest_main)
