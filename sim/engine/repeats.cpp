#include "sim/engine/repeats.h"

#include <algorithm>
#include <bit>

#include "sim/engine/mix.h"

namespace meshwright::engine {
namespace {

/// Equal for two ops that take the same time in the same surroundings.
std::uint64_t signature_of(const Outline& outline, OpIndex index) {
  const std::vector<Step>& steps = outline.lists.back();
  const Step& step = steps[index];
  std::uint64_t hash = std::bit_cast<std::uint64_t>(step.seconds);
  for (const std::int32_t number : {static_cast<std::int32_t>(step.kind), std::int32_t{step.through_nccl}, step.stream,
                                    step.routine, step.span, static_cast<std::int32_t>(step.op->label.phase)})
    hash = mix(hash, number);
  for (std::int32_t use = step.first_use; use < step.end_use; ++use)
    hash = mix(mix(hash, outline.uses[use].port), outline.uses[use].message);
  for (const OpIndex wait : step.op->waits) {
    if (steps[wait].stream != step.stream) hash = mix(hash, index - wait);
  }
  return hash;
}

/// For each distance, how far the text agrees with itself moved by that much: Gusfield's Z algorithm.
std::vector<OpIndex> agreements(std::span<const std::uint64_t> text) {
  const auto size = static_cast<OpIndex>(text.size());
  std::vector<OpIndex> lengths(size);
  for (OpIndex at = 1, left = 0, right = 0; at < size; ++at) {
    OpIndex length = at < right ? std::min(right - at, lengths[at - left]) : 0;
    while (at + length < size && text[length] == text[at + length]) ++length;
    lengths[at] = length;
    if (at + length > right) std::tie(left, right) = std::pair(at, at + length);
  }
  return lengths;
}

}  // namespace

Repeats find_repeats(const Outline& outline) {
  const std::vector<Step>& steps = outline.lists.back();
  if (steps.empty()) return {};
  std::vector<std::uint64_t> text(steps.size());
  for (OpIndex index = 0; index < std::ssize(steps); ++index) text[index] = signature_of(outline, index);
  const auto middle = static_cast<OpIndex>(steps.size() / 2);
  const std::vector<OpIndex> lengths = agreements(std::span(text).subspan(middle));
  const auto period = static_cast<OpIndex>(std::ranges::max_element(lengths) - lengths.begin());
  if (period == 0) return {};
  Repeats repeats{middle, middle + period + lengths[period], period};
  while (repeats.first > 0 && text[repeats.first - 1] == text[repeats.first - 1 + period]) --repeats.first;
  // Whole batches only.
  while (repeats.first < repeats.end && steps[repeats.first].span == 0) ++repeats.first;
  while (repeats.end > repeats.first && repeats.end < std::ssize(steps) && steps[repeats.end].span == 0) --repeats.end;
  return repeats;
}

}  // namespace meshwright::engine
