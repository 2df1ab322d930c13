// Runs of users' compiled functions over NumPy's tables.
#pragma once

#include <vector>

#include "cpu/compiled_entry.h"

namespace abi_fast {

// An input as NumPy holds it, [row][column], with strides in bytes.
struct InputTable {
  const char* values;
  Index columns, row_stride, column_stride;
  bool whole;  // int64, and not float64
};

// Rows of NumPy's tables to pass through an entry. Without `rows`, row i is (first_row + i, 0).
struct CompiledRun {
  CompiledEntry entry;
  Index count;
  Key key;
  Index first_row;
  const Index *rows, *items, *offsets;
  std::vector<InputTable> inputs;
  double* outputs;  // [row][column], contiguous
  std::vector<Index> shape;
};

// Runs in chunks on the thread pool. Returns the first row that failed, or the count if none did.
Index run_compiled(const CompiledRun& run);

}  // namespace abi_fast
