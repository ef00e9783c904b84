#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/base/field.h"

/// Cuts a model's layers into pipeline stages.
namespace meshwright {

struct SplitLayer {
  enum class Role : std::uint8_t {
    kBlock,  // what layer counts count
    kEnd,    // the embedding or the head, which may fill a stage alone
    kMinor,  // a rotary table, a mask or the final norm, which stays with a neighbour
  };

  std::string name;
  Role role = Role::kBlock;
  double cost = 1;
};

/// How to cut where the job does not say.
enum class StageRule : std::uint8_t {
  kBalanced,   // the costliest stage is as cheap as can be
  kEven,       // equal counts of blocks, the first stages taking the remainder; the ends join the outer stages
  kSlots,      // equal counts, with the embedding and the head each taking a block's slot
  kThreshold,  // nanotron's: a stage ends with the layer that takes the running cost past the stage's share
};
/// balanced, even, slots or threshold.
StageRule read_stage_rule(const Field& field);

/// The first layer of each stage, then the number of layers. No stage is left with nothing to do: where a rule would
/// do that, the cut is balanced. `split_spec` may be absent, a rule's name, a name prefix, a list of names and
/// prefixes, a map of layer to BEGINNING or END, or a list with each stage's count of blocks.
std::vector<std::int32_t> split_stages(const std::vector<SplitLayer>& layers, std::int32_t stages,
                                       const Field& split_spec, StageRule rule = StageRule::kBalanced);

/// The layers that `global_spec` names, in model order. It may be absent, a name or a list of names.
std::vector<std::int32_t> read_global_spec(const std::vector<SplitLayer>& layers, const Field& global_spec);

}  // namespace meshwright
