# The kernels and the thread pool, without Python, so that they can also be cross-compiled.
option(ABI_WARNINGS_AS_ERRORS "Fail on any compiler warning" OFF)

find_package(Threads REQUIRED)

add_library(abi_options INTERFACE)
target_compile_features(abi_options INTERFACE cxx_std_17)
target_include_directories(abi_options INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_options(abi_options INTERFACE
  -Wall -Wextra -fvisibility=hidden $<$<BOOL:${ABI_WARNINGS_AS_ERRORS}>:-Werror>)

add_library(abi_core STATIC cpu/compiled.cpp cpu/dispatch.cpp cpu/pool.cpp)
target_include_directories(abi_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(abi_core PUBLIC abi_options Threads::Threads)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(instruction_sets neon)
else()
  set(instruction_sets baseline avx2 avx512 avx512bf16)
  set(avx2_flags -mavx2 -mfma)
  set(avx512_flags -mavx512f -mavx512dq -mavx512bw -mavx512vl -mfma)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # GCC 12 warns about its own AVX-512 header (GCC bug 105593).
    list(APPEND avx512_flags -Wno-maybe-uninitialized -Wno-uninitialized)
  endif()
  set(avx512bf16_flags ${avx512_flags} -mavx512bf16)
endif()

file(GLOB families CONFIGURE_DEPENDS kernels/*.h)
foreach(header IN LISTS families)
  cmake_path(GET header STEM family)
  foreach(target IN LISTS instruction_sets)
    add_library(${family}_${target} OBJECT cpu/family.cpp)
    target_link_libraries(${family}_${target} PRIVATE abi_options)
    target_compile_options(${family}_${target} PRIVATE -ffp-contract=fast ${${target}_flags})
    target_compile_definitions(${family}_${target} PRIVATE
      ABI_TARGET=${target} ABI_FAMILY_HEADER="kernels/${family}.h" ABI_FAMILY_TABLE=${family}_kernels)
    target_sources(abi_core PRIVATE $<TARGET_OBJECTS:${family}_${target}>)
    string(APPEND tables " TABLE(${target}, ${family}_kernels)")
  endforeach()
endforeach()
file(CONFIGURE OUTPUT tables.h CONTENT "#define ABI_TABLES(TABLE)${tables}\n")
