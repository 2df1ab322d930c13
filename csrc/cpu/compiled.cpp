#include "cpu/compiled.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>

#include "cpu/pool.h"

namespace abi_fast {
namespace {

// A chunk's tables should stay in the first levels of cache.
constexpr Index chunk_values = 4096;
constexpr Index vector_rows = 32;  // a whole number of turns of any vectorised loop
constexpr Index tasks_per_thread = 8;

// An odd number of cache lines, so that columns do not all compete for the same cache sets.
Index padded(Index rows) { return rows < 8 ? rows : ((rows + 7) / 8 | 1) * 8; }

template <class Number>
void read_columns(const InputTable& table, Index first, Index count, double* to, Index stride) {
  for (Index column = 0; column < table.columns; ++column) {
    const char* from = table.values + first * table.row_stride + column * table.column_stride;
    for (Index row = 0; row < count; ++row) {
      to[column * stride + row] =
          double(*reinterpret_cast<const Number*>(from + row * table.row_stride));
    }
  }
}

// One thread's buffers, and its way through a chunk.
class Worker {
 public:
  Worker(const CompiledRun& run, Index input_columns, Index output_columns, Index chunk)
      : run_(run),
        input_columns_(input_columns),
        output_columns_(output_columns),
        outputs_(output_columns * padded(chunk)),
        counting_(chunk),
        zeros_(chunk),
        offsets_(chunk + 1),
        status_(chunk) {
    std::iota(counting_.begin(), counting_.end(), 0);
  }

  // How many of the rows were done before one failed.
  Index work(Index first, Index count) {
    const Index input_stride = read_inputs(first, count), stride = padded(count);
    const bool listed = run_.rows != nullptr;
    if (run_.entry(count, run_.key, listed ? 0 : run_.first_row + first,
                   listed ? run_.rows + first : counting_.data(),
                   listed ? run_.items + first : zeros_.data(), offsets_.data(), inputs_.data(),
                   input_stride, outputs_.data(), stride, run_.shape.data(), status_.data())) {
      const auto failed = [](Index status) { return status != 0; };
      return std::find_if(status_.begin(), status_.end(), failed) - status_.begin();
    }
    double* to = run_.outputs + first * output_columns_;
    for (Index column = 0; column < output_columns_; ++column) {
      for (Index row = 0; row < count; ++row) {
        to[row * output_columns_ + column] = outputs_[column * stride + row];
      }
    }
    return count;
  }

 private:
  // Returns the stride.
  Index read_inputs(Index first, Index count) {
    if (run_.offsets) {
      for (Index row = 0; row <= count; ++row) {
        offsets_[row] = run_.offsets[first + row] - run_.offsets[first];
      }
      first = run_.offsets[first];
      count = offsets_[count];
    }
    const Index stride = padded(count);
    inputs_.resize(input_columns_ * stride);
    double* to = inputs_.data();
    for (const InputTable& table : run_.inputs) {
      (table.whole ? read_columns<Index> : read_columns<double>)(table, first, count, to, stride);
      to += table.columns * stride;
    }
    return stride;
  }

  const CompiledRun& run_;
  const Index input_columns_, output_columns_;
  std::vector<double> inputs_, outputs_;
  std::vector<Index> counting_, zeros_, offsets_, status_;
};

}  // namespace

Index run_compiled(const CompiledRun& run) {
  Index input_columns = 0;
  for (const InputTable& table : run.inputs) input_columns += table.columns;
  const Index output_columns =
      std::accumulate(run.shape.begin(), run.shape.end(), Index(1), std::multiplies<>());
  const Index length = run.offsets ? (run.offsets[run.count] - run.offsets[0]) / run.count : 1;
  const Index fitting = chunk_values / (input_columns * length + output_columns + 3);
  const Index even_share = run.count / (tasks_per_thread * thread_count());
  Index chunk = std::clamp<Index>(even_share, 1, std::max<Index>(fitting, 8));
  if (chunk > vector_rows) chunk -= chunk % vector_rows;

  std::atomic<Index> next{0}, failed{run.count};
  parallel_for(std::min<Index>(thread_count(), run.count), [&](Index) {
    Worker worker(run, input_columns, output_columns, chunk);
    // Chunks are taken in order, so every row before a failure has been tried.
    for (Index first; (first = next.fetch_add(chunk)) < failed;) {
      const Index count = std::min(chunk, run.count - first), done = worker.work(first, count);
      for (Index known = failed; done < count && first + done < known;) {
        failed.compare_exchange_weak(known, first + done);
      }
    }
  });
  return failed;
}

}  // namespace abi_fast
