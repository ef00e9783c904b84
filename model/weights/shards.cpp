#include "model/weights/shards.h"

#include <algorithm>

#include "model/weights/reshard_job.h"

namespace meshwright {
namespace {

Value describe_shard(const Holding& holding) {
  Shape offset;
  Value intervals = Value::list();
  bool box = true;
  for (const std::vector<Interval>& kept : holding.region) {
    offset.push_back(kept.front().start);
    box = box && kept.size() == 1;
    Value& spans = intervals.push(Value::list());
    for (const Interval& interval : kept) spans.push(Value::list(Shape{interval.start, interval.end()}));
  }
  Value shard = Value::map(
      {{"rank", holding.rank}, {"offset", Value::list(offset)}, {"shape", Value::list(local_shape(holding.region))}});
  if (!box) shard.set("intervals", intervals);
  return shard;
}

Value list_side(const ReshardJob& job, const Arrangement& side) {
  std::vector<const Holding*> sorted;
  for (const Holding& holding : side.holdings) sorted.push_back(&holding);
  std::stable_sort(sorted.begin(), sorted.end(), [](const Holding* a, const Holding* b) {
    return std::tie(a->tensor, a->rank) < std::tie(b->tensor, b->rank);
  });
  Value shards = Value::list();
  for (const Holding* holding : sorted) {
    Value shard = describe_shard(*holding);
    if (job.tensors.size() > 1) shard.set("tensor", job.tensors[holding->tensor].name);
    shards.push(std::move(shard));
  }
  return shards;
}

}  // namespace

Value shard_listing(const Value& job) {
  const ReshardJob read = read_reshard_job(Field(job));
  return Value::map({{"src_shards", list_side(read, read.src)}, {"dst_shards", list_side(read, read.dst)}});
}

}  // namespace meshwright
