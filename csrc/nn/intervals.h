// The probability that a flow of one feature gives to an interval.
// abi_fast/likelihood/intervals.py evaluates the same.
#pragma once

#include "math/elementary.h"
#include "nn/tile.h"

namespace abi_fast::ABI_TARGET {

// The log-odds of the noise z are z * odds_factor(z). That is within 0.001 of the normal
// distribution function, has its tails, and leaves a difference of two easy to take in float32.
constexpr float odds_constant = 2.55f;
ABI_FUNCTION Float odds_factor(Float z) { return square_root(odds_constant + 0.25f * z * z); }

// An end this far out is infinite.
constexpr float open_end = 1e4f;

// Rows 2i and 2i + 1 of a tile are the lower and upper end of an interval. A lane sees both.
class Intervals {
 public:
  ABI_FUNCTION Intervals(Tile ends, Tile noise, int row)
      : is_upper_(((lane_offsets() + row) & 1) != 0), own_(noise.get(0, row)) {
    const auto of_pair = [&](Tile tile, int end) {
      return from_lanes<Float>([&](int lane) { return *tile.at(0, ((row + lane) & ~1) + end); });
    };
    const Float low = of_pair(noise, 0), high = of_pair(noise, 1);
    low_ = of_pair(ends, 0) > -open_end ? low * odds_factor(low) : splat(-1e30f);
    high_ = of_pair(ends, 1) < open_end ? high * odds_factor(high) : splat(1e30f);
    gap_share_ = 1.0f - exp(minimum(low_ - high_, splat(-1e-4f)));
  }

  ABI_FUNCTION Float log_probability() const {
    return log(gap_share_) - softplus(-high_) - softplus(low_);
  }

  // The derivative of that by the noise in the lane's own row.
  ABI_FUNCTION Float by_own_end() const {
    const Float spreading = 1.0f / gap_share_ - 1.0f;
    const Float slope = (odds_constant + 0.5f * own_ * own_) / odds_factor(own_);
    return slope * (is_upper_ ? sigmoid(-high_) + spreading : -sigmoid(low_) - spreading);
  }

 private:
  static ABI_FUNCTION Float softplus(Float x) {
    return maximum(x, Float{}) + log(1.0f + exp(-absolute(x)));
  }

  Mask is_upper_;
  Float own_, low_, high_, gap_share_;
};

}  // namespace abi_fast::ABI_TARGET
