cmake_minimum_required(VERSION 3.20...4.0)
project(abi_fast_neon LANGUAGES CXX)

add_subdirectory(../../csrc core)
add_executable(runner runner.cpp)
target_link_libraries(runner PRIVATE abi_core -static)
