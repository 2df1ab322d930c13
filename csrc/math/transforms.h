// One-to-one maps from continuous supports onto free numbers, and from those onto scaled ones, in
// double precision and a value at a time. A NaN passes through.
#pragma once

#include "math/base.h"

#ifdef ABI_CUDA
#define ABI_C_LIBRARY(name) ::name
#else
#define ABI_C_LIBRARY(name) __builtin_##name
#endif

namespace abi_fast::ABI_TARGET::transforms {

constexpr double tiny = 0x1p-1022, largest = 0x1.fffffffffffffp1023;
constexpr double log_root_two_pi = 0.91893853320467274;

ABI_FUNCTION double log(double x) { return ABI_C_LIBRARY(log)(x); }
ABI_FUNCTION double exp(double x) { return ABI_C_LIBRARY(exp)(x); }
ABI_FUNCTION double at_least(double x, double low) { return x < low ? low : x; }
ABI_FUNCTION double at_most(double x, double high) { return x > high ? high : x; }

// The standard normal's probability beyond z.
ABI_FUNCTION double normal_tail(double z) {
  return 0.5 * ABI_C_LIBRARY(erfc)(z * 0.70710678118654752);
}

// Its inverse for a share of at most a half, to ten digits: formula 26.2.23 of Abramowitz and
// Stegun, and then a step of the inverse's series.
ABI_FUNCTION double normal_deviate(double share) {
  const double t = ABI_C_LIBRARY(sqrt)(-2 * log(share));
  const double z = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                           (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
  // Over the share first, since a difference of such small numbers could be subnormal.
  const double step = (normal_tail(z) / share - 1) * exp(0.5 * (z * z - t * t) + log_root_two_pi);
  return z + step * (1 + step * (z / 2 + step * (1 + 2 * z * z) / 6));
}

// A line is left as it is. A half line becomes the logarithm of the distance from its limit. A
// segment becomes its probit which, unlike the logit, leaves a density that is piled at a limit
// normal tails. Shares become the logarithm of each over the last.
enum class Shape { line, above, below, segment, shares };

// One support, as abi_fast/transforms.py writes it.
struct Piece {
  double code, size;
  double low, high;        // of an interval, or of the sum of shares
  double least, greatest;  // strictly inside
  double log_length;
  double least_free, greatest_free;  // for a value that is on a limit

  ABI_FUNCTION Shape shape() const { return Shape(int(code)); }
  ABI_FUNCTION int columns() const { return int(size); }
  ABI_FUNCTION int free_columns() const { return int(size) - (shape() == Shape::shares); }
  ABI_FUNCTION double inside(double x) const { return at_most(at_least(x, least), greatest); }

  ABI_FUNCTION bool contains(const double* values) const {
    double sum = 0;
    for (int column = 0; column < columns(); ++column) {
      if (shape() == Shape::shares && values[column] < 0) return false;
      sum += values[column];
    }
    return sum >= at_least(low, -largest) && sum <= at_most(high, largest);
  }

  ABI_FUNCTION void forward(const double* values, double* free) const {
    const double below = inside(*values) - low, above = high - inside(*values);
    if (shape() == Shape::line) {
      *free = *values;
    } else if (shape() == Shape::segment) {
      // Measuring from the nearer limit keeps its precision.
      const double z = normal_deviate(at_least(at_most(below, above) / (high - low), 8 * tiny));
      *free = below < above ? -z : z;
    } else if (shape() == Shape::shares) {
      const double last = log(inside(values[free_columns()]));
      for (int at = 0; at < free_columns(); ++at) free[at] = log(inside(values[at])) - last;
    } else {
      *free = log(at_least(shape() == Shape::above ? below : above, tiny));
    }
    if (*values == low || *values == high) {
      *free = at_most(at_least(*free, least_free), greatest_free);
    }
  }

  ABI_FUNCTION void inverse(const double* free, double* values) const {
    if (shape() == Shape::line) {
      *values = *free;
    } else if (shape() == Shape::segment) {
      const double distance = (high - low) * normal_tail(*free < 0 ? -*free : *free);
      *values = inside(*free < 0 ? low + distance : high - distance);
    } else if (shape() == Shape::shares) {
      const double last = log_last_share(free);
      for (int at = 0; at < free_columns(); ++at) values[at] = inside(exp(free[at] + last));
      values[free_columns()] = inside(exp(last));
    } else {
      const double distance = exp(at_most(*free, 700));
      *values = inside(shape() == Shape::above ? low + distance : high - distance);
    }
  }

  // Of forward, at the point whose image is `free`. The density of shares leaves out the last.
  ABI_FUNCTION double log_derivative(const double* free) const {
    if (shape() == Shape::line) return 0;
    if (shape() == Shape::segment) return 0.5 * *free * *free + log_root_two_pi - log_length;
    double sum = shape() == Shape::shares ? size * log_last_share(free) : 0;
    for (int at = 0; at < free_columns(); ++at) sum += free[at];
    return -sum;
  }

  ABI_FUNCTION double log_last_share(const double* free) const {
    double peak = 0;
    for (int at = 0; at < free_columns(); ++at) peak = at_least(free[at], peak);
    double sum = exp(-peak);
    for (int at = 0; at < free_columns(); ++at) sum += exp(free[at] - peak);
    return -peak - log(sum);
  }
};

// One column's scaling, as abi_fast/neural/scaling.py writes and describes it.
struct Scale {
  double origin, unit, compressed, centre, spread;
  double log_gain;  // of the linear steps

  ABI_FUNCTION bool bends(double x) const { return compressed == 1 || (compressed == 2 && x < 0); }
  // Further down, the stretch is the identity to within rounding.
  ABI_FUNCTION bool is_stretched(double x) const { return compressed == 3 && x > -40; }

  // Adds the log-derivative to `change`, unless that is null.
  ABI_FUNCTION double forward(double value, double* change) const {
    double x = (value - origin) / unit;
    if (change) *change += log_gain;
    if (is_stretched(x)) {
      const double power = exp(at_most(x, 700)), rest = log(-ABI_C_LIBRARY(expm1)(-power));
      if (change) *change += x - rest;
      x = power + rest;
    } else if (bends(x)) {
      // asinh, several times faster than the C library's since no more than 1e-16 of a unit counts.
      const double size = x < 0 ? -x : x;
      const double root = size > 1e100 ? size : ABI_C_LIBRARY(sqrt)(1 + size * size);
      if (change) *change -= log(root);
      x = ABI_C_LIBRARY(copysign)(log(size + root), x);
    }
    return (x - centre) / spread;
  }

  ABI_FUNCTION double inverse(double scaled) const {
    double x = scaled * spread + centre;
    if (bends(x)) {
      const double power = exp(at_most(at_least(x, -300), 300));
      x = 0.5 * (power - 1 / power);
    }
    if (is_stretched(x)) x = log(x > 40 ? x : ABI_C_LIBRARY(log1p)(exp(x)));
    return x * unit + origin;
  }
};

}  // namespace abi_fast::ABI_TARGET::transforms
