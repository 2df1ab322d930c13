#include "cpu/pool.h"

#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace abi_fast {
namespace {

// Longer than the gap between two phases of a training step, and short enough that an idle pool
// costs other processes nothing.
constexpr std::chrono::microseconds spin_time{60};

int usable_processors() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return int(std::max(std::thread::hardware_concurrency(), 1u));
}

// The default is found at its first use, and again after a fork: a worker sets its affinity late.
std::atomic<int> chosen_threads{0}, default_threads{0}, most_default_threads{1 << 10};

// How many loops enclose the code that this thread is running.
thread_local int nesting = 0;

struct Loop {
  const std::function<void(Index)>& body;
  const Index tasks;
  const int depth = nesting;
  std::atomic<Index> next{0};
  std::atomic<int> helpers{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error = nullptr;

  void drain() {
    const int outer = nesting;
    nesting = depth + 1;
    try {
      for (Index task = next++; task < tasks; task = next++) body(task);
    } catch (...) {
      next = tasks;
      if (!failed.exchange(true)) error = std::current_exception();
    }
    nesting = outer;
  }
};

class Pool {
 public:
  void run(Loop& loop) {
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      for (; workers_ < thread_count() - 1; ++workers_) {
        std::thread(&Pool::work, this).detach();
      }
      open_.push_back(&loop);
    }
    announce();
    loop.drain();
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      open_.erase(std::find(open_.begin(), open_.end(), &loop));
    }
    // Only deeper loops are joined here: a task of an outer one could outlast this loop by far.
    for (unsigned seen = events_; loop.helpers > 0; seen = events_) {
      if (!help(loop.depth + 1)) wait_for_event(seen);
    }
  }

 private:
  void work() {
    for (unsigned seen = events_; !retire(); seen = events_) {
      if (!help(0)) wait_for_event(seen);
    }
  }

  bool retire() {
    if (workers_ < thread_count()) return false;
    const std::lock_guard<std::mutex> lock(mutex_);
    if (workers_ < thread_count()) return false;
    --workers_;
    return true;
  }

  bool help(int least_depth) {
    Loop* chosen = nullptr;
    {
      const std::lock_guard<std::mutex> lock(mutex_);
      for (Loop* loop : open_) {
        if (loop->depth < least_depth || loop->next >= loop->tasks) continue;
        if (!chosen || loop->helpers < chosen->helpers) chosen = loop;
      }
      if (!chosen) return false;
      ++chosen->helpers;
    }
    chosen->drain();
    --chosen->helpers;
    announce();
    return true;
  }

  void announce() {
    ++events_;
    if (sleepers_ == 0) return;
    const std::lock_guard<std::mutex> lock(mutex_);
    woken_.notify_all();
  }

  void wait_for_event(unsigned seen) {
    const auto deadline = std::chrono::steady_clock::now() + spin_time;
    while (std::chrono::steady_clock::now() < deadline) {
      if (events_ != seen) return;
    }
    std::unique_lock<std::mutex> lock(mutex_);
    ++sleepers_;
    woken_.wait(lock, [&] { return events_ != seen; });
    --sleepers_;
  }

  std::mutex mutex_;
  std::condition_variable woken_;
  std::vector<Loop*> open_;
  std::atomic<int> workers_{0};
  std::atomic<unsigned> events_{0};
  std::atomic<int> sleepers_{0};
};

// Never destroyed: its threads may outlive static objects, and after a fork its lock may be held
// by a thread that the child does not have.
Pool* pool = new Pool;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] {
  pool = new Pool;
  default_threads = 0;
});

}  // namespace

int thread_count() {
  if (chosen_threads) return chosen_threads;
  if (!default_threads) default_threads = usable_processors();
  return std::min<int>(default_threads, most_default_threads);
}

void set_thread_count(int count) { chosen_threads = count; }

void limit_default_threads(int most) { most_default_threads = most; }

void parallel_for(Index tasks, const std::function<void(Index)>& body) {
  if (tasks == 1 || thread_count() == 1) {
    for (Index task = 0; task < tasks; ++task) body(task);
    return;
  }
  Loop loop{body, tasks};
  pool->run(loop);
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace abi_fast
