#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "exec/runtime/interpreter/sizes.h"
#include "model/checkpoint/file.h"

namespace meshwright {

/// Turns ops into calls of the back end, with all addresses worked out beforehand. It must outlive their work.
class Actions {
 public:
  /// Enqueues one op. Empty for an op with nothing to do.
  using Action = std::function<void(MwStream*)>;

  Actions(const RankProgram& program, const RankMemory& memory, BackendContext& context)
      : program_(program), memory_(memory), context_(context) {}

  /// Given `wait_ns`, a kernel waits that long and computes nothing. `sizes` are found by the op's `index`. Without
  /// them, an all-to-all moves what is expected, and a kernel goes without.
  Action prepare(const Op& op, Section section, std::optional<std::int64_t> wait_ns,
                 const RunTimeSizes* sizes = nullptr, OpIndex index = kNone);
  /// Throws if a file could not be read or written.
  void check_files();
  /// Grows while long file accesses get on.
  std::int64_t file_bytes() const { return file_bytes_; }
  /// What all-to-alls that take their sizes from real kernels have been issued to receive from other ranks.
  std::int64_t routed_bytes() const { return routed_bytes_; }

 private:
  struct FileTask {
    struct Range {
      std::int64_t offset;
      std::byte* at;
      std::int64_t bytes;
    };

    Actions* owner;
    const std::string* path;
    bool write;
    std::vector<Range> ranges;
  };

  Action copy(const Copy& op, const float* condition);
  Action kernel(const Kernel& op, const float* condition);
  Action collective(const Collective& op);
  Action ragged_all_to_all(const Collective& op);
  Action exchange(const Exchange& op);
  Action file_access(const FileAccess& op);
  Action launch(MwTask* task);
  static void run_file_task(void* argument);
  std::byte* pointer(const Address& address) const { return memory_.pointer(address, section_); }

  const RankProgram& program_;
  const RankMemory& memory_;
  BackendContext& context_;
  Section section_ = Section::kSetup;
  OpIndex index_ = 0;
  const RunTimeSizes* sizes_ = nullptr;
  std::int64_t routed_bytes_ = 0;
  std::deque<FileTask> file_tasks_;
  std::atomic<std::int64_t> file_bytes_ = 0;
  std::mutex mutex_;
  std::exception_ptr file_failure_;
};

}  // namespace meshwright
