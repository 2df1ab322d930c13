// The transform of one feature in a coupling layer: an affine map, then a monotone
// rational-quadratic spline (Durkan, Bekasov, Murray and Papamakarios, 2019).
//
// The usual spline pins both ends and frees each knot's slope. Where data end early it must then
// stretch the last 0.1% of the noise over the rest of its range, and those draws stray. This one is
// pinned only in the middle. Log-slopes change by steps outwards from there, and a bin's height
// follows its knots' slopes, so where no data say otherwise the trend simply goes on.
#pragma once

#include "math/elementary.h"

namespace abi_fast::ABI_TARGET {

constexpr int spline_bins = 8;
constexpr int middle_knot = spline_bins / 2;
constexpr float usual_length = 0.625f;
constexpr float slope_step = 0.5f;
constexpr float log_limit = 6.0f;
// Values saturate here, so that their squares, and the gradients of those, stay finite.
constexpr float value_limit = 1e8f;

// The parameters of lanes of transforms, `stride` floats apart. All zeros is the identity.
template <int stride>
struct SplineParameters {
  static constexpr int shift = 0;
  static constexpr int log_scale = 1;
  static constexpr int middle_output = 2;
  static constexpr int widths = 3;
  static constexpr int heights = widths + spline_bins;
  static constexpr int log_slopes = heights + spline_bins;  // of each knot but the middle one
  static constexpr int count = log_slopes + spline_bins;

  float* data;

  ABI_FUNCTION Float operator[](int index) const { return load(data + index * stride); }
  ABI_FUNCTION void set(int index, Float value) const { store(data + index * stride, value); }

  static ABI_FUNCTION int slot(int knot) { return log_slopes + knot - (knot > middle_knot); }
  ABI_FUNCTION Float log_slope(int knot) const {
    return knot == middle_knot ? Float{} : (*this)[slot(knot)];
  }
};

ABI_FUNCTION Float bounded_exp(Float x) { return exp(clamp(x, -log_limit, log_limit)); }

// The gradient of x, from that of factor * bounded_exp(x) and its value.
ABI_FUNCTION Float bounded_exp_backward(Float by_value, Float value, float factor = 1.0f) {
  constexpr float largest = 403.4f;
  return value < factor * largest && value > factor / largest ? by_value * value : Float{};
}

// Turns a conditioner's outputs into knots' log-slopes and bins' lengths, in place. The functions
// below take parameters that have been through this.
template <class Parameters>
ABI_FUNCTION void lay_out_bins(Parameters parameters) {
  ABI_UNROLL
  for (int side = -1; side <= 1; side += 2) {
    Float log_slope{};
    ABI_UNROLL
    for (int distance = 1; distance <= middle_knot; ++distance) {
      const int knot = middle_knot + side * distance, bin = side < 0 ? knot : knot - 1;
      const Float step = slope_step * parameters[Parameters::slot(knot)];
      const Float log_width = parameters[Parameters::widths + bin];
      const Float log_height =
          log_width + (log_slope + 0.5f * step) + parameters[Parameters::heights + bin];
      log_slope += step;
      parameters.set(Parameters::slot(knot), log_slope);
      parameters.set(Parameters::widths + bin, usual_length * bounded_exp(log_width));
      parameters.set(Parameters::heights + bin, usual_length * bounded_exp(log_height));
    }
  }
}

struct Bin {
  Float index, left, bottom, width, height, left_slope, right_slope;
  Float overshoot;  // of the value that it was found for, beyond the first or last knot
};

// The bin that holds an input, or an output. Compare and select needs no gather.
template <bool by_output, class Parameters>
ABI_FUNCTION Bin find_bin(Parameters parameters, Float value) {
  Float left{}, bottom = parameters[Parameters::middle_output];
  ABI_UNROLL
  for (int bin = 0; bin < middle_knot; ++bin) {
    left -= parameters[Parameters::widths + bin];
    bottom -= parameters[Parameters::heights + bin];
  }
  Bin found{};
  found.overshoot = minimum(Float{}, value - (by_output ? bottom : left));
  ABI_UNROLL
  for (int bin = 0; bin < spline_bins; ++bin) {
    const Float width = parameters[Parameters::widths + bin];
    const Float height = parameters[Parameters::heights + bin];
    const Mask reached = value >= (by_output ? bottom : left);
    const auto take = [&](Float& field, Float candidate) {
      field = bin == 0 ? candidate : (reached ? candidate : field);
    };
    take(found.index, splat(float(bin)));
    take(found.left, left);
    take(found.bottom, bottom);
    take(found.width, width);
    take(found.height, height);
    take(found.left_slope, parameters.log_slope(bin));
    take(found.right_slope, parameters.log_slope(bin + 1));
    left += width;
    bottom += height;
  }
  found.overshoot += maximum(Float{}, value - (by_output ? bottom : left));
  found.left_slope = bounded_exp(found.left_slope);
  found.right_slope = bounded_exp(found.right_slope);
  return found;
}

// The transform at one input, with the intermediate values that its gradient needs.
struct SplinePoint {
  Bin bin;
  Float log_scale, scale, input;
  Float position, mean_slope, numerator, inverse_denominator, curvature, slope;

