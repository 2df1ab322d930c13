// A compiled kernel, as the code outside an instruction set's namespace sees it.
#pragma once

#include "math/base.h"

namespace abi_fast {

using KernelFunction = void (*)(const void* arguments, const Task& task);

struct Kernel {
  const char* name;  // null at the end of a table
  const char* declaration;
  Index argument_bytes;
  KernelFunction run;
};

}  // namespace abi_fast
