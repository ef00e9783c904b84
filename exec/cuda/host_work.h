#pragma once

#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "exec/cuda/check.h"

namespace meshwright::cuda {

/// Runs functions on the host in stream order. After one has thrown, or after stop(), it runs no more.
class HostWork {
 public:
  /// The function runs on a thread of CUDA's, and may not call CUDA.
  void enqueue(std::function<void()> work, cudaStream_t stream);
  void stop(const std::string& cause);
  std::optional<std::string> failure() const;

 private:
  mutable std::mutex mutex_;
  std::optional<std::string> failure_;
};

}  // namespace meshwright::cuda
