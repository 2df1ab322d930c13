// Compiled once for each header in kernels/ and each instruction set.
//
// Everything here is in the instruction set's own namespace and uses no standard library: of a
// shared inline function, the linker might keep the copy that an older processor cannot run.
#include ABI_FAMILY_HEADER
#include "cpu/kernel.h"

namespace abi_fast::ABI_TARGET {

template <class Arguments, void (*kernel)(const Arguments&, const Task&)>
void enter(const void* packed, const Task& task) {
  [[maybe_unused]] const FlushSubnormals flush;
  Arguments arguments;
  __builtin_memcpy(&arguments, packed, sizeof arguments);
  kernel(arguments, task);
}

#define ABI_ENTRY(name, Arguments) \
  {#name, Arguments##Declaration, sizeof(Arguments), enter<Arguments, name>},

// Constant data, so that loading the module runs none of this file's code.
extern const Kernel ABI_FAMILY_TABLE[];
constexpr Kernel ABI_FAMILY_TABLE[] = {ABI_KERNELS(ABI_ENTRY){}};

}  // namespace abi_fast::ABI_TARGET
