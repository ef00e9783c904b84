#pragma once

#include <map>
#include <memory>

#include "exec/cuda/device_copy.h"
#include "exec/cuda/nccl_session.h"

namespace meshwright::cuda {

/// Makes ops that are issued to different streams run one after another.
class Turns {
 public:
  void take(cudaStream_t stream, const std::function<void()>& op);

 private:
  OwnedEvent ended_ = new_event(cudaEventDisableTiming);
  cudaStream_t last_ = nullptr;
};

/// The back-end interface's collectives and exchanges, in terms of NCCL's.
class Communicator {
 public:
  Communicator(NcclSession& session, Memory& memory, std::shared_ptr<Turns> turns, const MwMeeting& meeting);

  /// Both return the bytes that will arrive from other ranks.
  std::int64_t run(const MwCollective& op, cudaStream_t stream);
  std::int64_t exchange(const MwExchange& op, cudaStream_t stream);

 private:
  /// Equal runs of elements, a stride apart.
  struct Rows {
    const void* start;
    MwDType dtype;
    std::int64_t stride;

    auto operator<=>(const Rows&) const = default;
  };

  void enqueue(const MwCollective& op, cudaStream_t stream);
  void all_to_all(const MwCollective& op, cudaStream_t stream);
  void reduce(const MwCollective& op, cudaStream_t stream);
  void reduce_widened(const MwCollective& op, MwDType wide, cudaStream_t stream);
  void reduce_natively(const MwCollective& op, cudaStream_t stream);
  void transfer(std::span<const MwTransfer> sends, std::span<const MwTransfer> receives, cudaStream_t stream);
  void convert(const Rows& from, const Rows& to, std::int64_t rows, std::int64_t run, int divide, cudaStream_t stream);
  std::int64_t result_count(const MwCollective& op) const;
  std::int64_t received_bytes(const MwCollective& op) const;

  NcclSession& session_;
  Memory& memory_;
  Scratch scratch_;
  std::shared_ptr<Turns> turns_;
  int size_, position_;
  ncclComm_t comm_;  // null for one member
  std::map<std::tuple<Rows, Rows, std::int64_t, std::int64_t, int>, Enqueue> conversions_;
};

}  // namespace meshwright::cuda
