// Learned summaries of data sets, and the gradient of a summary network together with a flow.
#pragma once

#include "math/shuffle.h"
#include "nn/flow.h"
#include "nn/summary.h"

namespace abi_fast::ABI_TARGET {

// Scratch floats: sizes[0] to summarise, and sizes[1] to differentiate, beside the flow's own.
// Each kept tile adds sizes[2], and has sizes[3] rows.
ABI_ARGUMENTS(SummaryScratch, {
  const int* plan;
  Index* sizes;
});

ABI_ROUTINE void summary_scratch(const SummaryScratch& call, const Task&) {
  for_each_item(1, [&](Index) {
    const SummaryNetwork net(call.plan, nullptr);
    Arena summarising{nullptr}, differentiating{nullptr}, keeping{nullptr};
    [[maybe_unused]] const Summariser<false> forward(net, {}, 0, summarising);
    [[maybe_unused]] const Summariser<true> both(net, {}, 0, differentiating);
    [[maybe_unused]] const Summariser<true> with_one(net, {}, 1, keeping);
    call.sizes[0] = summarising.used;
    call.sizes[1] = differentiating.used;
    call.sizes[2] = keeping.used - differentiating.used;
    call.sizes[3] = tile_rows;
  });
}

ABI_ARGUMENTS(Summarise, {
  const int* plan;
  const float* weights;
  const float* channels;
  Index channel_stride;
  const Index* spans;
  const float* statistics;
  Index sets;
  float* summaries;  // [set][summary]
});

ABI_ROUTINE void summarise(const Summarise& call, const Task& task) {
  const SummaryNetwork net(call.plan, call.weights);
  Arena arena{task.scratch};
  const Summariser<false> pass(
      net, {call.channels, call.channel_stride, call.spans, call.statistics}, 0, arena);
  const Share share = share_of(task, call.sets, 1);
  const int outputs = net.head.outputs;
  for (Index done = 0; done < share.count; done += tile_rows) {
    const Index first = share.first + done;
    const int count = int(smaller(tile_rows, share.count - done));
    pass.forward([&](int row) { return first + row; }, count, padded_rows(count));
    for_each_item(count * outputs, [&](Index at) {
      call.summaries[first * outputs + at] =
          *pass.summaries.at(int(at % outputs), int(at / outputs));
    });
  }
}

// As flow_gradient, for one flow whose context is the summaries. The first summaries locate the
// features: the flow, which must have no front, models what they leave over. The summary network's
// weights lie before the flow's, in one line.
ABI_ARGUMENTS(SummaryGradient, {
  const int* plan;
  const int* flow_plan;
  const float* weights;
  Index weight_stride;
  int kept_tiles;
  const float* channels;
  Index channel_stride;
  const Index* spans;
  const float* statistics;
  const float* features;
  const float* set_weights;  // or null
  Index sets;
  Index batch_size;
  Index first_position;
  Index end_position;
  Key key;
  float* gradients;  // [task][weight_stride]
  double* losses;    // [task], added to
});

ABI_ROUTINE void summary_gradient(const SummaryGradient& call, const Task& task) {
  const SummaryNetwork net(call.plan, call.weights);
  const Flow flow(call.flow_plan, call.weights);
  Arena arena{task.scratch};
  const FlowDifferentiator flow_pass(flow, arena);
  const Summariser<true> pass(net,
                              {call.channels, call.channel_stride, call.spans, call.statistics},
                              call.kept_tiles, arena);
  const Tile input = flow_pass.state.input, by_summaries = pass.by_summaries;
  float* gradient = call.gradients + task.index * call.weight_stride;
  const Index batch = call.first_position + task.repeat * call.batch_size;
  const Share share = share_of(task, smaller(call.batch_size, call.end_position - batch), 1);
  // A task without sets still makes one pass, which zeroes its part.
  for (Index done = 0; done == 0 || done < share.count; done += tile_rows) {
    const int count = int(smaller(tile_rows, share.count - done));
    const int rows = count > 0 ? padded_rows(count) : row_unit;
    const auto set_of = [&](int row) {
      return shuffled_row(call.key, batch + share.first + done + row, call.sets);
    };
    pass.forward(set_of, count, rows);
    for_each_cell(flow.context, rows,
                  [&](int at, int row) { input.set(at, row, pass.summaries.get(at, row)); });
    for_each_item(rows, [&](Index at) {
      const int row = int(at);
      const Index set = set_of(row);
      for (int feature = 0; feature < flow.features; ++feature) {
        *input.at(flow.context + feature, row) =
            call.features[set * flow.features + feature] - *input.at(feature, row);
      }
      const float weight = call.set_weights ? call.set_weights[set] : 1.0f;
      *flow_pass.row_weights.at(0, row) = row < count ? weight / float(call.batch_size) : 0.0f;
    });
    const float loss = flow_pass.run(gradient, done == 0, rows, by_summaries);
    for_each_cell(flow.features, rows, [&](int at, int row) {
      by_summaries.set(at, row, by_summaries.get(at, row) - flow_pass.by_features().get(at, row));
    });
    pass.backward(set_of, count, rows, gradient, done == 0);
    for_each_item(1, [&](Index) { call.losses[task.index] += loss; });
  }
}

#define ABI_KERNELS(KERNEL)               \
  KERNEL(summary_scratch, SummaryScratch) \
  KERNEL(summarise, Summarise)            \
  KERNEL(summary_gradient, SummaryGradient)

}  // namespace abi_fast::ABI_TARGET
