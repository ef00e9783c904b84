#pragma once

#include <string>
#include <vector>

#include "exec/runtime/rank/services.h"
#include "exec/runtime/session.h"
#include "model/checkpoint/write/draft.h"

/// Saving a run's outputs as a checkpoint, each rank writing its own part.
namespace meshwright {

struct SaveOptions {
  std::string path;  // each rank takes a relative one from its own working folder
  OutputFormat output;
  bool overwrite = false;
};

/// Adds the services that check the destination before the run and write it afterwards. `gathered` is the checkpoint
/// that the plan loads, unless that is on this machine. Returns the names of what the format cannot hold.
std::vector<std::string> add_save(const Plan& plan, const SaveOptions& save, Folder* gathered, RunOptions& options);

/// The save as ranks are told it.
struct SaveOrder {
  SaveOptions options;
  bool is_file = false;
  std::string token;  // unique to this save
  CheckpointContents contents;
  std::vector<TensorId> ids;  // of the contents' tensors
};

SaveOrder read_save_order(const Plan& plan, const Value& request);

Value check_save(const ServiceCall& call);
/// It answers the bytes of tensor data that the rank gave.
Value save_outputs(const ServiceCall& call);

}  // namespace meshwright
