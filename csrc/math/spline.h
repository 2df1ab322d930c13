// The transform of one feature in a coupling layer: an affine map, then a monotone
// rational-quadratic spline (Durkan, Bekasov, Murray and Papamakarios, 2019).
//
// Beyond its ends the spline goes straight on at a learned slope. Tails that keep slope 1 instead
// send a few draws in 10,000 far from where the data were.
#pragma once

#include "math/elementary.h"

namespace abi_fast::ABI_TARGET {

constexpr int spline_bins = 8;
constexpr float spline_bound = 3.0f;
constexpr float least_bin = 2e-3f * spline_bound;
constexpr float shared_length = 2 * spline_bound - spline_bins * least_bin;
constexpr float log_factor_limit = 6.0f;
// Values saturate here, so that their squares, and the gradients of those, stay finite.
constexpr float value_limit = 1e8f;

// The parameters of lanes of transforms, `stride` floats apart. All zeros is the identity.
template <int stride>
struct SplineParameters {
  static constexpr int shift = 0;
  static constexpr int log_scale = 1;
  static constexpr int widths = 2;
  static constexpr int heights = widths + spline_bins;
  static constexpr int log_slopes = heights + spline_bins;
  static constexpr int count = log_slopes + spline_bins + 1;

  float* data;

  ABI_FUNCTION Float operator[](int index) const { return load(data + index * stride); }
  ABI_FUNCTION void set(int index, Float value) const { store(data + index * stride, value); }
};

// Bounds a logarithm smoothly, and gives the derivative of that from its result.
ABI_FUNCTION Float soften(Float x) { return x / (1.0f + absolute(x) * (1 / log_factor_limit)); }

ABI_FUNCTION Float soften_derivative(Float softened) {
  const Float gap = 1.0f - absolute(softened) * (1 / log_factor_limit);
  return gap * gap;
}

// Turns the logits of the widths and heights into each bin's length above least_bin, in place.
// The functions below take parameters that have been through this.
template <class Parameters>
ABI_FUNCTION void share_out_bins(Parameters parameters) {
  for (int first = Parameters::widths; first <= Parameters::heights; first += spline_bins) {
    Float largest = parameters[first], total{}, powers[spline_bins];
    ABI_UNROLL
    for (int bin = 1; bin < spline_bins; ++bin) largest = maximum(largest, parameters[first + bin]);
    ABI_UNROLL
    for (int bin = 0; bin < spline_bins; ++bin) {
      powers[bin] = exp(parameters[first + bin] - largest);
      total += powers[bin];
    }
    const Float factor = shared_length / total;
    ABI_UNROLL
    for (int bin = 0; bin < spline_bins; ++bin) parameters.set(first + bin, powers[bin] * factor);
  }
}

struct Bin {
  Float index, left, bottom, width, height;
  Float log_left_slope, log_right_slope, left_slope, right_slope;
};

// The bin that holds an input, or an output. Compare and select needs no gather.
template <bool by_output, class Parameters>
ABI_FUNCTION Bin find_bin(Parameters parameters, Float value) {
  Float left = splat(-spline_bound), bottom = left;
  Bin found{};
  ABI_UNROLL
  for (int bin = 0; bin < spline_bins; ++bin) {
    const Float width = parameters[Parameters::widths + bin] + least_bin;
    const Float height = parameters[Parameters::heights + bin] + least_bin;
    const Mask reached = value >= (by_output ? bottom : left);
    const auto take = [&](Float& field, Float candidate) {
      field = bin == 0 ? candidate : (reached ? candidate : field);
    };
    take(found.index, splat(float(bin)));
    take(found.left, left);
    take(found.bottom, bottom);
    take(found.width, width);
    take(found.height, height);
    take(found.log_left_slope, parameters[Parameters::log_slopes + bin]);
    take(found.log_right_slope, parameters[Parameters::log_slopes + bin + 1]);
    left += width;
    bottom += height;
  }
  found.log_left_slope = soften(found.log_left_slope);
  found.log_right_slope = soften(found.log_right_slope);
  found.left_slope = exp(found.log_left_slope);
  found.right_slope = exp(found.log_right_slope);
  return found;
}

// The transform at one input, with the intermediate values that its gradient needs.
struct SplinePoint {
  Bin bin;
  Float log_scale, scale, input, overshoot;
  Float position, mean_slope, numerator, inverse_denominator, curvature, slope;

  template <class Parameters>
  ABI_FUNCTION SplinePoint(Parameters parameters, Float x) {
    log_scale = soften(parameters[Parameters::log_scale]);
    scale = exp(log_scale);
    input = (x - parameters[Parameters::shift]) * scale;
    overshoot = input - clamp(input, -spline_bound, spline_bound);
    bin = find_bin<false>(parameters, input);
    const Float inverse_width = 1.0f / bin.width;
    position = clamp((input - bin.left) * inverse_width, 0.0f, 1.0f);
    mean_slope = bin.height * inverse_width;
    const Float rest = 1.0f - position;
    const Float middle = position * rest;
    numerator = mean_slope * position * position + bin.left_slope * middle;
    inverse_denominator = 1.0f / (numerator + mean_slope * rest * rest + bin.right_slope * middle);
    curvature = bin.right_slope * position * position + 2.0f * mean_slope * middle +
                bin.left_slope * rest * rest;
    slope = curvature * (mean_slope * inverse_denominator) * (mean_slope * inverse_denominator);
  }

  ABI_FUNCTION Float output() const {
    const Float y = bin.bottom + bin.height * numerator * inverse_denominator + overshoot * slope;
    return clamp(y, -value_limit, value_limit);
  }

