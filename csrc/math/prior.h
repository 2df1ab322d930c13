// Draws of a prior from its table, which abi_fast/model/recipes.py writes and describes. A standard
// variate is drawn on float lanes, and then placed in double precision.
#pragma once

#include "math/distributions.h"

namespace abi_fast::ABI_TARGET {

enum class Variate {
  uniform,
  normal,
  half_normal,
  exponential,
  half_cauchy,
  student,
  log_gamma,
  logit_beta,
  normal_between,
  normal_tail,
  category
};

enum class Link { none, exponential, logistic, mixed, shares };

// One column's part of the table.
class Recipe {
 public:
  ABI_FUNCTION Recipe(const double* table, int column)
      : fields_(table + 9 * column), constants_(table + Index(fields_[3])) {}

  ABI_FUNCTION Variate variate() const { return Variate(int(fields_[0])); }
  ABI_FUNCTION Link link() const { return Link(int(fields_[1])); }
  ABI_FUNCTION int group() const { return int(fields_[2]); }
  ABI_FUNCTION int constant_count() const { return int(fields_[4]); }
  ABI_FUNCTION double location() const { return fields_[5]; }
  ABI_FUNCTION double scale() const { return fields_[6]; }
  ABI_FUNCTION double low() const { return fields_[7]; }
  ABI_FUNCTION double high() const { return fields_[8]; }
  ABI_FUNCTION double constant(int index) const { return constants_[index]; }

 private:
  const double* fields_;
  const double* constants_;
};

// One double for each lane. Loops over it are short and plain, and compilers vectorise them.
struct Wide {
  double lanes[lane_count];

