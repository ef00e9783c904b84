#include "exec/runtime/values/collective_bindings.h"

namespace meshwright {
namespace {

// The tensor is [rows, columns, count], and each side holds one row, one column, or all.
struct Sides {
  Shape shape;
  Region input;
  std::optional<Region> output;
  bool reduces = false;
};

Sides sides_of(const Op& op, std::int64_t count, Rank rank, Rank ranks) {
  const auto part = [](const Shape& shape, int dim, std::int64_t index) {
    Region region = whole_region(shape);
    region[dim] = {{index, 1}};
    return region;
  };
  const Shape rows = {ranks, 1, count}, parts = {ranks, 1, count / ranks}, grid = {ranks, ranks, count / ranks};
  const auto* collective = std::get_if<Collective>(&op.action);
  if (collective == nullptr) return {rows, part(rows, 0, rank), part(rows, 0, (rank + ranks - 1) % ranks)};
  switch (collective->kind) {
    case CollectiveKind::kAllGather:
      return {rows, part(rows, 0, rank), whole_region(rows)};
    case CollectiveKind::kBroadcast:
      return {rows, part(rows, 0, rank), part(rows, 0, collective->root)};
    case CollectiveKind::kAllToAll:
      return {grid, part(grid, 0, rank), part(grid, 1, rank)};
    case CollectiveKind::kReduceScatter:
      return {parts, whole_region(parts), part(parts, 0, rank), true};
    default:
      const Region all = whole_region({1, 1, count});
      const bool gets_it = collective->kind == CollectiveKind::kAllReduce || rank == collective->root;
      return {{1, 1, count}, all, gets_it ? std::optional(all) : std::nullopt, true};
  }
}

}  // namespace

Plan with_checkable_bindings(const Plan& plan) {
  Plan bound = plan;
  bound.programs.clear();
  for (Rank rank = 0; rank < plan.ranks(); ++rank) {
    Program& program = bound.programs.emplace_back(plan.program_of(rank));
    bound.program_of_rank[rank] = rank;
    const Binding input = program.bindings.at(0), output = program.bindings.at(1);
    const Op& last = program.ops().at(program.ops().size() - 1);
    const Sides sides = sides_of(last, elements(local_shape(input.region)), rank, plan.ranks());
    bound.tensors = {{.name = "buffer", .shape = sides.shape}};
    program.bindings = {{.tensor = 0, .dtype = input.dtype, .at = input.at, .region = sides.input}};
    if (sides.reduces) {
      program.bindings[0].term = rank;
      program.bindings[0].terms = plan.ranks();
      program.bindings[0].reduction = std::get<Collective>(last.action).reduction;
    }
    if (sides.output) program.bindings.push_back({0, Binding::Role::kOutput, output.dtype, output.at, *sides.output});
  }
  return bound;
}

}  // namespace meshwright
