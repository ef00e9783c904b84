#include "exec/runtime/interpreter/sizes.h"

#include <algorithm>
#include <numeric>

#include "model/base/error.h"

namespace meshwright {
namespace {

/// Pinning memory is slow, so it is taken in blocks of this many sizes.
constexpr std::int64_t kBlock = 1 << 14;

/// Calls visit(address, count, for_kernel).
template <typename Visit>
void for_each_sizes(const RankProgram& program, const Op& op, const Visit& visit) {
  if (const auto* kernel = std::get_if<Kernel>(&op.action)) {
    for (const Operand& operand : kernel->operands) {
      if (operand.sizes) visit(operand.at, operand.bytes / size_of(DType::kInt32), true);
    }
  }
  const auto* collective = std::get_if<Collective>(&op.action);
  if (collective == nullptr || !collective->ragged) return;
  const auto members = std::ssize(program.membership.members(collective->group, program.rank));
  for (const Address& at : {collective->ragged->sent, collective->ragged->received})
    visit(at, members * collective->ragged->entries, false);
}

}  // namespace

std::int64_t RunTimeSizes::Array::total(std::int64_t first, std::int64_t entries) const {
  if (std::any_of(values + first, values + first + entries, [](std::int32_t size) { return size < 0; }))
    throw RunError("a size that was worked out at run time is negative");
  return std::accumulate(values + first, values + first + entries, std::int64_t{0});
}

RunTimeSizes::RunTimeSizes(const RankProgram& program, const RankMemory& memory, BackendContext& context,
                           Section section)
    : program_(program), memory_(memory), context_(context), section_(section) {
  const std::vector<Op>& ops = program.flat.ops(section);
  for (const Op& op : ops)
    for_each_sizes(program, op, [&](const Address& at, std::int64_t, bool) { writes_[at.buffer]; });
  for (OpIndex index = 0; !writes_.empty() && index < std::ssize(ops); ++index) {
    for_each_sizes(program, ops[index], [&](const Address& at, std::int64_t count, bool for_kernel) {
      note_read(index, at, count, for_kernel);
    });
    note_writes(index, ops[index]);
  }
}

void RunTimeSizes::note_read(OpIndex reader, const Address& at, std::int64_t count, bool for_kernel) {
  const std::byte *start = pointer(at), *end = start + count * size_of(DType::kInt32);
  const std::vector<Write>& writes = writes_[at.buffer];
  const auto last = std::find_if(writes.rbegin(), writes.rend(),
                                 [&](const Write& write) { return write.start < end && start < write.end; });
  if (last == writes.rend() || last->start > start || last->end < end)
    throw InputError("op {} takes sizes that no one op before it in its section has written whole", reader);
  Array& array = written_[{last->op, start}];
  if (array.task == nullptr) array = make_copy(last->op, at, count);
  if (array.count != count)
    throw InputError("op {} takes {} sizes where an earlier op took {}", reader, count, array.count);
  array.for_kernel |= for_kernel;
  read_[{reader, start}] = &array;
}

void RunTimeSizes::note_writes(OpIndex index, const Op& op) {
  const auto note = [&](const Address& at, std::int64_t bytes) {
    if (const auto found = writes_.find(at.buffer); found != writes_.end())
      found->second.push_back({index, pointer(at), pointer(at) + bytes});
  };
  if (const auto* kernel = std::get_if<Kernel>(&op.action)) {
    for (const Operand& operand : kernel->operands) {
      if (operand.access != Access::kRead) note(operand.at, operand.bytes);
    }
  } else if (const auto* copy = std::get_if<Copy>(&op.action)) {
    for (const Move& move : copy->moves) note(move.to, move.elements() * size_of(copy->to_dtype));
  } else if (const auto* exchange = std::get_if<Exchange>(&op.action)) {
    for (const Transfer& receive : exchange->receives) note(receive.at, receive.bytes);
  } else if (const auto* collective = std::get_if<Collective>(&op.action)) {
    std::int64_t count = collective->ragged ? collective->ragged->to_rows * collective->ragged->row : collective->count;
    if (collective->kind == CollectiveKind::kReduceScatter)
      count /= std::ssize(program_.membership.members(collective->group, program_.rank));
    note(collective->to, count * size_of(collective->dtype));
  }
}

RunTimeSizes::Array RunTimeSizes::make_copy(OpIndex writer, const Address& at, std::int64_t count) {
  if (count > spare_count_) {
    spare_count_ = std::max(count, kBlock);
    spare_ = reinterpret_cast<std::int32_t*>(context_.allocate(Space::kHost, spare_count_ * size_of(DType::kInt32)));
  }
  Array array{writer, spare_, count};
  spare_ += count;
  spare_count_ -= count;
  const MwMove move{.from = pointer(at), .to = array.values, .run = count};
  const MwCopy copy{.moves = &move,
                    .move_count = 1,
                    .from_space = static_cast<MwSpace>(memory_.space_of(at)),
                    .to_space = MW_HOST,
                    .from_dtype = MW_INT32,
                    .to_dtype = MW_INT32,
                    .combine = MW_NO_REDUCTION,
                    .multiply = 1,
                    .divide = 1};
  context_.call(&MwBackend::prepare_copy, &copy, &array.task);
  return array;
}

std::vector<OpIndex> RunTimeSizes::awaited_by(OpIndex reader) const {
  std::vector<OpIndex> writers;
  for (auto read = read_.lower_bound({reader, nullptr}); read != read_.end() && read->first.first == reader; ++read)
    writers.push_back(read->second->writer);
  return writers;
}

void RunTimeSizes::fetch_after(OpIndex writer, MwStream* stream) const {
  for (auto own = written_.lower_bound({writer, nullptr}); own != written_.end() && own->first.first == writer; ++own)
    context_.call(&MwBackend::launch, own->second.task, stream);
}

std::vector<std::int64_t> RunTimeSizes::kernel_totals() const {
  std::vector<std::int64_t> totals;
  for (const auto& [place, array] : written_) {
    if (array.for_kernel) totals.push_back(array.total(0, array.count));
  }
  return totals;
}

}  // namespace meshwright