  template <class Function>
  ABI_FUNCTION void set(Function value) {
    for (int lane = 0; lane < lane_count; ++lane) lanes[lane] = value(lane);
  }
  ABI_FUNCTION double operator[](int lane) const { return lanes[lane]; }
};

ABI_FUNCTION double within(double x, double low, double high) {
  const double raised = x > low ? x : low;
  return raised < high ? raised : high;
}

// e^x to 14 digits, saturating short of zero and infinity.
ABI_FUNCTION double wide_exp(double x) {
  constexpr double shift = 0x1.8p52;
  x = within(x, -708.0, 709.0);
  union {
    double number;
    Key bits;
  } power{x * 1.4426950408889634 + shift};
  const double rest = x - (power.number - shift) * 0.6931471805599453;
  power.bits = (power.bits + 1023) << 52;
  double series = 1.0;
  ABI_UNROLL
  for (int order = 11; order > 0; --order) series = 1.0 + series * (rest * (1.0 / order));
  return series * power.number;
}

// The variates that need a rejection loop, which are too long to repeat in every caller.
ABI_ROUTINE Float looped_variate(const Recipe& recipe, Stream& stream) {
  const auto constant = [&](int index) { return float(recipe.constant(index)); };
  switch (recipe.variate()) {
    case Variate::student:
      return relative_student(stream, splat(0.5f * constant(0)));
    case Variate::log_gamma:
      return relative_log_gamma(stream, splat(constant(0)));
    case Variate::logit_beta:
      return relative_logit_beta(stream, splat(constant(0)), splat(constant(1)));
    case Variate::normal_between:
      return normal_between(stream, constant(0), constant(1));
    default:
      return normal_tail(stream, constant(0), constant(1), constant(2));
  }
}

ABI_FUNCTION double category_of(const Recipe& recipe, unsigned word) {
  const int count = recipe.constant_count() / 2;
  int first = 0;
  for (int left = count; left > 1; left -= left / 2) {
    first += recipe.constant(first + left / 2) <= word ? left / 2 : 0;
  }
  return recipe.constant(count + first);
}

ABI_FUNCTION Wide standard_variate(const Recipe& recipe, Stream& stream) {
  const Variate variate = recipe.variate();
  Wide wide;
  if (variate == Variate::uniform) {
    // All 32 bits of the word, which a float could not hold.
    const Int centred = to_signed(stream.word());
    wide.set([&](int lane) { return lane_of(centred, lane) * 0x1p-32 + (0.5 + 0x1p-33); });
  } else if (variate == Variate::category) {
    const Word word = stream.word();
    wide.set([&](int lane) { return category_of(recipe, lane_of(word, lane)); });
  } else {
    // Rounding can give exactly zero, whose logarithm would be a wild outlier.
    const Float least = splat(0x1p-26f);
    Float value;
    if (variate == Variate::normal) {
      value = stream.normal();
    } else if (variate == Variate::half_normal) {
      value = maximum(absolute(stream.normal()), least);
    } else if (variate == Variate::exponential) {
      value = maximum(stream.exponential(), least);
    } else if (variate == Variate::half_cauchy) {
      value = half_cauchy(stream);
    } else {
      value = looped_variate(recipe, stream);
    }
    wide.set([&](int lane) { return lane_of(value, lane); });
  }
  return wide;
}

// Turns one row's independent normals into a multivariate one, from the last back, in place.
template <class Real>
ABI_FUNCTION void mix_normals(const double* table, int first, int size, Real* row, Index stride) {
  for (int index = size - 1; index >= 0; --index) {
    const Recipe recipe(table, first + index);
    double sum = 0.0;
    for (int other = 0; other <= index; ++other)
      sum += recipe.constant(other) * row[other * stride];
    row[index * stride] = Real(recipe.location() + sum);
  }
}

// Turns one row's log-gamma variates into shares.
template <class Real>
ABI_FUNCTION void to_shares(const Recipe& recipe, Real* row, Index stride) {
  const Index end = recipe.group() * stride;
  double largest = row[0], sum = 0.0;
  for (Index at = 0; at < end; at += stride) largest = row[at] > largest ? row[at] : largest;
  for (Index at = 0; at < end; at += stride) sum += row[at] = Real(wide_exp(row[at] - largest));
  for (Index at = 0; at < end; at += stride) {
    row[at] = Real(within(row[at] / sum, recipe.low(), recipe.high()));
  }
}

// Draws the rows of `stream`, and writes the first `count` of them as floats or doubles, to
// values[row * row_stride + column * column_stride]. Doubles are strictly inside the support.
template <class Real>
ABI_FUNCTION void draw_parameters(const double* table, int columns, Stream& stream, Real* values,
                                  Index row_stride, Index column_stride, Index count) {
  const int rows = int(smaller(count, lane_count));
  for (int column = 0, group_start = 0; column < columns; ++column) {
    const Recipe recipe(table, column);
    const Link link = recipe.link();
    const double location = recipe.location(), scale = recipe.scale();
    const double low = recipe.low(), high = recipe.high();
    Wide x = standard_variate(recipe, stream);
    if (link != Link::mixed) x.set([&](int lane) { return location + scale * x[lane]; });
    if (link == Link::exponential) x.set([&](int lane) { return wide_exp(x[lane]); });
    if (link == Link::logistic) x.set([&](int lane) { return 1.0 / (1.0 + wide_exp(-x[lane])); });
    if (link != Link::shares) x.set([&](int lane) { return within(x[lane], low, high); });
    Real* const target = values + column * column_stride;
    if (rows == lane_count) {
      for (int row = 0; row < lane_count; ++row) target[row * row_stride] = Real(x[row]);
    } else {
      for (int row = 0; row < rows; ++row) target[row * row_stride] = Real(x[row]);
    }
    if (column + 1 < group_start + recipe.group()) continue;
    for (int row = 0; row < rows && (link == Link::mixed || link == Link::shares); ++row) {
      Real* const group = values + row * row_stride + group_start * column_stride;
      if (link == Link::mixed)
        mix_normals(table, group_start, recipe.group(), group, column_stride);
      if (link == Link::shares) to_shares(recipe, group, column_stride);
    }
    group_start = column + 1;
  }
}

}  // namespace abi_fast::ABI_TARGET
