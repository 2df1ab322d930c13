#include "cpu/dispatch.h"

#include <stdexcept>

#include "cpu/pool.h"
#include "tables.h"  // ABI_TABLES, written by CMake

namespace abi_fast {

#define ABI_DECLARE(target, table) \
  namespace target {               \
  extern const Kernel table[];     \
  }
ABI_TABLES(ABI_DECLARE)

namespace {

struct Table {
  const char* instruction_set;
  const Kernel* kernels;
};

#define ABI_LIST(target, table) {#target, target::table},
const Table tables[] = {ABI_TABLES(ABI_LIST)};

float* scratch_of_thread(Index floats) {
  struct alignas(64) CacheLine {
    float values[16];
  };
  thread_local std::vector<CacheLine> lines;
  const size_t needed = size_t(floats) / 16 + 1;
  if (lines.size() < needed) lines = std::vector<CacheLine>(needed);
  return lines.data()->values;
}

}  // namespace

std::vector<std::string> instruction_sets() {
#ifdef __x86_64__
  std::vector<std::string> names;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    names.push_back("avx512");
    // Its products have been seen to gain only on AMD's processors, so it comes first only there.
    if (__builtin_cpu_supports("avx512bf16")) {
      names.insert(__builtin_cpu_is("amd") ? names.begin() : names.end(), "avx512bf16");
    }
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.push_back("avx2");
  names.push_back("baseline");
  return names;
#else
  return {"neon"};
#endif
}

const Kernel& find_kernel(const std::string& instruction_set, const std::string& name) {
  for (const std::string& supported : instruction_sets()) {
    for (const Table& table : tables) {
      if (supported != instruction_set || supported != table.instruction_set) continue;
      for (const Kernel* kernel = table.kernels; kernel->name; ++kernel) {
        if (name == kernel->name) return *kernel;
      }
    }
  }
  throw std::invalid_argument("no kernel " + name + " for " + instruction_set + " here");
}

void launch(const std::vector<Call>& calls, Index groups, Index repeats) {
  for (const Call& call : calls) {
    if (Index(call.arguments.size()) != call.kernel->argument_bytes) {
      throw std::invalid_argument(std::string("wrong argument size for ") + call.kernel->name);
    }
  }
  parallel_for(groups, [&](Index group) {
    for (Index repeat = 0; repeat < repeats; ++repeat) {
      for (const Call& call : calls) {
        parallel_for(call.tasks, [&](Index index) {
          const Task task{index, call.tasks, group, repeat, scratch_of_thread(call.scratch_floats)};
          call.kernel->run(call.arguments.data(), task);
        });
      }
    }
  });
}

bool run_on_caller(const Kernel* kernel, const void* arguments, Index scratch_floats) noexcept {
  try {
    kernel->run(arguments, {0, 1, 0, 0, scratch_of_thread(scratch_floats)});
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

}  // namespace abi_fast
