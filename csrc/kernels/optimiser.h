// One step of AdamW (Loshchilov and Hutter, 2019), with clipping and an average of the weights.
//
// A group is one member of a set of networks, with a line in each table. Its count of trained
// weights is a multiple of 16. Both kernels must have the same number of tasks.
#pragma once

#include "math/block.h"

namespace abi_fast::ABI_TARGET {

// Adds the parts of each gradient into its first, and leaves each task's sum of squares.
ABI_ARGUMENTS(SumGradients, {
  const int* members;
  const int* counts;
  Index weight_stride;
  Index parts;
  float* gradients;  // [member][part][weight_stride]
  float* squares;    // [member][task]
});

ABI_ROUTINE void sum_gradients(const SumGradients& call, const Task& task) {
  const Index member = call.members[task.group], parts = call.parts, stride = call.weight_stride;
  const Share share = share_of(task, call.counts[member], 16);
  float* gradient = call.gradients + member * parts * stride + share.first;
  const float squares = sum_over_lanes(share.count, [&](Index index) {
    Float sum = load(gradient + index);
    for (Index part = 1; part < parts; ++part) sum += load(gradient + part * stride + index);
    store(gradient + index, sum);
    return sum * sum;
  });
  for_each_item(1, [&](Index) { call.squares[member * task.count + task.index] = squares; });
}

ABI_ARGUMENTS(AdamStep, {
  const int* members;
  const int* counts;
  Index weight_stride;
  Index parts;
  const float* gradients;
  const float* squares;
  // [repeat][member]: step size with Adam's bias corrections, shrinkage, and averaging rate.
  const float* schedule;
  Index member_count;
  float first_rate;  // 1 - beta, of each moment
  float second_rate;
  float largest_norm;
  float* weights;
  float* first_moments;
  float* second_moments;
  float* averages;
});

ABI_ROUTINE void adam_step(const AdamStep& call, const Task& task) {
  const Index member = call.members[task.group];
  float squares = 0;
  for (Index other = 0; other < task.count; ++other) {
    squares += call.squares[member * task.count + other];
  }
  // One overflow would otherwise stay in the moments for good.
  if (!(squares < 3e38f)) return;
  const Float clip = minimum(splat(1.0f), call.largest_norm / square_root(splat(squares + 1e-30f)));

  const float* schedule = call.schedule + (task.repeat * call.member_count + member) * 3;
  const float step_size = schedule[0], kept = 1.0f - schedule[1], averaging = schedule[2];
  const float first_rate = call.first_rate, second_rate = call.second_rate;
  const Share share = share_of(task, call.counts[member], 16);
  const Index line = member * call.weight_stride;
  const float* gradients = call.gradients + line * call.parts + share.first;
  float* weights = call.weights + line + share.first;
  float* firsts = call.first_moments + line + share.first;
  float* seconds = call.second_moments + line + share.first;
  float* averages = call.averages + line + share.first;
  for_each_lane(share.count, [&](Index index) {
    const Float gradient = clip * load(gradients + index);
    Float first = load(firsts + index), second = load(seconds + index);
    first += first_rate * (gradient - first);
    second += second_rate * (gradient * gradient - second);
    const Float weight =
        kept * load(weights + index) - step_size * first / (square_root(second) + 1e-8f);
    const Float average = load(averages + index);
    store(firsts + index, first);
    store(seconds + index, second);
    store(weights + index, weight);
    store(averages + index, average + averaging * (weight - average));
  });
}

#define ABI_KERNELS(KERNEL)           \
  KERNEL(sum_gradients, SumGradients) \
  KERNEL(adam_step, AdamStep)

}  // namespace abi_fast::ABI_TARGET
