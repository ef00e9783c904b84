#include "model/collective/collective_job.h"

#include <algorithm>
#include <numeric>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/collective/bandwidth.h"
#include "model/job/job.h"

namespace meshwright {
namespace {

using enum CollectiveOp;

/// nccl-tests times 20 calls. Fewer do for large ones, beside which starting the ranks together costs nothing.
constexpr std::int64_t kMostRepeats = 20, kRepeatedBytes = 16 << 20;
constexpr std::size_t kMostSizes = 4096;
constexpr std::int64_t kMostSizesTimesRanks = 10'000'000;

const std::vector<std::string>& op_names() {
  static const std::vector<std::string> kNames = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                                  "broadcast",  "reduce",     "send_recv"};
  return kNames;
}

std::string letters_of(std::string_view text) {
  std::string letters = lower(trim(text));
  std::erase_if(letters, [](char c) { return c == '_' || c == '-'; });
  return letters;
}

bool reduces(CollectiveOp op) { return op == kAllReduce || op == kReduceScatter || op == kReduce; }

std::int64_t read_size(const Field& field) {
  const std::int64_t bytes = field.bytes();
  if (bytes < 1 || bytes > limits::kTensorBytes)
    field.fail("must be from 1 byte to {}", format_bytes(limits::kTensorBytes));
  return bytes;
}

// A size, a list of sizes, "8..1GiB", or {from, to, factor}.
std::vector<std::int64_t> read_sizes(const Field& field) {
  std::vector<std::int64_t> sizes;
  const std::string& text = field.value().text();
  if (const std::size_t dots = text.find(".."); dots != std::string::npos) {
    Value range = Value::map({{"from", text.substr(0, dots)}, {"to", text.substr(dots + 2)}});
    range.locate(field.value().source(), field.value().line());
    return read_sizes(Field(range, field.key()));
  }
  if (field.value().is_map()) {
    field.allow_only({"from", "to", "factor"});
    const std::int64_t last = read_size(field["to"]);
    const std::int64_t factor = field["factor"].integer_or(2, 2, 1024);
    for (std::int64_t size = read_size(field["from"]); size <= last; size *= factor) sizes.push_back(size);
    if (sizes.empty()) field.fail("the sweep ends below its first size");
    return sizes;
  }
  if (field.value().size() > kMostSizes) field.fail("a sweep has at most {} sizes", kMostSizes);
  for (const Field& size : field.items()) sizes.push_back(read_size(size));
  if (sizes.empty()) field.fail("missing; give a size such as 1GiB, or a sweep such as 8..1GiB");
  return sizes;
}

Op op_of_size(const CollectiveJob& job, std::int64_t bytes, GroupId group, Address from, Address to) {
  if (job.op == kSendRecv) {
    return {Exchange{.group = group,
                     .sends = {{1 % job.ranks, from, bytes}},
                     .receives = {{job.ranks - 1, to, bytes}},
                     .relative = true}};
  }
  return {Collective{static_cast<CollectiveKind>(job.op), group, from, to, bytes / size_of(job.dtype), job.dtype,
                     job.reduction, job.root}};
}

}  // namespace

std::string_view name_of(CollectiveOp op) { return op_names()[static_cast<int>(op)]; }

std::optional<CollectiveOp> parse_collective_op(std::string_view text) {
  std::string letters = letters_of(text);
  letters.resize(std::min(letters.size(), letters.find("perf")));
  for (std::size_t op = 0; op < op_names().size(); ++op) {
    if (letters == letters_of(op_names()[op])) return static_cast<CollectiveOp>(op);
  }
  return std::nullopt;
}

double bus_factor(CollectiveOp op, int ranks) {
  return op == kSendRecv ? 1 : bus_factor(static_cast<CollectiveKind>(op), ranks);
}

std::int64_t CollectiveJob::whole_size(std::int64_t bytes) const {
  const bool in_parts = op == kAllGather || op == kReduceScatter || op == kAllToAll;
  const std::int64_t unit = size_of(dtype) * (in_parts ? ranks : 1);
  return std::max(bytes / unit, std::int64_t{1}) * unit;
}

CollectiveJob read_collective_job(const Field& job) {
  job.allow_only(with_common_keys({"op", "bytes", "ranks", "ranks_per_node", "dtype", "reduction", "root"}));
  CollectiveJob read;
  const auto op = parse_collective_op(job["op"].text());
  read.op = op ? *op : static_cast<CollectiveOp>(job["op"].choice(op_names()));
  read.ranks = static_cast<Rank>(job["ranks"].integer(1, limits::kRanks));
  read.root = static_cast<Rank>(job["root"].integer_or(0, 0, read.ranks - 1));
  if (job["dtype"]) read.dtype = read_dtype(job["dtype"]);
  if (job["reduction"]) {
    read.reduction = static_cast<Reduction>(job["reduction"].choice({"sum", "max", "min", "avg", "prod"}));
  }
  if (reduces(read.op) && (read.dtype == DType::kBool || read.dtype == DType::kInt16)) {
    job["dtype"].fail("NCCL cannot reduce {}", name_of(read.dtype));
  }
  for (const std::int64_t bytes : read_sizes(job["bytes"])) read.sizes.push_back(read.whole_size(bytes));
  std::sort(read.sizes.begin(), read.sizes.end());
  read.sizes.erase(std::unique(read.sizes.begin(), read.sizes.end()), read.sizes.end());
  if (std::ssize(read.sizes) * read.ranks > kMostSizesTimesRanks) {
    job["bytes"].fail("{} sizes x {} ranks is too much to plan; the limit is {}", read.sizes.size(), read.ranks,
                      kMostSizesTimesRanks);
  }
  return read;
}

Plan collective_plan(const CollectiveJob& job) {
  Plan plan{.description = CollectiveDescription{std::string(name_of(job.op)), job.sizes}};
  std::vector<Rank> everyone(job.ranks);
  std::iota(everyone.begin(), everyone.end(), 0);
  const GroupId group = plan.add_group({"world", {std::move(everyone)}});
  plan.program_of_rank.assign(job.ranks, 0);
  Program& program = plan.programs.emplace_back();
  const ShiftId row = program.add_shift({{{group, 1}}});

  const auto bind = [&](const std::string& name, BufferKind kind, Binding::Role role, bool one_part) {
    const std::int64_t bytes = job.sizes.back() / (one_part ? job.ranks : 1);
    const std::int64_t count = bytes / size_of(job.dtype);
    const Address at{program.add_buffer({name, bytes, kind, Lifetime::kPersistent})};
    program.bindings.push_back({.tensor = static_cast<TensorId>(plan.tensors.size()),
                                .role = role,
                                .dtype = job.dtype,
                                .at = at,
                                .region = whole_region({1, count}),
                                .region_shifts = {row, kNone}});
    plan.tensors.push_back({.name = name, .shape = {job.ranks, count}});
    return at;
  };
  const Address from = bind("input", BufferKind::kInput, Binding::Role::kInput, job.op == kAllGather);
  const Address to = bind("output", BufferKind::kOutput, Binding::Role::kOutput, job.op == kReduceScatter);
  for (const std::int64_t bytes : job.sizes) {
    program.ops().push_back(op_of_size(job, bytes, group, from, to));
    program.ops().back().label.name = plan.add_name(format_bytes(bytes));
    plan.repeats.push_back(
        static_cast<std::int32_t>(std::clamp<std::int64_t>(kRepeatedBytes / bytes, 1, kMostRepeats)));
  }
  return plan;
}

Plan plan_collective(const Field& job, const PlanContext& /*context*/) {
  return collective_plan(read_collective_job(job));
}

}  // namespace meshwright
