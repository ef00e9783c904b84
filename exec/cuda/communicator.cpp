#include "exec/cuda/communicator.h"

#include <bit>
#include <optional>
#include <utility>

#include "model/mesh/dtype.h"

namespace meshwright::cuda {
namespace {

using std::int64_t;

constexpr int64_t kSliceBytes = 8 << 20;

int64_t bytes_of(int64_t count, MwDType dtype) { return count * size_of(static_cast<DType>(dtype)); }

char* at(const void* data, int64_t elements, MwDType dtype) {
  return static_cast<char*>(const_cast<void*>(data)) + bytes_of(elements, dtype);
}

/// NCCL has no 16-bit integer, and reduces 8-bit floats only on some GPUs and in some versions.
std::optional<MwDType> widened(MwDType dtype) {
  if (dtype == MW_INT16) return MW_INT32;
  if (dtype == MW_FLOAT8_E4M3 || dtype == MW_FLOAT8_E5M2) return MW_FLOAT32;
  return std::nullopt;
}

ncclDataType_t nccl_type(MwDType dtype) {
  switch (dtype) {
    // clang-format off
    case MW_FLOAT32: return ncclFloat32;
    case MW_FLOAT64: return ncclFloat64;
    case MW_FLOAT16: return ncclFloat16;
    case MW_BFLOAT16: return ncclBfloat16;
    case MW_INT64: return ncclInt64;
    case MW_INT32: return ncclInt32;
    case MW_INT8: return ncclInt8;
    default: return ncclUint8;
      // clang-format on
  }
}

ncclRedOp_t nccl_reduction(MwReduction reduction, MwDType dtype) {
  if (dtype == MW_BOOL) return reduction == MW_MIN || reduction == MW_PROD ? ncclMin : ncclMax;
  switch (reduction) {
    // clang-format off
    case MW_MAX: return ncclMax;
    case MW_MIN: return ncclMin;
    case MW_PROD: return ncclProd;
    case MW_AVG: return ncclAvg;
    default: return ncclSum;
      // clang-format on
  }
}

/// NCCL averages floats by scaling each term first, which is exact only for a power of two.
bool averages_exactly(MwDType dtype, unsigned members) {
  return is_floating(static_cast<DType>(dtype)) && !widened(dtype) && std::has_single_bit(members);
}

}  // namespace

void Turns::take(cudaStream_t stream, const std::function<void()>& op) {
  if (last_ != nullptr && last_ != stream) check(cudaStreamWaitEvent(stream, ended_.get(), 0), "ordering two streams");
  op();
  check(cudaEventRecord(ended_.get(), stream), "recording an event");
  last_ = stream;
}

Communicator::Communicator(NcclSession& session, Memory& memory, std::shared_ptr<Turns> turns, const MwMeeting& meeting)
    : session_(session),
      memory_(memory),
      scratch_(memory),
      turns_(std::move(turns)),
      size_(meeting.size),
      position_(meeting.position),
      comm_(size_ > 1 ? session.join(meeting) : nullptr) {}

int64_t Communicator::run(const MwCollective& op, cudaStream_t stream) {
  if (op.count > 0) turns_->take(stream, [&] { enqueue(op, stream); });
  return received_bytes(op);
}

int64_t Communicator::exchange(const MwExchange& op, cudaStream_t stream) {
  const std::span receives(op.receives, op.receives + op.receive_count);
  turns_->take(stream, [&] { transfer({op.sends, op.sends + op.send_count}, receives, stream); });
  int64_t received = 0;
  for (const MwTransfer& receive : receives) received += receive.peer != position_ ? receive.bytes : 0;
  return received;
}

// What needs no arithmetic goes as bytes, so every type works.
void Communicator::enqueue(const MwCollective& op, cudaStream_t stream) {
  const int64_t bytes = bytes_of(op.count, op.dtype);
  if (size_ == 1) return copy_bytes(op.to, op.from, bytes, stream);
  switch (op.kind) {
    case MW_ALL_GATHER:
      return session_.issue("starting an all-gather",
                            [&] { return ncclAllGather(op.from, op.to, bytes / size_, ncclUint8, comm_, stream); });
    case MW_BROADCAST:
      return session_.issue("starting a broadcast", [&] {
        return ncclBroadcast(position_ == op.root ? op.from : op.to, op.to, bytes, ncclUint8, op.root, comm_, stream);
      });
    case MW_ALL_TO_ALL:
      return all_to_all(op, stream);
    default:
      return reduce(op, stream);
  }
}

// NCCL has no form in place, where a receive would overwrite what is still to be sent.
void Communicator::all_to_all(const MwCollective& op, cudaStream_t stream) {
  const int64_t bytes = bytes_of(op.count, op.dtype);
  const int64_t part = op.count / size_;
  const void* from = op.from == op.to ? scratch_.at_least(bytes) : op.from;
  copy_bytes(const_cast<void*>(from), op.from, bytes, stream);
  std::vector<MwTransfer> sends, receives;
  for (int peer = 0; peer < size_; ++peer) {
    sends.push_back({peer, at(from, peer * part, op.dtype), bytes / size_});
    receives.push_back({peer, at(op.to, peer * part, op.dtype), bytes / size_});
  }
  transfer(sends, receives, stream);
}

void Communicator::reduce(const MwCollective& op, cudaStream_t stream) {
  const bool divides = op.reduction == MW_AVG && !averages_exactly(op.dtype, size_);
  MwCollective undivided = op;
  if (divides) undivided.reduction = MW_SUM;
  if (const auto wide = widened(op.dtype)) {
    reduce_widened(undivided, *wide, stream);
  } else {
    reduce_natively(undivided, stream);
  }
  const Rows result{op.to, op.dtype, 0};
  if (divides && result_count(op) > 0) convert(result, result, 1, result_count(op), size_, stream);
}

// A slice at a time: cast into the scratch, reduced there in place, and cast back.
void Communicator::reduce_widened(const MwCollective& op, MwDType wide, cudaStream_t stream) {
  const bool scatters = op.kind == MW_REDUCE_SCATTER;
  const int64_t parts = scatters ? size_ : 1;
  const int64_t part = op.count / parts;
  const int64_t longest = kSliceBytes / bytes_of(parts, wide);
  void* const scratch = scratch_.at_least(bytes_of(parts * std::min(longest, part), wide));
  for (int64_t done = 0; done < part; done += longest) {
    const int64_t run = std::min(longest, part - done);
    char* result = at(scratch, scatters ? position_ * run : 0, wide);
    convert({at(op.from, done, op.dtype), op.dtype, part}, {scratch, wide, run}, parts, run, 1, stream);
    reduce_natively({op.kind, scratch, result, parts * run, wide, op.reduction, op.root}, stream);
    if (result_count(op) > 0) convert({result, wide, 0}, {at(op.to, done, op.dtype), op.dtype, 0}, 1, run, 1, stream);
  }
}

void Communicator::reduce_natively(const MwCollective& op, cudaStream_t stream) {
  const ncclDataType_t type = nccl_type(op.dtype);
  const ncclRedOp_t reduction = nccl_reduction(op.reduction, op.dtype);
  session_.issue("starting a reduction", [&] {
    if (op.kind == MW_ALL_REDUCE) return ncclAllReduce(op.from, op.to, op.count, type, reduction, comm_, stream);
    if (op.kind == MW_REDUCE) return ncclReduce(op.from, op.to, op.count, type, reduction, op.root, comm_, stream);
    return ncclReduceScatter(op.from, op.to, op.count / size_, type, reduction, comm_, stream);
  });
}

void Communicator::transfer(std::span<const MwTransfer> sends, std::span<const MwTransfer> receives,
                            cudaStream_t stream) {
  if (size_ == 1) {
    for (std::size_t i = 0; i < sends.size(); ++i) copy_bytes(receives[i].data, sends[i].data, sends[i].bytes, stream);
    return;
  }
  session_.issue("starting an exchange", [&] {
    for (const MwTransfer& send : sends) {
      const ncclResult_t result = ncclSend(send.data, send.bytes, ncclUint8, send.peer, comm_, stream);
      if (failed(result)) return result;
    }
    for (const MwTransfer& receive : receives) {
      const ncclResult_t result = ncclRecv(receive.data, receive.bytes, ncclUint8, receive.peer, comm_, stream);
      if (failed(result)) return result;
    }
    return ncclSuccess;
  });
}

// Each step repeats the same ops on the same buffers, so a conversion is prepared only once.
void Communicator::convert(const Rows& from, const Rows& to, int64_t rows, int64_t run, int divide,
                           cudaStream_t stream) {
  Enqueue& conversion = conversions_[{from, to, rows, run, divide}];
  if (!conversion) {
    const MwAxis axis{rows, from.stride, to.stride};
    const MwMove move{from.start, const_cast<void*>(to.start), run, &axis, 1};
    conversion = prepare_device_copy({.moves = &move,
                                      .move_count = 1,
                                      .from_dtype = from.dtype,
                                      .to_dtype = to.dtype,
                                      .combine = MW_NO_REDUCTION,
                                      .multiply = 1,
                                      .divide = static_cast<double>(divide)},
                                     memory_);
  }
  conversion(stream);
}

int64_t Communicator::result_count(const MwCollective& op) const {
  if (op.kind == MW_REDUCE) return position_ == op.root ? op.count : 0;
  return op.kind == MW_REDUCE_SCATTER ? op.count / size_ : op.count;
}

// A broadcast is a chain that starts at the root, and a reduce one that ends there.
int64_t Communicator::received_bytes(const MwCollective& op) const {
  const int64_t bytes = bytes_of(op.count, op.dtype);
  if (op.kind == MW_BROADCAST) return position_ == op.root ? 0 : bytes;
  if (op.kind == MW_REDUCE) return position_ == (op.root + 1) % size_ ? 0 : bytes;
  return (op.kind == MW_ALL_REDUCE ? 2 : 1) * bytes * (size_ - 1) / size_;
}

}  // namespace meshwright::cuda
