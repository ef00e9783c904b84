#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/base/error.h"
#include "sim/profiler/json_stream.h"
#include "sim/timeline/timeline.h"

namespace meshwright::profiler {

/// What an event's arguments say of a collective. Zero stands for unknown.
struct CollectiveArguments {
  std::optional<CollectiveOp> op;
  std::int32_t group = kNone;  // into Events::groups
  int element_bytes = 0;
  std::int64_t elements_in = 0;
  std::int64_t elements_out = 0;
};

struct Event {
  Nanoseconds start = 0;
  Nanoseconds end = 0;
  std::int64_t correlation = 0;     // ties work on the GPU to its launch
  std::int32_t name = 0;            // into Events::names
  std::int32_t track = 0;           // a stream on the GPU, a thread on the host
  std::int32_t collective = kNone;  // into Events::collectives
};

/// As much of one trace file as a timeline needs, in the file's order.
struct Events {
  std::optional<Rank> rank;
  std::optional<Rank> world;
  std::string host;
  std::string device;
  Nanoseconds base_time = 0;  // that the events' times count from
  std::vector<std::string> names;
  std::vector<ProcessGroup> groups;
  std::vector<CollectiveArguments> collectives;

  std::vector<Event> kernels;
  std::vector<Event> copies;
  std::vector<Event> launches;
  std::vector<Event> operators;
  std::vector<Event> annotations;
  std::int64_t broken = 0;  // events left out for a negative time or duration
  bool several_gpus = false;
};

/// Throws InputError for a file that is cut off, damaged or no PyTorch profiler trace.
Events read_events(const ByteSource& source, const std::string& name, CancelToken cancel = {});

}  // namespace meshwright::profiler
