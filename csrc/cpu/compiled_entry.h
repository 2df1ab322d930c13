// The boundary with users' functions that Numba has compiled (abi_fast/model/compiled/entry.py).
#pragma once

#include "math/base.h"

namespace abi_fast {

// A user's simulator or summary over a chunk of `count` rows. It needs no GIL, may run on many
// threads at once, and gives a row the same bits wherever in a chunk that row lies.
//
// Inputs and outputs are float64 tables [column][row], whose columns start a stride apart. The
// input columns are the arguments in the order that they were compiled for, arrays flattened in C
// order and whole numbers held as floats. The output columns are the result, flattened likewise.
// No two of the arrays may overlap.
//
// - rows, items: a simulator's row i draws from the stream (key, first_row + rows[i], items[i]).
//   A summary ignores them.
// - offsets: for a summary of data sets of varying length, row i is input rows offsets[i] to
//   offsets[i + 1]. Otherwise ignored.
// - shape: the shape that every row must return, as Entry.output_shape finds it.
// - status: zero for a row that is done, and nonzero if it raised or returned another shape.
//
// It returns nonzero if any row failed, and then outputs and statuses hold only up to the first
// such row. Entry.output_shape replays that row, to raise its exception.
using CompiledEntry = Index (*)(Index count, Key key, Index first_row, const Index* rows,
                                const Index* items, const Index* offsets, const double* inputs,
                                Index input_stride, double* outputs, Index output_stride,
                                const Index* shape, Index* status);

}  // namespace abi_fast
