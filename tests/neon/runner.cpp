// Runs one launch with the NEON kernels: runner MEMORY_FILE GROUPS REPEATS, and then for each call
// KERNEL TASKS SCRATCH ARGUMENTS_OFFSET. The file holds the arrays and the packed arguments, whose
// pointers assume the address that it is mapped at.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "cpu/dispatch.h"

int main(int count, char** words) {
  const int file = open(words[1], O_RDWR);
  void* const wanted = reinterpret_cast<void*>(0x2000000000);
  const size_t bytes = size_t(lseek(file, 0, SEEK_END));
  if (mmap(wanted, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0) != wanted) return 1;
  std::vector<abi_fast::Call> calls;
  for (char** call = words + 4; call < words + count; call += 4) {
    const abi_fast::Kernel& kernel = abi_fast::find_kernel("neon", call[0]);
    const std::string arguments(static_cast<char*>(wanted) + atoll(call[3]), kernel.argument_bytes);
    calls.push_back({&kernel, arguments, atoll(call[1]), atoll(call[2])});
  }
  abi_fast::launch(calls, atoll(words[2]), atoll(words[3]));
}
