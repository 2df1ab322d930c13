// Kernel density estimates, with Gaussian kernels and their leading bias cancelled.
#pragma once

#include "math/block.h"
#include "math/elementary.h"

namespace abi_fast::ABI_TARGET {

constexpr float log_root_pi = 0.572364943f;

// The square of one estimate over another with twice its variance (Terrell and Scott, 1980), from
// each kernel's weight over its volume and its squared distance in bandwidths. Sums are relative to
// the nearest kernel, so that they never underflow.
template <class Weight, class Square>
ABI_FUNCTION Float summed_kernels(Index count, int dimensions, Weight weight, Square square) {
  Float least = splat(1e30f), narrow{}, wide{};
  for (Index kernel = 0; kernel < count; ++kernel) least = minimum(least, square(kernel));
  for (Index kernel = 0; kernel < count; ++kernel) {
    const Float term = power_of_two((least - square(kernel)) * (log2_e / 4));
    wide += weight(kernel) * term;
    narrow += weight(kernel) * term * term;
  }
  return 2.0f * log(narrow) - log(wide) - 0.75f * least - log_root_pi * float(dimensions);
}

// A sorted sample, and the bandwidth at each of its ranks.
//
// A bandwidth is half the distance to a neighbour some ranks away, on the side where that is less.
// So it is narrow in a peak, wide in a tail, and no stray value or gap stretches it. The number of
// ranks falls towards either end, and with it the bandwidth, so that no kernel crosses an edge.
struct SortedSample {
  const float* values;
  int count;
  int most_ranks;

  static constexpr int least_ranks = 8;

  ABI_FUNCTION int ranks_at(int rank) const {
    const int from_end = int(smaller(rank, count - 1 - rank));
    const int ranks = int(smaller(from_end * 2 / 3, most_ranks));
    return int(smaller(ranks > least_ranks ? ranks : least_ranks, count / 2));
  }

  ABI_FUNCTION float bandwidth(int rank) const {
    const int ranks = ranks_at(rank);
    const float below = rank >= ranks ? values[rank] - values[rank - ranks] : 3e38f;
    const float above = rank + ranks < count ? values[rank + ranks] - values[rank] : 3e38f;
    const float rounding = 1e-7f * (values[rank] < 0 ? -values[rank] : values[rank]) + 1e-35f;
    return 0.5f * (below < above ? below : above) + rounding;
  }

  // The mean distance by which the outermost values pass the next one, at the end `outermost`.
  ABI_FUNCTION float tail_scale(int outermost, int inwards) const {
    const int ranks = ranks_at(0);
    const float threshold = values[outermost + inwards * ranks];
    float sum = 0;
    for (int rank = 0; rank < ranks; ++rank) sum += threshold - values[outermost + inwards * rank];
    return float(inwards) * sum / float(ranks) + 1e-35f;
  }
};

constexpr int most_bins = 2048;

// Runs of neighbouring ranks, each a small part of a bandwidth wide.
struct Bins {
  float *centres, *sizes, *sharpnesses;
  int count = 0;

  ABI_FUNCTION Bins(const SortedSample& sample, float* scratch)
      : centres(scratch), sizes(scratch + most_bins), sharpnesses(scratch + 2 * most_bins) {
    const auto size_at = [&](int rank) {
      return int(smaller(sample.ranks_at(rank) / 10, sample.count - rank - 1)) + 1;
    };
    for (int rank = 0; rank < sample.count; rank += size_at(rank)) ++count;
    for_each_item(1, [&](Index) {
      for (int rank = 0, bin = 0; bin < count; rank += size_at(rank), ++bin) {
        sizes[bin] = float(size_at(rank));
        centres[bin] = float(rank);
      }
    });
    for_each_item(count, [&](Index bin) {
      // The median, which unlike the mean never falls into a gap.
      const int size = int(sizes[bin]), middle = int(centres[bin]) + size / 2;
      const float lower = sample.values[middle - 1 + size % 2], upper = sample.values[middle];
      const float bandwidth = sample.bandwidth(middle);
      centres[bin] = upper - lower < bandwidth ? lower + 0.5f * (upper - lower) : upper;
      sharpnesses[bin] = 1.0f / bandwidth;
    });
  }

  // One over the bandwidth, interpolated between bins.
  ABI_FUNCTION float sharpness_at(float point) const {
    int below = 0;
    for (int rest = count - 1; rest > 1; rest -= rest / 2) {
      below += centres[below + rest / 2] <= point ? rest / 2 : 0;
    }
    const float gap = centres[below + 1] - centres[below];
    const float share = point < centres[below + 1] ? (point - centres[below]) / gap : 1.0f;
    return sharpnesses[below] +
           (share > 0 ? share : 0) * (sharpnesses[below + 1] - sharpnesses[below]);
  }

