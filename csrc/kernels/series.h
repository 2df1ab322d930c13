// The exact normal likelihood of a series under a small ARMA model. A lane is a series.
#pragma once

#include "math/block.h"
#include "math/elementary.h"

namespace abi_fast::ABI_TARGET {

// The prediction errors of a moving average of order 2, by the LDL factors of its covariance.
class Innovations {
 public:
  // Predicts one series from its own last two errors.
  struct Errors {
    Float last{}, before{};
  };

  // The small excess of variance keeps a root on the unit circle from failing in float32.
  ABI_FUNCTION Innovations(Float first, Float second)
      : variance_(1.00001f + first * first + second * second),
        near_covariance_(first + first * second),
        far_covariance_(second) {}

  // Moves on a step, and returns the variance of its error.
  ABI_FUNCTION Float advance() {
    const Float covariance = near_covariance_ - far_covariance_ * near_;
    far_ = far_covariance_ * precision_before_;
    near_ = covariance * precision_;
    const Float variance = variance_ - far_ * far_covariance_ - near_ * covariance;
    precision_before_ = precision_;
    precision_ = 1.0f / variance;
    return variance;
  }

  ABI_FUNCTION Float precision() const { return precision_; }

  ABI_FUNCTION Float error(Float value, Errors& errors) const {
    errors = {value - near_ * errors.last - far_ * errors.before, errors.last};
    return errors.last;
  }

 private:
  Float variance_, near_covariance_, far_covariance_;
  Float near_{}, far_{}, precision_{}, precision_before_{};
};

// For x[t] = level + memory x[t - 1] + e[t] + first e[t - 1] + second e[t - 2], given the first
// `skipped` values. The level and the noise's variance are fitted. `series` is a multiple of 16.
ABI_ARGUMENTS(ArmaFits, {
  const float* values;   // [step][series]
  const float* lengths;  // [series]
  Index steps;
  Index series;
  Index skipped;
  Index candidates;
  const float* coefficients;  // [memory, first, second][candidate][series]
  float* fits;                // [deviance, level, log variance][candidate][series]
});

ABI_ROUTINE void arma_fits(const ArmaFits& call, const Task& task) {
  const Index cells = call.candidates * call.series;
  const Share share = share_of(task, cells, lane_count);
  for_each_lane(share.count, [&](Index at) {
    const Index cell = share.first + at, series = cell % call.series;
    const float* own = call.coefficients + cell;
    const Float memory = load(own), length = load(call.lengths + series);
    Innovations model(load(own + cells), load(own + 2 * cells));
    Innovations::Errors of_values, of_ones;
    Float previous{}, squares{}, products{}, ones{}, log_determinant{};
    for (Index step = 0; step < call.steps; ++step) {
      const Float value = load(call.values + step * call.series + series);
      if (step >= call.skipped) {
        const Float log_variance = log(model.advance());
        const Float error = model.error(value - memory * previous, of_values);
        const Float one = model.error(splat(1.0f), of_ones);
        const Mask present = splat(float(step)) < length;
        squares += present ? error * error * model.precision() : Float{};
        products += present ? error * one * model.precision() : Float{};
        ones += present ? one * one * model.precision() : Float{};
        log_determinant += present ? log_variance : Float{};
      }
      previous = value;
    }
    const Float level = products / ones, count = length - float(call.skipped);
    const Float log_noise = log(maximum((squares - level * products) / count, splat(1e-10f)));
    store(call.fits + cell, count * log_noise + log_determinant);
    store(call.fits + cells + cell, level);
    store(call.fits + 2 * cells + cell, log_noise);
  });
}

#define ABI_KERNELS(KERNEL) KERNEL(arma_fits, ArmaFits)

}  // namespace abi_fast::ABI_TARGET
