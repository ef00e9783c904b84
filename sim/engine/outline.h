#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "model/cluster/cluster.h"
#include "model/plan/plan.h"
#include "sim/engine/ticks.h"
#include "sim/network/fabric.h"

namespace meshwright::engine {

/// What a communication moves. With the ranks that take part, it decides the demand on the links.
struct Message {
  enum class Kind : std::uint8_t { kCollective, kSend, kDelayedSend, kToDevice, kToHost, kRead, kWrite };

  Kind kind = Kind::kSend;
  CollectiveKind collective = CollectiveKind::kAllReduce;
  std::int64_t bytes = 0;
  std::int64_t detail = 0;  // a collective's root, a sender's peers, a delay in ticks, or a file's ranges
  double network_slowdown = 1;
  Arithmetic arithmetic;

  auto operator<=>(const Message&) const = default;
};
using MessageId = std::int32_t;

/// A way in which a program communicates. Each rank that runs the program connects it to a channel.
struct Port {
  enum class Kind : std::uint8_t { kCollective, kSend, kReceive, kHost };

  Kind kind = Kind::kHost;
  bool relative = false;
  GroupId group = kNone;
  std::int32_t peer = 0;

  auto operator<=>(const Port&) const = default;
};

struct PortUse {
  std::int32_t port = 0;
  MessageId message = kNone;  // kNone for a receive

  auto operator<=>(const PortUse&) const = default;
};

/// An op, reduced to what takes time.
struct Step {
  enum class Kind : std::uint8_t { kWork, kCommunication, kCall, kMark };

  const Op* op = nullptr;
  Kind kind = Kind::kMark;
  bool through_nccl = false;  // and so takes its turn on its communicator
  std::int32_t stream = 0;    // numbered from 0 without gaps
  double seconds = 0;         // of work, on a healthy device
  Ticks earliest = 0;
  std::int32_t first_use = 0, end_use = 0;
  RoutineId routine = kNone;
  /// Kernels and copies that follow each other on a stream, with nothing waiting or awaited in between, are a batch,
  /// which is one task. Its first step has its number and how many steps it spans, and the others span 0.
  std::int32_t batch = kNone;
  std::int32_t span = 1;
};

struct Size {
  std::int64_t ops = 0, tasks = 0;

  void operator+=(const Size& more) {
    ops += more.ops;
    tasks += more.tasks;
  }
};

/// What the simulator needs of one program's step.
struct Outline {
  /// The routines, empty where the step never calls them, and last the step itself.
  std::vector<std::vector<Step>> lists;
  std::vector<Port> ports;
  std::vector<PortUse> uses;
  std::vector<PortUse> distinct_sends;  // the uses that carry a message, each once
  std::int32_t streams = 0;
  bool has_start_times = false;
  std::vector<const Step*> batches;  // their first steps
  /// Of each routine with its calls expanded, cut off just past limits::kSimulatedOps.
  std::vector<Size> routine_sizes;

  /// A call adds one for its start and one for its end.
  Size size_of(const Step& step) const {
    if (step.kind != Step::Kind::kCall) return {1, step.span > 0 ? 1 : 0};
    return {routine_sizes.at(step.routine).ops + 2, routine_sizes.at(step.routine).tasks + 2};
  }
};

struct Outlines {
  std::vector<Outline> programs;
  std::vector<Message> messages;
};

Outlines outline_plan(const Plan& plan, const Cluster& cluster);

}  // namespace meshwright::engine
