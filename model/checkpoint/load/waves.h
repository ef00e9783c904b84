#pragma once

#include <cstdint>
#include <vector>

#include "model/checkpoint/load/pieces.h"

namespace meshwright {

/// How a reader's bytes pass through memory: a window at a time, through rings of windows on the host and the device.
struct Staging {
  std::int64_t window_bytes = 0;
  int host_windows = 2;
  int device_windows = 2;
};

/// Appends the load's ops in waves. In each, a reader reads a window, uploads it and sends it on, on three streams, so
/// that each stage works on a different wave. No piece may take more than half of a window. Plan::files must list
/// the checkpoint's files.
void emit_waves(Plan& plan, const LoadJob& job, const std::vector<ShardSet>& dst, const std::vector<Piece>& pieces,
                const Staging& staging, TransferOptions options);

}  // namespace meshwright
