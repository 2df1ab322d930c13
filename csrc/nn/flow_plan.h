// A flow's shape and weights, as abi_fast/neural/architecture.py lays them out.
#pragma once

#include "math/spline.h"
#include "nn/perceptron.h"

namespace abi_fast::ABI_TARGET {

using TileSplines = SplineParameters<tile_stride>;

// A coupling layer keeps some features, and moves the others by splines that its conditioner
// computes from the context and the kept features.
struct Coupling {
  int kept, moved;
  const int* order;  // of the features, kept ones first
  Index offset;      // of the conditioner's weights
  Perceptron conditioner;
};

struct Flow {
  int features, context, layers, width, depth;
  const int* couplings;
  const float* weights;
  // Not trained. The context's centres and inverse scales; the log-determinant of the linear map
  // that goes in front of the couplings; that map's offsets and matrix; and its inverse's.
  const float* frozen;

  ABI_FUNCTION Flow(const int* plan, const float* all_weights)
      : features(plan[0]),
        context(plan[1]),
        layers(plan[2]),
        width(plan[3]),
        depth(plan[4]),
        couplings(plan + 6),
        weights(all_weights),
        frozen(all_weights ? all_weights + plan[5] : nullptr) {}

  ABI_FUNCTION Coupling coupling(int layer) const {
    const int* record = couplings + layer * (2 + features);
    const int kept = record[0], moved = features - kept;
    const Perceptron conditioner{weights + record[1], context + kept, width, depth,
                                 moved * TileSplines::count};
    return {kept, moved, record + 2, record[1], conditioner};
  }

  ABI_FUNCTION int most_outputs() const { return (features + 1) / 2 * TileSplines::count; }

  ABI_FUNCTION float scaled_context(int column, float value) const {
    return (value - frozen[column]) * frozen[context + column];
  }

  ABI_FUNCTION float front_log_determinant() const { return frozen[2 * context]; }

  // `input` is the context and then the features.
  ABI_FUNCTION void apply_front(bool inverse, Tile input, Tile out, int rows) const {
    const int inputs = context + features;
    const float* offsets = frozen + 2 * context + 1 + (inverse ? features * (1 + inputs) : 0);
    multiply(out, {offsets, 1, false}, {offsets + features, inputs, 1}, input, features, inputs,
             rows);
  }
};

// Several flows side by side: a line of `plans`, and of `weights`, for each.
template <class Arguments>
ABI_FUNCTION Flow member_flow(const Arguments& call, Index member) {
  return {call.plans + member * call.plan_stride, call.weights + member * call.weight_stride};
}

}  // namespace abi_fast::ABI_TARGET
