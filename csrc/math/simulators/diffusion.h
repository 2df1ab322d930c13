// Decisions as first passages of Brownian motion with unit noise, sampled without a time step.
// abi_fast/models/trials.py has the same samplers for users' simulators.
#pragma once

#include "math/distributions.h"
#include "math/normal_quantile.h"
#include "math/simulators/operands.h"

namespace abi_fast::ABI_TARGET {

struct Decision {
  Float time;
  Float response;
};

// The time to reach a lone barrier: an inverse Gaussian (Michael, Schucany and Haas, 1976), in a
// form that holds down to a speed of zero.
ABI_FUNCTION Float passage_time(Stream& stream, Float distance, Float speed) {
  const Float normal = normal_quantile(stream.word());
  const Float half = 0.5f * normal * normal, push = distance * speed;
  const Float root = push + half + square_root(half * (half + 2.0f * push));
  const Mask is_early = stream.uniform() * (root + push) <= root;
  return (is_early ? distance * distance : root) / (is_early ? root : speed * speed);
}

// Of the paths that first reach a barrier at `time`, from `distance` away, the share that never
// touched a second one, 1 from the first. It does not depend on the drift. Each of the two series
// (Navarro and Fuss, 2009) is good to a float's precision on its side of 1/2.
ABI_FUNCTION Float share_untouched(Float time, Float distance) {
  const Float rate = 1.0f / time;
  const Float near = exp(-2.0f * (1.0f - distance) * rate);
  const Float far = exp(-2.0f * (1.0f + distance) * rate);
  const Float images =
      (2.0f + distance) * far - (2.0f - distance) * near +
      near * far * ((4.0f + distance) * far * far - (4.0f - distance) * near * near);
  const Direction wave = direction(0.5f * distance);
  const Float overtone = 4.0f * wave.cosine * exp(-1.5f * pi * pi * time);
  const Float decay = 0.5f * (distance * distance * rate - pi * pi * time);
  const Float waves =
      pi * time * square_root(2.0f * pi * time) * exp(decay) * wave.sine * (1.0f + overtone);
  return time < 0.5f ? 1.0f + images / distance : time < 16.0f ? waves / distance : Float{};
}

// Leaves the interval from 0 to 1. Each barrier is proposed in proportion to the chance of ever
// reaching it were it alone, with its lone passage time, and accepted if the path missed the other.
// So at least half of the proposals are accepted, whatever the parameters.
ABI_FUNCTION Decision leave_interval(Stream& stream, Float drift, Float start) {
  const Float speed = absolute(drift);
  const Float against = exp(-2.0f * speed * (drift > 0.0f ? start : 1.0f - start));
  const Float upper_share = (drift > 0.0f ? splat(1.0f) : against) / (1.0f + against);
  // The sign bit carries the response, even of a time that has underflowed.
  const Float signed_time = first_accepted(stream, [&](Stream& branch, Float& candidate) {
    const Mask is_upper = branch.uniform() < upper_share;
    const Float distance = maximum(is_upper ? 1.0f - start : start, splat(1e-12f));
    const Float time = passage_time(branch, distance, speed);
    candidate = is_upper ? time : -time;
    return !(branch.uniform() > share_untouched(time, distance));
  });
  return {absolute(signed_time), to_float(to_signed(~to_bits(signed_time) >> 31))};
}

// The inputs that both models begin with.
enum { lapse_rate, lapse_earliest, lapse_latest, non_decision_time, first_own_input };

// Writes the trial, or in its place a lapse: a guess at a uniform time.
ABI_FUNCTION void respond(Inputs inputs, Stream& stream, Decision decision, float responses,
                          Outputs outputs) {
  if (!inputs.is_off(lapse_rate)) {
    const Mask lapses = stream.uniform() < inputs[lapse_rate];
    const float earliest = inputs.constant(lapse_earliest), latest = inputs.constant(lapse_latest);
    const Float time = earliest + (latest - earliest) * stream.uniform();
    const Float guess = to_float(truncate(responses * stream.uniform()));
    decision = {lapses ? time : decision.time, lapses ? guess : decision.response};
  }
  outputs.set(0, decision.time);
  outputs.set(1, decision.response);
}

ABI_CALLED void ddm(Inputs inputs, Stream stream, Outputs outputs) {
  enum {
    mean_drift = first_own_input,
    boundary_separation,
    relative_start,
    drift_sd,
    start_range,
    non_decision_range
  };
  Float drift = inputs[mean_drift], start = inputs[relative_start];
  Float delay = inputs[non_decision_time];
  if (!inputs.is_off(drift_sd)) drift += inputs[drift_sd] * normal_quantile(stream.word());
  if (!inputs.is_off(start_range)) start += inputs[start_range] * (stream.uniform() - 0.5f);
  if (!inputs.is_off(non_decision_range)) {
    delay += inputs[non_decision_range] * (stream.uniform() - 0.5f);
  }
  const Float separation = inputs[boundary_separation];
  Decision decision = leave_interval(stream, drift * separation, clamp(start, 0.0f, 1.0f));
  decision.time = delay + separation * separation * decision.time;
  respond(inputs, stream, decision, 2.0f, outputs);
}

ABI_CALLED void racing_diffusion(Inputs inputs, Stream stream, Outputs outputs) {
  enum { threshold = first_own_input, racers, first_drift };
  Decision winner{passage_time(stream, inputs[threshold], inputs[first_drift]), Float{}};
  for (int racer = 1; racer < int(inputs.constant(racers)); ++racer) {
    const Float time = passage_time(stream, inputs[threshold], inputs[first_drift + racer]);
    winner.response = time < winner.time ? splat(float(racer)) : winner.response;
    winner.time = minimum(time, winner.time);
  }
  winner.time += inputs[non_decision_time];
  respond(inputs, stream, winner, inputs.constant(racers), outputs);
}

}  // namespace abi_fast::ABI_TARGET
