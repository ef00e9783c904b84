#pragma once

#include <string_view>
#include <vector>

#include "model/nn/config/config.h"
#include "model/nn/network.h"

namespace meshwright::nn {

/// Reads one kind of config.json into modules.
struct Family {
  /// Its model_type, then others that are built the same.
  std::vector<std::string_view> types;
  /// In YAML: what the transformers library assumes for keys that a config leaves out.
  std::string defaults;
  Network (*read)(Config& config);
  /// Our kernels were checked against it in transformers.
  bool runs = false;
};
using Families = std::vector<Family>;

/// Each file NAME.cpp of model/nn/families adds its own, in a function add_NAME(Families&).
const Families& families();

/// `typed` are the keys that the user wrote in the job: one that the family does not read is an error, where in a file
/// it gets a note.
Network read_config(const Value& config, const std::vector<std::string>& typed, const std::string& key);
/// Reads a network that is given layer by layer.
Network read_opaque_network(const Field& model);

}  // namespace meshwright::nn
