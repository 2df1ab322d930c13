// The streaming pass of ABC: a tile of rows is measured, and only those within a limit are stored.
#pragma once

#include "math/block.h"
#include "math/distances.h"
#include "math/prior.h"

namespace abi_fast::ABI_TARGET {

// One task's acceptance. It counts every row that passes in counts[task], and stores the first
// `capacity` of them, in order, in distances[task][capacity] and records[task][capacity][width].
// Those arguments, and the metric's, have the same names in every `Call`. `distances` may be null.
template <class Call>
class Sieve {
 public:
  // Takes 4 * tile floats of scratch. A tile is a multiple of 16 rows.
  ABI_FUNCTION Sieve(const Call& call, const Task& task)
      : call_(call),
        task_(task.index),
        distances_(reinterpret_cast<double*>(task.scratch)),
        marks_(task.scratch + 2 * call.tile),
        places_(reinterpret_cast<int*>(task.scratch + 3 * call.tile)) {}

  ABI_FUNCTION float* free_scratch() const { return marks_ + 2 * call_.tile; }

  // `reader(first)` gives the `read` of distance_of for the lanes from row `first` of the tile, and
  // `field(row, index)` one number of a row's record.
  template <class Reader, class Field>
  ABI_FUNCTION void sift(int rows, Reader reader, Field field) {
    const Metric metric{Norm(call_.norm), call_.columns, call_.observed, call_.weights};
    const double limit = call_.limit;
    double* const distances = distances_;
    float* const marks = marks_;
    const int passed = int(sum_over_lanes(rows, [&](Index first) {
      Doubles distance;
      distance_of(metric, reader(first), distance);
      for (int part = 0; part < double_parts; ++part) {
        Cells<double>{distances + first, 1, lane_count}.set(part, distance[part]);
      }
      const Mask passes = at_most(distance, limit) & lanes_before(first, rows);
      const Float mark = passes ? splat(1.0f) : splat(0.0f);
      store(marks + first, mark);
      return mark;
    }));
    if (passed > 0 && count_ + passed <= call_.capacity) {
      list_passed(rows, passed);
      store_passed(passed, field);
    }
    count_ += passed;
  }

  ABI_FUNCTION void finish() const {
    for_each_item(1, [&](Index) { call_.counts[task_] = count_; });
  }

 private:
  ABI_FUNCTION void list_passed(int rows, int passed) const {
    // Where many rows pass, a branch that skips empty vectors is mispredicted too often to pay.
    const bool is_dense = passed * 32 > rows;
    const float* const marks = marks_;
    int* const places = places_;
    for_each_item(1, [&](Index) {
      for (int first = 0, listed = 0; first < rows; first += lane_count) {
        if (!is_dense && !any(load(marks + first) > 0.0f)) continue;
        ABI_UNROLL
        for (int row = first; row < first + lane_count; ++row) {
          places[listed] = row;
          listed += int(marks[row]);
        }
      }
    });
  }

  template <class Field>
  ABI_FUNCTION void store_passed(int passed, Field field) const {
    const Index first = task_ * call_.capacity + count_;
    const int width = call_.width;
    for_each_item(passed, [&](Index index) {
      const int row = places_[index];
      if (call_.distances) call_.distances[first + index] = distances_[row];
      double* const record = call_.records + (first + index) * width;
      for (int at = 0; at < width; ++at) record[at] = field(row, at);
    });
  }

  const Call& call_;
  const Index task_;
  double* const distances_;
  float* const marks_;
  int* const places_;
  Index count_ = 0;
};

ABI_FUNCTION void load_doubles(const float* source, Doubles& parts) { widen(load(source), parts); }

ABI_FUNCTION void load_doubles(const double* source, Doubles& parts) {
  for (int part = 0; part < double_parts; ++part) {
    parts[part] = Cells<const double>{source, 1, lane_count}.get(part);
  }
}

template <bool truth>
struct Known {
  static constexpr bool value = truth;
};

// Fills parameters[column][stride] from the prior.
ABI_FUNCTION void draw_tile(const double* prior, int columns, Key key, Index first_row, int rows,
                            double* parameters, Index stride) {
  const auto draw = [=](int count, auto boxed) {
    for_each_lane(rows, [=](Index first) {
      Stream stream = Stream::of_rows(key, first_row + first);
      draw_parameters<decltype(boxed)::value>(prior, count, stream, parameters + first, 1, stride,
                                              lane_count);
    });
  };
  // With so little to draw, reading the recipes would be a good part of the cost.
  if (columns == 1 && is_box(prior, 1)) return draw(1, Known<true>{});
  if (columns == 2 && is_box(prior, 2)) return draw(2, Known<true>{});
  draw(columns, Known<false>{});
}

// Rows first_row on are drawn from the prior, simulated and sifted. A record is the parameters, and
// then the outputs if `width` has room. `simulator`, `settings` and `shape` are for the kernel that
// runs it.
ABI_ARGUMENTS(SiftSimulated, {
  const double* prior;
  int parameters;
  Key prior_key;
  Key simulator;
  Key simulator_key;
  const float* settings;
  const Index* shape;
  Index first_row;
  Index rows;
  int tile;
  int norm;
  int columns;
  const double* observed;
  const double* weights;
  double limit;
  int width;
  Index capacity;
  double* distances;
  double* records;
  Index* counts;
});

// `simulate(first_row, rows, parameters, outputs, stride)` fills one table [column][stride] from
// the other, or returns false, and then the task's count is -1.
template <class Output, class Simulate>
ABI_FUNCTION void sift_simulated(const SiftSimulated& call, const Task& task,
                                 Sieve<SiftSimulated>& sieve, float* scratch, Simulate simulate) {
  // Not a power of two, so that columns do not compete for the same cache sets.
  const Index stride = call.tile + 16;
  double* const parameters = reinterpret_cast<double*>(scratch);
  Output* const outputs = reinterpret_cast<Output*>(parameters + call.parameters * stride);
  const Share share = share_of(task, call.rows, lane_count);
  const Index end = call.first_row + share.first + share.count;
  for (Index first_row = end - share.count, next; first_row < end; first_row = next) {
    // Tiles start at multiples of their size, where rows can share their Philox blocks.
    next = smaller(first_row - first_row % call.tile + call.tile, end);
    const int rows = int(next - first_row);
    draw_tile(call.prior, call.parameters, call.prior_key, first_row, rows, parameters, stride);
    if (!simulate(first_row, rows, parameters, outputs, stride)) {
      for_each_item(1, [&](Index) { call.counts[task.index] = -1; });
      return;
    }
    sieve.sift(
        rows,
        [&](Index first) {
          return [=](int column, Doubles& parts) {
            load_doubles(outputs + column * stride + first, parts);
          };
        },
        [&](int row, int at) {
          const int column = at - call.parameters;
          return column < 0 ? parameters[at * stride + row] : outputs[column * stride + row];
        });
  }
  sieve.finish();
}

}  // namespace abi_fast::ABI_TARGET
