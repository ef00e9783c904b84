#include "model/reshard/arrangement.h"

#include <algorithm>
#include <unordered_set>

#include "model/base/units.h"
#include "model/plan/series.h"

namespace meshwright {

void Arrangement::add(const std::string& name, const Shape& shape, DType dtype, const Layout& layout) {
  forms.push_back({dtype});
  place(static_cast<TensorId>(forms.size()) - 1, name, shape, layout);
}

void Arrangement::place(TensorId tensor, const std::string& name, const Shape& shape, const Layout& layout) {
  const DType dtype = forms[tensor].dtype;
  forms[tensor] = {dtype, term_count(layout), reduction_of(layout), layout};
  for (std::size_t position = 0; position < layout.mesh.ranks.size(); ++position) {
    const Rank rank = layout.mesh.ranks[position];
    Region region = region_at(shape, layout, position);
    locals.push_back({rank, name, local_shape(region), dtype});
    holdings.push_back({tensor, rank, std::move(region), static_cast<std::int32_t>(locals.size() - 1), 0,
                        forms[tensor].terms > 1 ? term_at(layout, position) : 0});
  }
}

Rank Arrangement::ranks() const {
  Rank count = 0;
  for (const LocalTensor& local : locals) count = std::max(count, local.rank + 1);
  return count;
}

namespace {

std::string buffer_name(const LocalTensor& local, BufferKind kind) {
  if (kind != BufferKind::kInput && kind != BufferKind::kOutput) return "scratch";
  return (kind == BufferKind::kInput ? "src:" : "dst:") + local.name;
}

/// Fills Plan::arrays, unless every local tensor is just the shard of a global one.
void name_arrays(Plan& plan, const Arrangement& arrangement, BufferKind kind) {
  if (std::all_of(arrangement.forms.begin(), arrangement.forms.end(),
                  [](const auto& form) { return form.layout.has_value(); }))
    return;
  std::unordered_set<std::string_view> named;
  for (const LocalTensor& local : arrangement.locals) {
    if (local.shape.empty() || !named.insert(local.name).second) continue;
    plan.arrays.push_back({buffer_name(local, kind), {local.shape.begin() + 1, local.shape.end()}});
  }
}

}  // namespace

std::vector<ShardSet> allocate(Plan& plan, const Arrangement& arrangement, BufferKind kind) {
  // Every rank has a program of its own, and takes some 7 KB to plan and simulate.
  constexpr Rank kMostRanks = 1 << 18;
  if (plan.ranks() > kMostRanks) {
    throw InputError("a reshard or load of {} ranks is too large; the limit is {}", format_count(plan.ranks()),
                     format_count(kMostRanks));
  }
  const bool bound = kind == BufferKind::kInput || kind == BufferKind::kOutput;
  const Binding::Role role = kind == BufferKind::kInput ? Binding::Role::kInput : Binding::Role::kOutput;
  const auto program = [&](Rank rank) -> Program& { return plan.programs[plan.program_of_rank[rank]]; };
  std::vector<BufferId> buffers;
  const auto first_series = static_cast<std::int32_t>(plan.series.size());
  plan.series.insert(plan.series.end(), arrangement.series.begin(), arrangement.series.end());
  for (const LocalTensor& local : arrangement.locals) {
    Buffer buffer{buffer_name(local, kind), elements(local.shape) * size_of(local.dtype), kind,
                  bound ? Lifetime::kPersistent : Lifetime::kTransient};
    if (local.series != kNone) buffer.series = first_series + local.series;
    buffer.bytes *= members_of(plan, buffer);
    buffers.push_back(program(local.rank).add_buffer(std::move(buffer)));
  }
  if (bound) name_arrays(plan, arrangement, kind);
  std::vector<ShardSet> sets;
  for (const Arrangement::Form& form : arrangement.forms) sets.push_back({{}, form.dtype, form.terms, form.reduction});
  for (const Holding& holding : arrangement.holdings) {
    ShardSet& set = sets[holding.tensor];
    const Address at{.buffer = buffers[holding.local], .offset = holding.offset * size_of(set.dtype)};
    set.shards.push_back({holding.rank, holding.region, at, holding.term});
    if (!bound) continue;
    program(holding.rank)
        .bindings.push_back({.tensor = holding.tensor,
                             .role = role,
                             .dtype = set.dtype,
                             .at = at,
                             .region = holding.region,
                             .term = holding.term,
                             .terms = set.terms,
                             .reduction = set.reduction});
  }
  return sets;
}

}  // namespace meshwright
