#pragma once

#include "sim/engine/outline.h"

namespace meshwright::engine {

/// Ops `first` to `end` of a step do the same every `period` ops, as a pipeline's do from one microbatch to the next.
struct Repeats {
  OpIndex first = 0, end = 0;
  OpIndex period = 1;

  std::int32_t periods() const { return (end - first) / period; }
};

/// The longest such stretch through the middle of the step. It is empty if there is none.
Repeats find_repeats(const Outline& outline);

}  // namespace meshwright::engine
