#include "sim/engine/sharing/bursts.h"

#include <algorithm>

namespace meshwright::engine {

void Bursts::join(const Route& route, Ticks now) {
  for (const Share& share : route.shares) {
    Bucket& bucket = buckets_[share.link];
    if (bucket.flows++ == 0) {
      const double gained = to_seconds(now - bucket.idle_since) * system_->capacities[share.link];
      bucket.bytes = std::min(system_->bursts[share.link], bucket.bytes + gained);
    }
    if (bucket.joined != now) bucket.weight = 0;
    bucket.joined = now;
    bucket.offered = bucket.bytes;
    bucket.weight += share.weight;
  }
}

double Bursts::take(const Route& route) {
  double bytes = route.shares.empty() ? 0 : route.bytes;
  for (const Share& share : route.shares)
    bytes = std::min(bytes, buckets_[share.link].offered / buckets_[share.link].weight);
  for (const Share& share : route.shares)
    buckets_[share.link].bytes = std::max(0.0, buckets_[share.link].bytes - bytes * share.weight);
  return bytes;
}

void Bursts::leave(const Route& route, Ticks now) {
  for (const Share& share : route.shares) {
    if (--buckets_[share.link].flows == 0) buckets_[share.link].idle_since = now;
  }
}

}  // namespace meshwright::engine
