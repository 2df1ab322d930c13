// Draws of a prior from its table, which abi_fast/model/recipes.py writes and describes. A standard
// variate is drawn on float lanes, and then placed in double precision.
#pragma once

#include "math/block.h"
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

constexpr int part_lanes = lane_count / double_parts;

ABI_FUNCTION Double within(Double x, double low, double high) {
  const Double raised = x > low ? x : low - Double{};
  return raised < high ? raised : high - Double{};
}

// e^x to 13 digits, saturating short of zero and infinity.
ABI_FUNCTION Double wide_exp(Double x) {
  constexpr double shift = 0x1.8p52;
  x = within(x, -708.0, 709.0);
  const Double shifted = x * 1.4426950408889634 + shift;
  const Double rest = x - (shifted - shift) * 0.6931471805599453;
  double coefficient = 1.0 / 39916800;
  Double series = coefficient - Double{};
  ABI_UNROLL
  for (int order = 11; order > 0; --order) series = series * rest + (coefficient *= order);
  return series * from_bits((to_bits(shifted) + 1023) << 52);
}

// One column of a table of floats or doubles, at the first `rows` of the lanes.
template <class Real>
struct Cells {
  Real* first;
  Index stride;
  int rows;

  ABI_FUNCTION Double get(int part) const {
    return from_lanes<Double>([&](int lane) {
      const int row = part * part_lanes + lane;
      return row < rows ? double(first[row * stride]) : 1.0;
    });
  }

  ABI_FUNCTION void set(int part, Double x) const {
    Real* const target = first + part * part_lanes * stride;
    if (rows == lane_count) {
      ABI_UNROLL
      for (int lane = 0; lane < part_lanes; ++lane) target[lane * stride] = Real(lane_of(x, lane));
    } else {
      scatter(target, stride, smaller(rows - part * part_lanes, part_lanes), x);
    }
  }
};

// The variates that need a rejection loop, which are too long to repeat in every caller.
// Taking a stream of their own lets the caller's stay in registers.
ABI_ROUTINE Float looped_variate(const Recipe& recipe, Stream stream) {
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

ABI_FUNCTION void standard_variate(Variate variate, const Recipe& recipe, Stream& stream,
                                   Double (&parts)[double_parts]) {
  // Rounding can give exactly zero, whose logarithm would be a wild outlier.
  const Float least = splat(0x1p-26f);
  if (variate == Variate::uniform) {
    // All 32 bits of the word, which a float could not hold.
    widen(to_signed(stream.word()), parts);
    for (Double& part : parts) part = part * 0x1p-32 + (0.5 + 0x1p-33);
  } else if (variate == Variate::category) {
    const Word word = stream.word();
    for (int part = 0; part < double_parts; ++part) {
      parts[part] = from_lanes<Double>(
          [&](int lane) { return category_of(recipe, lane_of(word, part * part_lanes + lane)); });
    }
  } else if (variate == Variate::normal) {
    widen(stream.normal(), parts);
  } else if (variate == Variate::half_normal) {
    widen(maximum(absolute(stream.normal()), least), parts);
  } else if (variate == Variate::exponential) {
    widen(maximum(stream.exponential(), least), parts);
  } else if (variate == Variate::half_cauchy) {
    widen(half_cauchy(stream), parts);
  } else {
    widen(looped_variate(recipe, stream.branch()), parts);
  }
}

// Turns the independent normals of a group into a multivariate one: in place, from the last back.
template <class Column>
ABI_FUNCTION void mix_normals(const double* table, int first, int end, int part, Column cells) {
  for (int column = end - 1; column >= first; --column) {
    const Recipe recipe(table, column);
    Double sum{};
    for (int other = first; other <= column; ++other) {
      sum += recipe.constant(other - first) * cells(other).get(part);
    }
    cells(column).set(part, recipe.location() + sum);
  }
}

// Turns the log-gamma variates of a group into shares.
template <class Column>
ABI_FUNCTION void to_shares(const Recipe& recipe, int first, int end, int part, Column cells) {
  Double largest = cells(first).get(part), sum{};
  for (int column = first + 1; column < end; ++column) {
    const Double x = cells(column).get(part);
    largest = x > largest ? x : largest;
  }
  for (int column = first; column < end; ++column) {
    const Double weight = wide_exp(cells(column).get(part) - largest);
    cells(column).set(part, weight);
    sum += weight;
  }
  for (int column = first; column < end; ++column) {
    cells(column).set(part, within(cells(column).get(part) / sum, recipe.low(), recipe.high()));
  }
}

// Whether every column is plainly uniform.
ABI_FUNCTION bool is_box(const double* table, int columns) {
  for (int column = 0; column < columns; ++column) {
    const Recipe recipe(table, column);
    if (recipe.variate() != Variate::uniform || recipe.link() != Link::none) return false;
  }
  return true;
}

// Draws the rows of `stream`, and writes the first `count` of them as floats or doubles, to
// values[row * row_stride + column * column_stride]. Doubles are strictly inside the support.
// `boxed` promises that is_box(), for the same draws sooner.
template <bool boxed = false, class Real>
ABI_FUNCTION void draw_parameters(const double* table, int columns, Stream& stream, Real* values,
                                  Index row_stride, Index column_stride, Index count) {
  const auto cells = [&](int column) {
    return Cells<Real>{values + column * column_stride, row_stride,
                       int(smaller(count, lane_count))};
  };
  for (int column = 0, group_start = 0; column < columns; ++column) {
    const Recipe recipe(table, column);
    const Link link = boxed ? Link::none : recipe.link();
    Double parts[double_parts];
    standard_variate(boxed ? Variate::uniform : recipe.variate(), recipe, stream, parts);
    ABI_UNROLL
    for (int part = 0; part < double_parts; ++part) {
      Double x = parts[part];
      if (link != Link::mixed) x = recipe.location() + recipe.scale() * x;
      if (link == Link::exponential) x = wide_exp(x);
      if (link == Link::logistic) x = 1.0 / (1.0 + wide_exp(-x));
      cells(column).set(part, link == Link::shares ? x : within(x, recipe.low(), recipe.high()));
    }
    if (link != Link::mixed && link != Link::shares) {
      group_start = column + 1;
    } else if (column + 1 == group_start + recipe.group()) {
      for (int part = 0; part < double_parts; ++part) {
        if (link == Link::mixed) mix_normals(table, group_start, column + 1, part, cells);
        if (link == Link::shares) to_shares(recipe, group_start, column + 1, part, cells);
      }
      group_start = column + 1;
    }
  }
}

}  // namespace abi_fast::ABI_TARGET
