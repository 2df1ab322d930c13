// The one entry to the native models, for any kernel that needs simulations.
#pragma once

#include "math/simulators/closed_form.h"
#include "math/simulators/diffusion.h"
#include "math/simulators/populations.h"

namespace abi_fast::ABI_TARGET {

// abi_fast/models/native.py has the same list.
enum class ModelId {
  beta_binomial,
  two_moons,
  slcp,
  g_and_k,
  sir,
  lotka_volterra,
  ddm,
  racing_diffusion
};

constexpr int most_outputs = 20;

// Simulates lane_count rows: a data set each, or one trial where the model has trials.
//
// `model` and `settings` are a NativeSimulator's `model_id` and `settings(columns)`, where
// `columns` names the columns of the parameter tile, in any order. A tile is floats, [column][row]:
// the pointer is at this vector's first row, and `stride` floats lead to the next column. Whole
// vectors are read and written, so pad both tiles, and give unused lanes zeros or valid values.
// The outputs fill the simulator's `output_size` columns; a failed run has a NaN or an infinity.
//
// Parameters are not checked here. A ready model's prior has only valid values in its support.
//
// A lane's result depends only on its parameters and its stream. That of (row, trial) under the
// simulator's key gives what Simulator.run gives.
ABI_FUNCTION void simulate(ModelId model, const float* settings, const float* parameters,
                           Index parameter_stride, Stream stream, float* results,
                           Index result_stride) {
  const Inputs inputs(settings, parameters, parameter_stride);
  const Outputs outputs(results, result_stride);
  switch (model) {
    case ModelId::beta_binomial:
      return beta_binomial(inputs, stream, outputs);
    case ModelId::two_moons:
      return two_moons(inputs, stream.shared_words<2>(), outputs);
    case ModelId::slcp:
      return slcp(inputs, stream, outputs);
    case ModelId::g_and_k:
      return g_and_k(inputs, stream, outputs);
    case ModelId::sir:
      return sir(inputs, stream, outputs);
    case ModelId::lotka_volterra:
      return lotka_volterra(inputs, stream, outputs);
    case ModelId::ddm:
      return ddm(inputs, stream, outputs);
    case ModelId::racing_diffusion:
      return racing_diffusion(inputs, stream, outputs);
  }
}

}  // namespace abi_fast::ABI_TARGET
