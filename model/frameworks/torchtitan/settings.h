#pragma once

#include <string>
#include <vector>

#include "model/frameworks/common/handover.h"
#include "model/frameworks/torchtitan/own_sizes.h"

/// What torchtitan's TOML file and its recipes say alike.
namespace meshwright::exchange::torchtitan {

/// One of its built-in models, or else one in `sizes` of the job's own.
struct Flavor {
  std::string name, flavor;
  /// The job has only its first so many blocks; 0 for all.
  std::int64_t blocks = 0;
  std::optional<OwnSizes> sizes;
};
/// Adds a refusal if there is none, and a note for each constant that differs. Only a recipe can resize.
Flavor find_flavor(Handover& layout, bool may_resize);

struct Sharding {
  std::int64_t replicas = 1, shards = 1;
  /// The value of fsdp_reshard_after_forward.
  std::string_view policy;
};
Sharding sharding_of(const Parallelism& parallel);

/// Empty if it has none.
std::string_view schedule_name(const Limits& layout);
/// The modules of each stage, one quoted list a line. `head` is its name for the last.
std::string stage_modules(const Handover& layout, std::string_view head, std::string_view indent);
/// With a point or an exponent, as both languages need of a float.
std::string real(double value);

void limit_layout(Limits& layout);
/// Refuses what no version has, and adds the notes that all need.
void check_job(Handover& layout);

}  // namespace meshwright::exchange::torchtitan