  ABI_FUNCTION Float log_derivative() const { return log_scale + log(slope); }
};

// The odds of the position in the bin solve a quadratic. On each side of the point where its linear
// term changes sign, the root is written without cancellation, in steps that are all monotone even
// when rounded. So the inverse never decreases, not even in the last bit.
template <class Parameters>
ABI_FUNCTION Float spline_inverse(Parameters parameters, Float y) {
  const Bin bin = find_bin<true>(parameters, y);
  const Float double_slope = 2.0f * bin.height / bin.width;
  const Float below = clamp(y - bin.bottom, 1e-12f, 2 * spline_bound);
  const Float above = maximum(bin.height - below, splat(1e-12f));
  const Float rising_odds = below / above;
  const Mask upper = bin.right_slope * rising_odds > bin.left_slope;
  const Float odds = upper ? rising_odds : 1.0f / rising_odds;
  const Float linear = maximum(Float{}, (upper ? bin.right_slope : bin.left_slope) * odds -
                                            (upper ? bin.left_slope : bin.right_slope));
  const Float root = linear + square_root(linear * linear + double_slope * double_slope * odds);
  const Float turning_odds = square_root(bin.right_slope / bin.left_slope);
  const Float odds_against = upper ? minimum(double_slope / root, turning_odds)
                                   : maximum(root / double_slope, turning_odds);
  const Float overshoot = y - clamp(y, -spline_bound, spline_bound);
  const Float tail = overshoot / (y < 0.0f ? bin.left_slope : bin.right_slope);
  const Float input = bin.left + bin.width / (1.0f + odds_against) + tail;
  const Float scale = exp(-soften(parameters[Parameters::log_scale]));
  return clamp(input * scale + parameters[Parameters::shift], -value_limit, value_limit);
}

// Replaces one axis's lengths by the gradient of their logits, given the gradients of where the
// bin starts and of its length.
template <class Parameters>
ABI_FUNCTION void bins_backward(Parameters parameters, int first, Float index, Float start,
                                Float length, Float by_start, Float by_length) {
  const Float shared_before = start + spline_bound - index * least_bin;
  const Float mean =
      (by_start * shared_before + by_length * (length - least_bin)) * (1 / shared_length);
  ABI_UNROLL
  for (int bin = 0; bin < spline_bins; ++bin) {
    const Float own = index > float(bin) ? by_start : (index == float(bin) ? by_length : Float{});
    parameters.set(first + bin, parameters[first + bin] * (own - mean));
  }
}

// Replaces the parameters by the loss's gradient with respect to them, as the conditioner gave
// them, and returns its gradient with respect to x. `by_name` is the derivative by `name`.
template <class Parameters>
ABI_FUNCTION Float spline_backward(Parameters parameters, Float x, Float by_output,
                                   Float by_log_derivative) {
  const SplinePoint at(parameters, x);
  const Bin& bin = at.bin;
  const Float position = at.position, rest = 1.0f - position;
  const Float middle = position * rest, balance = rest - position;

  const Float by_log_slope = by_log_derivative + by_output * at.overshoot * at.slope;
  const Float by_numerator = by_output * bin.height * at.inverse_denominator;
  const Float by_denominator =
      -(by_numerator * at.numerator + 2.0f * by_log_slope) * at.inverse_denominator;
  const Float by_curvature = by_log_slope / at.curvature;
  const Float by_mean_slope =
      2.0f * by_log_slope / at.mean_slope + by_numerator * position * position +
      by_denominator * (1.0f - 2.0f * middle) + by_curvature * 2.0f * middle;
  const Float by_left_slope = (by_numerator + by_denominator) * middle + by_curvature * rest * rest;
  const Float by_right_slope = by_denominator * middle + by_curvature * position * position;
  const Float by_position =
      by_numerator * (2.0f * at.mean_slope * position + bin.left_slope * balance) +
      by_denominator * (bin.left_slope + bin.right_slope - 2.0f * at.mean_slope) * balance +
      by_curvature * 2.0f *
          (bin.right_slope * position + at.mean_slope * balance - bin.left_slope * rest);

  const Mask inside = at.overshoot == 0.0f;
  const Float inverse_width = 1.0f / bin.width;
  const Float by_left = inside ? -by_position * inverse_width : Float{};
  const Float by_input = inside ? -by_left : by_output * at.slope;
  const Float by_width = by_left * position - by_mean_slope * at.mean_slope * inverse_width;
  const Float by_height =
      by_output * at.numerator * at.inverse_denominator + by_mean_slope * inverse_width;
  bins_backward(parameters, Parameters::widths, bin.index, bin.left, bin.width, by_left, by_width);
  bins_backward(parameters, Parameters::heights, bin.index, bin.bottom, bin.height, by_output,
                by_height);

  const Float by_left_knot = by_left_slope * bin.left_slope * soften_derivative(bin.log_left_slope);
  const Float by_right_knot =
      by_right_slope * bin.right_slope * soften_derivative(bin.log_right_slope);
  ABI_UNROLL
  for (int knot = 0; knot <= spline_bins; ++knot) {
    const Float as_right = bin.index == float(knot - 1) ? by_right_knot : Float{};
    parameters.set(Parameters::log_slopes + knot,
                   bin.index == float(knot) ? by_left_knot : as_right);
  }

  parameters.set(Parameters::log_scale,
                 (by_input * at.input + by_log_derivative) * soften_derivative(at.log_scale));
  parameters.set(Parameters::shift, -by_input * at.scale);
  return by_input * at.scale;
}

}  // namespace abi_fast::ABI_TARGET
