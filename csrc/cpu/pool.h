// The thread pool. It survives a fork, and serves several callers and nested loops at once.
#pragma once

#include <functional>

#include "math/base.h"

namespace abi_fast {

// Threads that work on a loop, its caller included. At first, one for each usable processor.
int thread_count();
void set_thread_count(int count);
void limit_default_threads(int most);

// Runs body(0), ..., body(tasks - 1) in any order, and rethrows the first exception.
void parallel_for(Index tasks, const std::function<void(Index)>& body);

}  // namespace abi_fast