  template <class Parameters>
  ABI_FUNCTION SplinePoint(Parameters parameters, Float x) {
    log_scale = clamp(parameters[Parameters::log_scale], -log_limit, log_limit);
    scale = exp(log_scale);
    input = (x - parameters[Parameters::shift]) * scale;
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
    const Float y =
        bin.bottom + bin.height * numerator * inverse_denominator + bin.overshoot * slope;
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
  const Float below = clamp(y - bin.bottom, 1e-10f, 1e3f);
  const Float above = maximum(bin.height - below, splat(1e-10f));
  const Float rising_odds = below / above;
  const Mask upper = bin.right_slope * rising_odds > bin.left_slope;
  const Float odds = upper ? rising_odds : 1.0f / rising_odds;
  const Float linear = maximum(Float{}, (upper ? bin.right_slope : bin.left_slope) * odds -
                                            (upper ? bin.left_slope : bin.right_slope));
  const Float root = linear + square_root(linear * linear + double_slope * double_slope * odds);
  const Float turning_odds = square_root(bin.right_slope / bin.left_slope);
  const Float odds_against = upper ? minimum(double_slope / root, turning_odds)
                                   : maximum(root / double_slope, turning_odds);
  const Float tail = bin.overshoot / (bin.overshoot < 0.0f ? bin.left_slope : bin.right_slope);
  const Float input = bin.left + bin.width / (1.0f + odds_against) + tail;
  const Float scale = bounded_exp(-parameters[Parameters::log_scale]);
  return clamp(input * scale + parameters[Parameters::shift], -value_limit, value_limit);
}

// The loss's derivatives by the fields of one bin, the slopes taken as logarithms.
struct BinGradient {
  Float left, bottom, width, height, left_slope, right_slope;
};

// The way back through find_bin() and lay_out_bins(), in place.
template <class Parameters>
ABI_FUNCTION void bins_backward(Parameters parameters, Float index, const BinGradient& by) {
  ABI_UNROLL
  for (int side = -1; side <= 1; side += 2) {
    Float by_log_slope{};
    ABI_UNROLL
    for (int distance = middle_knot; distance >= 1; --distance) {
      const int knot = middle_knot + side * distance, bin = side < 0 ? knot : knot - 1;
      // A bin's start moves with the bins that lie between it and the middle.
      const Mask between = side < 0 ? index <= float(bin) : index > float(bin);
      const Mask own = index == float(bin);
      const auto by_log_length = [&](int first, Float by_start, Float by_length) {
        const Float sum =
            (between ? float(side) * by_start : Float{}) + (own ? by_length : Float{});
        return bounded_exp_backward(sum, parameters[first + bin], usual_length);
      };
      const Float by_log_width = by_log_length(Parameters::widths, by.left, by.width);
      const Float by_log_height = by_log_length(Parameters::heights, by.bottom, by.height);
      by_log_slope += index == float(knot) ? by.left_slope : Float{};
      by_log_slope += index == float(knot - 1) ? by.right_slope : Float{};
      parameters.set(Parameters::slot(knot), slope_step * (by_log_slope + 0.5f * by_log_height));
      parameters.set(Parameters::widths + bin, by_log_width + by_log_height);
      parameters.set(Parameters::heights + bin, by_log_height);
      by_log_slope += by_log_height;
    }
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

  const Float by_log_slope = by_log_derivative + by_output * bin.overshoot * at.slope;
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

  const Mask inside = bin.overshoot == 0.0f;
  const Float inverse_width = 1.0f / bin.width;
  const Float by_input = inside ? by_position * inverse_width : by_output * at.slope;
  const Float by_left = -by_input;
  const Float by_width = by_left * position - by_mean_slope * at.mean_slope * inverse_width;
  const Float by_height =
      by_output * at.numerator * at.inverse_denominator + by_mean_slope * inverse_width;
  bins_backward(
      parameters, bin.index,
      {by_left, by_output, by_width, by_height, bounded_exp_backward(by_left_slope, bin.left_slope),
       bounded_exp_backward(by_right_slope, bin.right_slope)});

  const Mask free = absolute(at.log_scale) < log_limit;
  parameters.set(Parameters::log_scale, free ? by_input * at.input + by_log_derivative : Float{});
  parameters.set(Parameters::middle_output, by_output);
  parameters.set(Parameters::shift, -by_input * at.scale);
  return by_input * at.scale;
}

}  // namespace abi_fast::ABI_TARGET
