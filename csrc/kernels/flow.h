// Log-density, sampling and gradients of flows. A group of a launch is one member of a set of
// flows.
//
// Tables are [row][column]. A cell is one row of features under one row of context: cell c has
// context c / repeats.
#pragma once

#include "math/shuffle.h"
#include "nn/flow.h"
#include "nn/intervals.h"

namespace abi_fast::ABI_TARGET {

// Scratch floats that one flow needs: sizes[0] to evaluate, sizes[1] to differentiate.
ABI_ARGUMENTS(FlowScratch, {
  const int* plan;
  Index* sizes;
});

ABI_ROUTINE void flow_scratch(const FlowScratch& call, const Task&) {
  for_each_item(1, [&](Index) {
    const Flow flow(call.plan, nullptr);
    Arena evaluating{nullptr}, differentiating{nullptr};
    [[maybe_unused]] const FlowEvaluator evaluator(flow, evaluating);
    [[maybe_unused]] const FlowDifferentiator differentiator(flow, differentiating);
    call.sizes[0] = evaluating.used;
    call.sizes[1] = differentiating.used;
  });
}

ABI_FUNCTION void load_context(const Flow& flow, Tile input, int row, const float* context) {
  for (int column = 0; column < flow.context; ++column) {
    *input.at(column, row) = flow.scaled_context(column, context[column]);
  }
}

ABI_FUNCTION void load_row(Tile tile, int row, const float* values, int columns) {
  for (int column = 0; column < columns; ++column) *tile.at(column, row) = values[column];
}

ABI_FUNCTION void store_row(Tile tile, int row, float* values, int columns) {
  for (int column = 0; column < columns; ++column) values[column] = *tile.at(column, row);
}

// Some cells, in rising order. The rows that pad a tile repeat its last cell.
struct Cells {
  const Index* list;  // null for consecutive cells
  Index first;
  Index count;

