#pragma once

#include <optional>
#include <vector>

#include "model/reshard/reshard_job.h"

/// PaddlePaddle's choice of steps, as a baseline. Where Paddle's own arithmetic would give wrong values, these steps
/// give the right ones.
namespace meshwright {

struct PaddleStep {
  enum class Kind : std::uint8_t {
    kAlongAxis,  // one mesh axis changes its placement
    kPairwise,   // the i-th rank of one mesh sends to the i-th of another
    kGeneral,    // to or from one rank or a slice of the mesh
  };

  Kind kind = Kind::kAlongAxis;
  int axis = 0;
  Layout result;
};

/// Nothing if none of Paddle's reshard functions fits. The last step's result is `dst`.
std::optional<std::vector<PaddleStep>> paddle_route(const Layout& src, const Layout& dst);

/// Appends the steps of one of the job's tensors after another. Throws InputError if one has no route.
void emit_paddle(Plan& plan, const ReshardJob& job, const std::vector<ShardedMove>& moves, TransferOptions options);

}  // namespace meshwright
