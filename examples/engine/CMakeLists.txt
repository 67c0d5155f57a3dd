# A project of its own, which uses an installed engine.
cmake_minimum_required(VERSION 3.25)
project(tensorad_examples LANGUAGES CXX)

if(NOT TARGET tensorad::engine)
  find_package(tensorad 0.1 REQUIRED)
endif()
foreach(name greeks network portfolio z_spread)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} PRIVATE tensorad::engine)
endforeach()