  // The logarithm of the values' number for each unit of length, by a locally normal fit (Loader,
  // 1996), which needs only three moments under the kernel. `reach` is how many values it saw.
  ABI_FUNCTION Float local_fit(Float point, Float& reach) const {
    const Float sharpness =
        from_lanes<Float>([&](int lane) { return sharpness_at(lane_of(point, lane)); });
    Float first{}, second{};
    reach = splat(1e-20f);
    for (int bin = 0; bin < count; ++bin) {
      const Float distance = clamp((centres[bin] - point) * sharpness, -6.0f, 6.0f);
      const Float square = distance * distance;
      if (!any(square < 25.0f)) continue;
      const Float kernel = sizes[bin] * power_of_two(square * (-log2_e / 2));
      const Float term = square < 25.0f ? kernel : Float{};
      reach += term;
      first += term * distance;
      second += term * square;
    }
    const Float mean = first / reach;
    const Float variance = maximum(second / reach - mean * mean, splat(0.2f));
    const Float height = reach / square_root(2 * pi * variance);
    return log(height) + log(sharpness) - 0.5f * mean * mean / variance;
  }

  // The same where values are few: each has a kernel of its own bandwidth.
  ABI_FUNCTION Float own_kernels(Float point) const {
    const auto weight = [&](Index bin) { return sizes[bin] * sharpnesses[bin]; };
    return summed_kernels(count, 1, weight, [&](Index bin) {
      const Float distance = (point - centres[bin]) * sharpnesses[bin];
      return distance * distance;
    });
  }
};

// The log-density of points under a sorted sample of 2 to 10^7 values. Beyond the sample's ends it
// falls exponentially. It is fastest for sorted points. A task needs 3 * most_bins of scratch.
ABI_ARGUMENTS(SortedDensity, {
  const float* sample;
  int count;
  const float* points;
  Index point_count;
  float* log_densities;
});

ABI_ROUTINE void sorted_density(const SortedDensity& call, const Task& task) {
  constexpr float least_reach = 8, ample_reach = 24;
  const Float log_count = log(splat(float(call.count)));
  const float most_ranks = 0.55f * lane_of(exp(0.85f * log_count), 0);
  const SortedSample sample{call.sample, call.count, int(most_ranks)};
  const Bins bins(sample, task.scratch);
  const float least = call.sample[0], greatest = call.sample[call.count - 1];
  const float left_scale = sample.tail_scale(0, 1);
  const float right_scale = sample.tail_scale(call.count - 1, -1);
  const Share share = share_of(task, call.point_count, lane_count);
  for_each_lane(share.count, [&](Index offset) {
    const Index first = share.first + offset;
    const Float point = from_lanes<Float>(
        [&](int lane) { return call.points[smaller(first + lane, call.point_count - 1)]; });
    const Float inside = clamp(point, least, greatest);
    Float reach;
    Float estimate = bins.local_fit(inside, reach);
    const Float trust = clamp((reach - least_reach) / (ample_reach - least_reach), 0.0f, 1.0f);
    if (any(trust < 1.0f)) {
      estimate =
          trust < 1.0f ? trust * estimate + (1.0f - trust) * bins.own_kernels(inside) : estimate;
    }
    const Float fall =
        (point - inside) / (point < inside ? splat(-left_scale) : splat(right_scale));
    scatter(call.log_densities + first, 1, share.count - offset, estimate - log_count - fall);
  });
}

// The log-density of points in several dimensions, with a bandwidth of one. Tables are
// [row][dimension].
ABI_ARGUMENTS(JointDensity, {
  const float* sample;
  Index count;
  int dimensions;
  const float* points;
  Index point_count;
  float* log_densities;
});

constexpr int most_dimensions = 8;

ABI_ROUTINE void joint_density(const JointDensity& call, const Task& task) {
  const Share share = share_of(task, call.point_count, lane_count);
  for_each_lane(share.count, [&](Index offset) {
    const Index first = share.first + offset;
    Float point[most_dimensions];
    for (int axis = 0; axis < call.dimensions; ++axis) {
      point[axis] = from_lanes<Float>([&](int lane) {
        return call.points[smaller(first + lane, call.point_count - 1) * call.dimensions + axis];
      });
    }
    const auto square = [&](Index row) {
      Float sum{};
      for (int axis = 0; axis < call.dimensions; ++axis) {
        const Float distance = point[axis] - call.sample[row * call.dimensions + axis];
        sum += distance * distance;
      }
      return sum;
    };
    const auto weight = [&](Index) { return 1.0f / float(call.count); };
    scatter(call.log_densities + first, 1, share.count - offset,
            summed_kernels(call.count, call.dimensions, weight, square));
  });
}

#define ABI_KERNELS(KERNEL)             \
  KERNEL(sorted_density, SortedDensity) \
  KERNEL(joint_density, JointDensity)

}  // namespace abi_fast::ABI_TARGET
