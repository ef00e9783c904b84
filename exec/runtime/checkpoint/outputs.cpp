#include "exec/runtime/checkpoint/outputs.h"

#include <map>

#include "exec/runtime/values/pieces.h"
#include "model/base/error.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/strided.h"
#include "model/checkpoint/write/replicas.h"
#include "model/plan/series.h"

namespace meshwright {
namespace {

std::vector<BoundRegion> outputs_of(const Plan& plan, const Membership& membership, Rank rank) {
  return bound_regions(plan, membership, rank, {Binding::Role::kOutput, Binding::Role::kState});
}

}  // namespace

std::vector<OutputPart> output_parts(const Plan& plan, const Membership& membership, Rank rank) {
  std::vector<OutputPart> parts;
  for (const BoundRegion& output : outputs_of(plan, membership, rank)) {
    const Binding& binding = *output.binding;
    if (binding.terms > 1)
      throw InputError("--save: {} ends as partial values, and a checkpoint holds whole ones", output.tensor->name);
    if (output.held.size == 0) continue;
    for_each_piece(output.region, output.held, output.held.size, [&](const Region& piece, std::int64_t place) {
      const Shape strides = stored::row_major_strides(local_shape(piece));
      for (const auto& [box, position] : stored::boxes_of(piece)) {
        parts.push_back(
            {output.id, box, binding.at + (place + position) * size_of(binding.dtype), strides, binding.dtype});
      }
    });
  }
  return parts;
}

void read_output(const RankMemory& memory, const OutputPart& part, const Box& box, std::byte* to) {
  const Shape sizes = stored::sizes(box);
  const std::int64_t width = size_of(part.dtype);
  const Address from = part.at + stored::offset_within(box, part.box, part.strides) * width;
  const stored::Walk walk(sizes, part.strides, stored::row_major_strides(sizes));
  if (walk.axes.empty()) return memory.read(from, walk.run * width, to);
  std::vector<std::byte> spanned(stored::span(sizes, part.strides) * width);
  memory.read(from, std::ssize(spanned), spanned.data());
  walk.copy(spanned.data(), part.dtype, to, part.dtype);
}

// NOLINTNEXTLINE(misc-no-recursion): once, for a plan with series
SavedOutputs share_out_outputs(const Plan& plan) {
  if (!plan.series.empty()) return share_out_outputs(spell_out_series(plan));
  const Membership membership(plan);
  std::map<TensorId, DType> dtypes;
  std::map<TensorId, Holders> holders;
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    for (const BoundRegion& output : outputs_of(plan, membership, rank)) {
      if (dtypes.emplace(output.id, output.binding->dtype).first->second != output.binding->dtype) {
        throw InputError("--save: the ranks hold {} in different types", output.tensor->name);
      }
    }
    for (const OutputPart& part : output_parts(plan, membership, rank)) holders[part.tensor][part.box].push_back(rank);
  }
  if (dtypes.empty()) throw InputError("--save: this {} job leaves no tensors to save", plan.kind);
  SavedOutputs outputs;
  SaverChoice savers;
  for (const auto& [id, dtype] : dtypes) {
    StoredTensor& tensor =
        outputs.tensors.emplace_back(StoredTensor{plan.tensors[id].name, plan.tensors[id].shape, dtype});
    savers.assign(tensor, holders[id]);
    if (const auto fault = find_coverage_fault(tensor, stored::whole(tensor.shape)))
      throw InputError("--save: {}", *fault);
    outputs.ids.push_back(id);
  }
  return outputs;
}

}  // namespace meshwright
