// A table of runs of a native model.
#pragma once

#include "math/block.h"
#include "math/simulators/simulate.h"

namespace abi_fast::ABI_TARGET {

// Run r reads parameters[column][r], whose columns are padded to whole vectors, and writes
// outputs[r][output_size]. Set s has the stream of row rows[s], or of first_row + s. It is run s,
// or with `offsets` the runs from offsets[s] up to offsets[s + 1], each an item of that row.
ABI_ARGUMENTS(SimulateRuns, {
  int model;
  const float* settings;
  const float* parameters;
  Index parameter_stride;
  Key key;
  Index first_row;
  const Index* rows;
  const Index* offsets;
  Index sets;
  Index runs;
  int output_size;
  double* outputs;
});

ABI_FUNCTION Stream stream_of_runs(const SimulateRuns& call, Index first_run) {
  if (!call.rows && !call.offsets) return Stream::of_rows(call.key, call.first_row + first_run);
  Index set = 0;
  for (Index left = call.offsets ? call.sets : 0; left > 1; left -= left / 2) {
    set += call.offsets[set + left / 2] <= first_run ? left / 2 : 0;
  }
  Index rows[lane_count], items[lane_count];
  for (int lane = 0; lane < lane_count; ++lane) {
    const Index run = smaller(first_run + lane, call.runs - 1);
    if (!call.offsets) set = run;
    while (call.offsets && call.offsets[set + 1] <= run) ++set;
    rows[lane] = call.rows ? call.rows[set] : call.first_row + set;
    items[lane] = call.offsets ? run - call.offsets[set] : 0;
  }
  return Stream::of_cells(call.key, rows, items);
}

ABI_ROUTINE void simulate_runs(const SimulateRuns& call, const Task& task) {
  const Share share = share_of(task, call.runs, lane_count);
  for_each_lane(share.count, [&](Index first) {
    const Index run = share.first + first;
    float results[most_outputs * lane_count];
    simulate(ModelId(call.model), call.settings, call.parameters + run, call.parameter_stride,
             stream_of_runs(call, run), results, lane_count);
    for (int column = 0; column < call.output_size; ++column) {
      scatter(call.outputs + run * call.output_size + column, call.output_size, share.count - first,
              load(results + column * lane_count));
    }
  });
}

#define ABI_KERNELS(KERNEL) KERNEL(simulate_runs, SimulateRuns)

}  // namespace abi_fast::ABI_TARGET
