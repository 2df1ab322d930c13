cmake_minimum_required(VERSION 3.20...4.0)
project(abi_fast LANGUAGES CXX)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_subdirectory(csrc)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
# No link-time optimisation, which would mix code built for different instruction sets.
pybind11_add_module(_native NO_EXTRAS csrc/python/module.cpp)
target_link_libraries(_native PRIVATE abi_core)
install(TARGETS _native DESTINATION abi_fast)
# NVRTC compiles the same headers for a GPU, at run time.
install(DIRECTORY csrc/ DESTINATION abi_fast/include
  FILES_MATCHING PATTERN "*.h" PATTERN cpu EXCLUDE PATTERN python EXCLUDE)
