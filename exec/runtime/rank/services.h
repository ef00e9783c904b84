#pragma once

#include <string>

#include "exec/launch/peers.h"
#include "exec/runtime/interpreter/rank_memory.h"

namespace meshwright {

class TensorValues;

/// What a service has to work with on its rank. All of ranks 0 to `ranks` - 1 run the service at once.
struct ServiceCall {
  const Value& request;
  Peers& peers;
  Rank ranks = 0;
  /// These are null outside a run. Before set-up, a service may point Plan::files at this rank's own paths.
  Plan* plan = nullptr;
  const RankProgram* program = nullptr;
  const RankMemory* memory = nullptr;
  TensorValues* values = nullptr;

  /// The rank's kOutput and kState bindings.
  std::vector<BoundRegion> outputs() const;
};

/// Host work that the hub asks of every rank by name, with a small answer. An exception ends the run. Work that may
/// outlast the time limit calls Peers::progress as it goes, which RankMemory::read does too.
using Service = Value (*)(const ServiceCall&);

/// Throws RunError if there is none.
Service find_service(const std::string& name);

/// Writes the outputs to rank<N>.safetensors in the folder that the request names.
Value dump_outputs(const ServiceCall& call);
/// Holds the outputs against TensorValues. It answers {elements, wrong, first}, the last a sentence.
Value check_outputs(const ServiceCall& call);
/// A few elements of each output whose name matches the request's glob, the same ones under any layout. It answers a
/// list of {name, indices, values}, the last two packed.
Value sample_outputs(const ServiceCall& call);

}  // namespace meshwright
