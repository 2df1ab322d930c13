// The choice of instruction set, and the running of kernels on the thread pool.
#pragma once

#include <string>
#include <vector>

#include "cpu/kernel.h"

namespace abi_fast {

// Those that this processor runs, fastest first.
std::vector<std::string> instruction_sets();

const Kernel& find_kernel(const std::string& instruction_set, const std::string& name);

struct Call {
  const Kernel* kernel;
  std::string arguments;
  Index tasks;
  Index scratch_floats;
};

// Each group runs the calls in order, `repeats` times. A call's tasks may run at the same time.
void launch(const std::vector<Call>& calls, Index groups, Index repeats);

// One task on the calling thread, for code that Numba compiled. False if memory ran out.
bool run_on_caller(const Kernel* kernel, const void* arguments, Index scratch_floats) noexcept;

}  // namespace abi_fast