  ABI_FUNCTION Index operator[](Index row) const {
    const Index position = first + smaller(row, count - 1);
    return list ? list[position] : position;
  }
};

// Calls body(cells, context, rows) for each tile of a task's cells, with the context loaded.
template <class Body>
ABI_FUNCTION void for_each_tile(const Flow& flow, Tile input, const float* contexts, Index repeats,
                                Cells all, const Task& task, Body body) {
  // A short tile costs a little, so end one with its context only where sharing saves more.
  const bool worth_a_cut = flow.features == 1 || flow.context >= 16;
  const Share share = share_of(task, all.count, row_unit);
  Index loaded = -1;
  for (Index done = 0; done < share.count;) {
    Cells cells{all.list, all.first + share.first + done, smaller(tile_rows, share.count - done)};
    const Index first_context = cells[0] / repeats, boundary = (first_context + 1) * repeats;
    if (worth_a_cut && cells[row_unit - 1] < boundary) {
      while (cells[cells.count - 1] >= boundary) --cells.count;
    }
    const bool uniform = cells[cells.count - 1] < boundary && cells.count >= row_unit;
    const Context context = !uniform                  ? Context::varied
                            : first_context == loaded ? Context::uniform_as_before
                                                      : Context::uniform;
    const int rows = padded_rows(int(cells.count));
    if (context == Context::uniform) {
      for_each_cell(flow.context, tile_rows, [&](int column, int row) {
        const float value = contexts[first_context * flow.context + column];
        input.set(column, row, splat(flow.scaled_context(column, value)));
      });
    } else if (context == Context::varied) {
      for_each_item(rows, [&](Index row) {
        load_context(flow, input, int(row), contexts + cells[row] / repeats * flow.context);
      });
    }
    body(cells, context, rows);
    loaded = uniform ? first_context : -1;
    done += cells.count;
  }
}

// Cell c has the features in row c % feature_rows. Results are [member][cell].
ABI_ARGUMENTS(FlowLogDensity, {
  const int* plans;
  Index plan_stride;
  const float* weights;
  Index weight_stride;
  const float* features;
  Index feature_rows;
  const float* contexts;
  Index repeats;
  Index cells;
  float* log_densities;
  float* noise;  // [member][cell][feature], or null
});

ABI_ROUTINE void flow_log_density(const FlowLogDensity& call, const Task& task) {
  const Flow flow = member_flow(call, task.group);
  Arena arena{task.scratch};
  const FlowEvaluator evaluator(flow, arena);
  const FlowState& state = evaluator.state;
  const auto run = [&](Cells cells, Context context, int rows) {
    for_each_item(rows, [&](Index row) {
      const float* features = call.features + cells[row] % call.feature_rows * flow.features;
      load_row(state.input.from(flow.context), int(row), features, flow.features);
    });
    evaluator.to_noise(context, rows);
    const Index first = task.group * call.cells + cells.first;
    for_each_lane(cells.count, [&](Index row) {
      scatter(call.log_densities + first + row, 1, cells.count - row,
              log_density(flow, state, int(row)));
    });
    for_each_item(call.noise ? cells.count : 0, [&](Index row) {
      store_row(state.values, int(row), call.noise + (first + row) * flow.features, flow.features);
    });
  };
  for_each_tile(flow, state.input, call.contexts, call.repeats, {nullptr, 0, call.cells}, task,
                run);
}

// Member m draws the cells order[starts[m]], ..., order[starts[m + 1] - 1]. Cell c uses the stream
// (first_row + c / repeats, first_item + c % repeats), unless it is given its noise.
ABI_ARGUMENTS(FlowSample, {
  const int* plans;
  Index plan_stride;
  const float* weights;
  Index weight_stride;
  const float* contexts;
  Index repeats;
  const Index* order;  // null for 0, 1, 2, ...
  const Index* starts;
  Key key;
  Index first_row;
  Index first_item;
  const float* noise;  // [cell][feature], or null
  float* draws;        // [cell][feature]
});

ABI_ROUTINE void flow_sample(const FlowSample& call, const Task& task) {
  const Flow flow = member_flow(call, task.group);
  Arena arena{task.scratch};
  const FlowEvaluator evaluator(flow, arena);
  const Tile values = evaluator.state.values;
  const auto run = [&](Cells cells, Context context, int rows) {
    for_each_item(call.noise ? rows : 0, [&](Index row) {
      load_row(values, int(row), call.noise + cells[row] * flow.features, flow.features);
    });
    for_each_lane(call.noise ? 0 : rows, [&](Index row) {
      Index stream_rows[lane_count], items[lane_count];
      for (int lane = 0; lane < lane_count; ++lane) {
        stream_rows[lane] = call.first_row + cells[row + lane] / call.repeats;
        items[lane] = call.first_item + cells[row + lane] % call.repeats;
      }
      Stream stream = Stream::of_cells(call.key, stream_rows, items);
      for (int feature = 0; feature < flow.features; ++feature) {
        values.set(feature, int(row), stream.normal());
      }
    });
    evaluator.from_noise(context, rows);
    for_each_item(cells.count, [&](Index row) {
      store_row(values, int(row), call.draws + cells[row] * flow.features, flow.features);
    });
  };
  const Index first = call.starts[task.group];
  const Cells all{call.order, first, call.starts[task.group + 1] - first};
  for_each_tile(flow, evaluator.state.input, call.contexts, call.repeats, all, task, run);
}

// The gradient of one batch's mean negative log-density, in a part for each task. Batches follow
// each other through shuffled passes over the rows, from first_position up to end_position.
ABI_ARGUMENTS(FlowGradient, {
  const int* plans;
  Index plan_stride;
  const float* weights;
  Index weight_stride;
  const int* members;  // one for each group
  const float* features;
  const float* contexts;
  const float* row_weights;  // or null
  Index rows;
  Index batch_size;
  Index first_position;
  Index end_position;
  Key key;
  float* gradients;  // [member][task][weight_stride]
  double* losses;    // [member][task], added to
});

ABI_ROUTINE void flow_gradient(const FlowGradient& call, const Task& task) {
  const Index member = call.members[task.group], part = member * task.count + task.index;
  const Flow flow = member_flow(call, member);
  Arena arena{task.scratch};
  const FlowDifferentiator pass(flow, arena);
  const Index batch = call.first_position + task.repeat * call.batch_size;
  const Share share = share_of(task, smaller(call.batch_size, call.end_position - batch), row_unit);
  const Key key = scramble(call.key + Key(member));
  // A task without rows still makes one pass, which zeroes its part.
  for (Index done = 0; done == 0 || done < share.count; done += tile_rows) {
    const int count = int(smaller(tile_rows, share.count - done));
    const int rows = count > 0 ? padded_rows(count) : row_unit;
    for_each_item(rows, [&](Index row) {
      const Index source = shuffled_row(key, batch + share.first + done + row, call.rows);
      load_context(flow, pass.state.input, int(row), call.contexts + source * flow.context);
      load_row(pass.state.input.from(flow.context), int(row),
               call.features + source * flow.features, flow.features);
      const float weight = call.row_weights ? call.row_weights[source] : 1.0f;
      *pass.row_weights.at(0, int(row)) = row < count ? weight / float(call.batch_size) : 0.0f;
    });
    const float loss = pass.run(call.gradients + part * call.weight_stride, done == 0, rows);
    for_each_item(1, [&](Index) { call.losses[part] += loss; });
  }
}

// Likewise for a flow of one feature, and the probabilities of intervals: a row of `features` is
// the two ends of one, which take two neighbouring rows of a tile.
ABI_ROUTINE void interval_gradient(const FlowGradient& call, const Task& task) {
  const Index member = call.members[task.group], part = member * task.count + task.index;
  const Flow flow = member_flow(call, member);
  Arena arena{task.scratch};
  const FlowDifferentiator pass(flow, arena);
  const Index batch = call.first_position + task.repeat * call.batch_size;
  const Share share = share_of(task, smaller(call.batch_size, call.end_position - batch), row_unit);
  const Key key = scramble(call.key + Key(member));
  for (Index done = 0; done == 0 || done < share.count; done += tile_rows / 2) {
    const int count = 2 * int(smaller(tile_rows / 2, share.count - done));
    const int rows = count > 0 ? padded_rows(count) : row_unit;
    const Tile ends = pass.state.input.from(flow.context);
    for_each_item(rows / 2, [&](Index pair) {
      const Index source = shuffled_row(key, batch + share.first + done + pair, call.rows);
      for (int end = 0; end < 2; ++end) {
        const int row = 2 * int(pair) + end;
        load_context(flow, pass.state.input, row, call.contexts + source * flow.context);
        *ends.at(0, row) = call.features[2 * source + end];
        *pass.row_weights.at(0, row) = 0.0f;
      }
    });
    pass.to_noise(rows);
    const auto interval = [&](Index row) { return Intervals(ends, pass.state.values, int(row)); };
    const auto weight = [&](Index row) {
      return lanes_before(row, count) ? splat(1.0f / float(call.batch_size)) : Float{};
    };
    const float loss = -0.5f * sum_over_lanes(rows, [&](Index row) {
      return weight(row) * interval(row).log_probability();
    });
    pass.from_loss(call.gradients + part * call.weight_stride, done == 0, rows,
                   [&](int, int row) { return -weight(row) * interval(row).by_own_end(); });
    for_each_item(1, [&](Index) { call.losses[part] += loss; });
  }
}

#define ABI_KERNELS(KERNEL)                \
  KERNEL(flow_scratch, FlowScratch)        \
  KERNEL(flow_log_density, FlowLogDensity) \
  KERNEL(interval_gradient, FlowGradient)  \
  KERNEL(flow_sample, FlowSample)          \
  KERNEL(flow_gradient, FlowGradient)

}  // namespace abi_fast::ABI_TARGET
