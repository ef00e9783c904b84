#include "exec/runtime/interpreter/actions.h"

#include <algorithm>
#include <utility>

#include "model/base/error.h"

namespace meshwright {
namespace {

MwDType to_c(DType dtype) { return static_cast<MwDType>(dtype); }
MwSpace to_c(Space space) { return static_cast<MwSpace>(space); }

static_assert(MW_INT16 == static_cast<int>(DType::kInt16) && MW_PROD == static_cast<int>(Reduction::kProd) &&
              MW_REDUCE == static_cast<int>(CollectiveKind::kReduce) && MW_HOST == static_cast<int>(Space::kHost));

}  // namespace

Actions::Action Actions::prepare(const Op& op, Section section, std::optional<std::int64_t> wait_ns,
                                 const RunTimeSizes* sizes, OpIndex index) {
  section_ = section;
  index_ = index;
  sizes_ = sizes;
  const auto* condition = op.condition ? reinterpret_cast<const float*>(pointer(*op.condition)) : nullptr;
  if (const auto* found = std::get_if<Copy>(&op.action)) return copy(*found, condition);
  if (const auto* found = std::get_if<Collective>(&op.action)) return collective(*found);
  if (const auto* found = std::get_if<Exchange>(&op.action)) return exchange(*found);
  if (const auto* found = std::get_if<FileAccess>(&op.action)) return file_access(*found);
  const auto* found = std::get_if<Kernel>(&op.action);
  if (found == nullptr) return {};
  if (!wait_ns) return kernel(*found, condition);
  return [this, wait = *wait_ns](MwStream* stream) { context_.call(&MwBackend::delay, wait, stream); };
}

Actions::Action Actions::launch(MwTask* task) {
  return [this, task](MwStream* stream) { context_.call(&MwBackend::launch, task, stream); };
}

Actions::Action Actions::copy(const Copy& op, const float* condition) {
  std::vector<MwMove> moves;
  std::vector<std::vector<MwAxis>> axes(op.moves.size());
  const Move* sample = nullptr;
  for (const Move& move : op.moves) {
    if (move.elements() == 0) continue;
    std::vector<MwAxis>& own = axes[moves.size()];
    for (const Move::Axis& axis : move.axes) {
      if (axis.count > 1) own.push_back({axis.count, axis.from_stride, axis.to_stride});
    }
    if (own.size() > MW_MAX_AXES) throw RunError("a box has {} axes, and back ends take {}", own.size(), MW_MAX_AXES);
    moves.push_back({op.fill ? nullptr : pointer(move.from), pointer(move.to), move.run, own.data(),
                     static_cast<std::int32_t>(own.size())});
    sample = &move;
  }
  if (sample == nullptr) return {};
  const MwCopy description{.moves = moves.data(),
                           .move_count = std::ssize(moves),
                           .from_space = to_c(memory_.space_of(op.fill ? sample->to : sample->from)),
                           .to_space = to_c(memory_.space_of(sample->to)),
                           .from_dtype = to_c(op.from_dtype),
                           .to_dtype = to_c(op.to_dtype),
                           .combine = op.combine ? static_cast<MwReduction>(*op.combine) : MW_NO_REDUCTION,
                           .fills = op.fill ? 1 : 0,
                           .fill = op.fill.value_or(0),
                           .multiply = op.multiply,
                           .divide = op.divide,
                           .condition = condition};
  MwTask* task = nullptr;
  context_.call(&MwBackend::prepare_copy, &description, &task);
  return launch(task);
}

Actions::Action Actions::kernel(const Kernel& op, const float* condition) {
  std::vector<MwOperand> operands;
  for (const Operand& operand : op.operands) {
    if (operand.sizes && sizes_ == nullptr) continue;
    void* const data =
        operand.sizes ? static_cast<void*>(sizes_->find(index_, operand.at).values) : pointer(operand.at);
    operands.push_back({data, operand.bytes, to_c(operand.dtype), operand.access == Access::kUpdate ? 1 : 0});
  }
  std::vector<std::int64_t> integers;
  for (const Index& index : op.integers) {
    integers.push_back(index.value + program_.membership.shift(program_.flat, index.shift, program_.rank));
  }
  const MwKernel description{.name = op.name.c_str(),
                             .space = to_c(kernel_space(program_.flat, op)),
                             .operands = operands.data(),
                             .operand_count = static_cast<std::int32_t>(operands.size()),
                             .integers = integers.data(),
                             .integer_count = static_cast<std::int32_t>(integers.size()),
                             .reals = op.reals.data(),
                             .real_count = static_cast<std::int32_t>(op.reals.size()),
                             .condition = condition};
  MwTask* task = nullptr;
  context_.call(&MwBackend::prepare_kernel, &description, &task);
  return launch(task);
}

Actions::Action Actions::collective(const Collective& op) {
  if (op.ragged && sizes_ != nullptr) return ragged_all_to_all(op);
  std::int64_t count = op.count, routed = 0;
  if (op.ragged) {
    count = std::min(count, std::min(op.ragged->from_rows, op.ragged->to_rows) * op.ragged->row);
    const auto members = std::ssize(program_.membership.members(op.group, program_.rank));
    count -= count % members;
    if (program_.plan.timed_only.empty()) routed = (count - count / members) * size_of(op.dtype);
  }
  if (count == 0) return {};
  const MwCollective description{
      static_cast<MwCollectiveKind>(op.kind), pointer(op.from), pointer(op.to), count, to_c(op.dtype),
      static_cast<MwReduction>(op.reduction), op.root};
  MwCommunicator* const group = context_.communicator(program_.membership.members(op.group, program_.rank));
  return [this, group, description, routed](MwStream* stream) {
    routed_bytes_ += routed;
    context_.call(&MwBackend::collective, group, &description, stream);
  };
}

// Back ends need nothing new for it: by the time it is issued, it is an exchange of known sizes.
Actions::Action Actions::ragged_all_to_all(const Collective& op) {
  const std::vector<Rank>& members = program_.membership.members(op.group, program_.rank);
  const auto side = [&](const Address& at, const Address& sizes, std::int64_t room, std::string_view verb) {
    return [=, &array = sizes_->find(index_, sizes), start = pointer(at), peers = std::ssize(members),
            entries = op.ragged->entries, row_bytes = op.ragged->row * size_of(op.dtype)] {
      if (const std::int64_t rows = array.total(0, array.count); rows > room)
        throw RunError(
            "an all-to-all would {} {} rows and has room for {}; for experts, a larger moe.capacity makes more", verb,
            rows, room);
      std::vector<MwTransfer> transfers;
      std::byte* next = start;
      for (std::int32_t peer = 0; peer < peers; ++peer) {
        const std::int64_t bytes = array.total(peer * entries, entries) * row_bytes;
        if (bytes > 0) transfers.push_back({peer, std::exchange(next, next + bytes), bytes});
      }
      return transfers;
    };
  };
  return [this, group = context_.communicator(members),
          position = program_.membership.seat(op.group, program_.rank).position,
          list_sends = side(op.from, op.ragged->sent, op.ragged->from_rows, "send"),
          list_receives = side(op.to, op.ragged->received, op.ragged->to_rows, "receive")](MwStream* stream) {
    const std::vector<MwTransfer> sends = list_sends(), receives = list_receives();
    if (sends.empty() && receives.empty()) return;
    for (const MwTransfer& receive : receives) routed_bytes_ += receive.peer != position ? receive.bytes : 0;
    const MwExchange description{sends.data(), std::ssize(sends), receives.data(), std::ssize(receives)};
    context_.call(&MwBackend::exchange, group, &description, stream);
  };
}

Actions::Action Actions::exchange(const Exchange& op) {
  const auto described = [&](const std::vector<Transfer>& transfers) {
    std::vector<MwTransfer> list;
    for (const Transfer& transfer : transfers) {
      if (transfer.bytes == 0) continue;
      list.push_back(
          {program_.membership.peer_position(op, transfer, program_.rank), pointer(transfer.at), transfer.bytes});
    }
    return list;
  };
  std::vector<MwTransfer> sends = described(op.sends), receives = described(op.receives);
  if (sends.empty() && receives.empty()) return {};
  MwCommunicator* const group = context_.communicator(program_.membership.members(op.group, program_.rank));
  return [this, group, sends = std::move(sends), receives = std::move(receives)](MwStream* stream) {
    const MwExchange description{sends.data(), std::ssize(sends), receives.data(), std::ssize(receives)};
    context_.call(&MwBackend::exchange, group, &description, stream);
  };
}

Actions::Action Actions::file_access(const FileAccess& op) {
  FileTask& task = file_tasks_.emplace_back(FileTask{this, &program_.plan.files[op.file], op.write, {}});
  for (const FileAccess::Range& range : op.ranges)
    task.ranges.push_back({range.file_offset, pointer(range.at), range.bytes});
  return [this, &task](MwStream* stream) { context_.call(&MwBackend::host_call, run_file_task, &task, stream); };
}

// The file is open only meanwhile, since a rank may read more files than a process can hold open.
void Actions::run_file_task(void* argument) {
  constexpr std::int64_t kMostAtOnce = std::int64_t{16} << 20;
  const FileTask& task = *static_cast<FileTask*>(argument);
  try {
    const File file(*task.path, task.write ? File::Mode::kWrite : File::Mode::kRead);
    for (const FileTask::Range& range : task.ranges) {
      for (std::int64_t done = 0; done < range.bytes; done += kMostAtOnce) {
        const std::int64_t bytes = std::min(kMostAtOnce, range.bytes - done);
        task.write ? file.write(range.offset + done, range.at + done, bytes)
                   : file.read(range.offset + done, range.at + done, bytes);
        task.owner->file_bytes_ += bytes;
      }
    }
  } catch (const std::exception&) {
    const std::lock_guard lock(task.owner->mutex_);
    if (!task.owner->file_failure_) task.owner->file_failure_ = std::current_exception();
  }
}

void Actions::check_files() {
  const std::lock_guard lock(mutex_);
  if (file_failure_) std::rethrow_exception(file_failure_);
}

}  // namespace meshwright
