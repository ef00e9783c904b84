#include "model/training/op_list.h"

namespace meshwright::training {

OpIndex OpList::add(Op op) {
  std::erase(op.waits, kNone);
  op.label = op.label.within(label);
  ops_->push_back(std::move(op));
  return static_cast<OpIndex>(ops_->size()) - 1;
}

OpIndex OpList::last_compute() const {
  auto index = static_cast<OpIndex>(ops_->size()) - 1;
  while (index != kNone && (*ops_)[index].stream != kComputeStream) --index;
  return index;
}

void OpList::join(std::vector<OpIndex> waits, std::vector<BufferId> keeps) {
  std::erase(waits, kNone);
  if (!waits.empty() || !keeps.empty()) add({Mark{std::move(keeps)}, kComputeStream, std::move(waits)});
}

Address OpList::temporary(std::string name, std::int64_t bytes, BufferKind kind, Space space) {
  return {program_->add_buffer({std::move(name), bytes, kind, lifetime_, space})};
}

Copy plain_copy(Address from, Address to, std::int64_t count, DType from_dtype, DType to_dtype) {
  return {{{from, to, count}}, from_dtype, to_dtype};
}

Copy adding_copy(Address from, Address to, std::int64_t count, DType dtype) {
  return {{{from, to, count}}, dtype, dtype, Reduction::kSum};
}

Copy zero_fill(Address to, std::int64_t count, DType dtype) {
  return {.moves = {{.to = to, .run = count}}, .from_dtype = dtype, .to_dtype = dtype, .fill = 0};
}

}  // namespace meshwright::training
