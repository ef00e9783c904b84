#pragma once

#include <map>
#include <vector>

#include "exec/runtime/interpreter/rank_memory.h"

namespace meshwright {

/// Brings sizes that are known only at run time to the host. They are copied right after the op that writes them, so
/// the host waits once, and a backward pass that reads them again finds them there.
class RunTimeSizes {
 public:
  /// One array of sizes, in host memory once its writer has ended.
  struct Array {
    OpIndex writer = kNone;
    std::int32_t* values = nullptr;
    std::int64_t count = 0;
    MwTask* task = nullptr;
    bool for_kernel = false;

    std::int64_t total(std::int64_t first, std::int64_t entries) const;
  };

  RunTimeSizes(const RankProgram& program, const RankMemory& memory, BackendContext& context, Section section);

  /// The copy that an op reads.
  const Array& find(OpIndex reader, const Address& at) const { return *read_.at({reader, pointer(at)}); }
  /// The ops that the host must see ended before it issues this one.
  std::vector<OpIndex> awaited_by(OpIndex reader) const;
  /// Enqueues the copies of what the op has just written.
  void fetch_after(OpIndex writer, MwStream* stream) const;
  /// The sum of each array that kernels read, in the last run of the section.
  std::vector<std::int64_t> kernel_totals() const;

 private:
  struct Write {
    OpIndex op;
    const std::byte *start, *end;
  };

  const std::byte* pointer(const Address& at) const { return memory_.pointer(at, section_); }
  void note_read(OpIndex reader, const Address& at, std::int64_t count, bool for_kernel);
  void note_writes(OpIndex index, const Op& op);
  Array make_copy(OpIndex writer, const Address& at, std::int64_t count);

  const RankProgram& program_;
  const RankMemory& memory_;
  BackendContext& context_;
  Section section_;
  std::map<BufferId, std::vector<Write>> writes_;  // only of buffers that hold sizes
  /// By the op that writes or reads them, and their place.
  std::map<std::pair<OpIndex, const std::byte*>, Array> written_;
  std::map<std::pair<OpIndex, const std::byte*>, const Array*> read_;
  std::int32_t* spare_ = nullptr;  // of the last block of pinned memory
  std::int64_t spare_count_ = 0;
};

}  // namespace meshwright
