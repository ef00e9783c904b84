#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/base/record.h"
#include "model/checkpoint/checkpoint.h"

namespace meshwright {

struct ConvertRequest {
  std::string source;
  std::string destination;
  /// By default safetensors for a destination so named, and else the source's kind of folder.
  std::optional<CheckpointFormat> format;
  bool overwrite = false;
  /// Called with the bytes written and the bytes in all, by one thread at a time. It may throw to stop the work.
  std::function<void(std::int64_t, std::int64_t)> progress;
};

struct Conversion {
  CheckpointFormat from = CheckpointFormat::kSafetensors;
  CheckpointFormat to = CheckpointFormat::kSafetensors;
  std::int64_t tensors = 0;
  std::int64_t files = 0;
  std::int64_t bytes = 0;  // of tensor data written
  std::int64_t bytes_read = 0;
  std::int64_t checksums = 0;  // that were checked
  /// The tensors with values beyond the range of their new type, and how many.
  Named<std::int64_t> overflows;
  std::vector<std::string> notes;
  /// The source's files and values that are not in the new checkpoint.
  std::vector<std::string> left_out;
  std::vector<std::string> missing;
  /// The tensors that the keys do not take.
  std::vector<std::string> unused;
};

/// Copies a checkpoint into another format or layout, in memory that does not grow with its data. `keys` holds
/// those of select_weights, and the output format's own. The destination appears whole or not at all.
Conversion convert_checkpoint(const ConvertRequest& request, const Field& keys);

}  // namespace meshwright
