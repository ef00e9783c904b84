#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/base/record.h"
#include "model/plan/plan.h"

/// A step for a host that has its own memory, stream and communicators, as PyTorch does. The interpreter makes its
/// calls on a back end that only notes them, and the host makes them again at every step, in that order.
namespace meshwright {

struct RecordedStep {
  struct Array {
    std::string name;  // the buffer's; empty for the scratch that transient buffers share
    std::int64_t bytes = 0;
    /// For one that is bound to tensors. The host's own memory stands for it.
    std::optional<std::string> dtype;
    Shape shape;

    static void fields(auto& self, auto&& f) {
      f("name", self.name);
      f("bytes", self.bytes);
      f("dtype", self.dtype, kOrNull);
      f("shape", self.shape);
    }
  };

  struct Place {
    std::int32_t array = 0;
    std::int64_t offset = 0;  // in bytes

    static void fields(auto& self, auto&& f) {
      f("array", self.array);
      f("offset", self.offset);
    }
  };

  /// A strided box of a copy, in elements.
  struct Box {
    std::optional<Place> from;
    Place to;
    Shape shape, from_strides, to_strides;

    static void fields(auto& self, auto&& f) {
      f("source", self.from, kOrNull);
      f("target", self.to);
      f("shape", self.shape);
      f("source_strides", self.from_strides);
      f("target_strides", self.to_strides);
    }
  };

  struct Message {
    Rank peer = 0;
    Place at;
    std::int64_t bytes = 0;

    static void fields(auto& self, auto&& f) {
      f("peer", self.peer);
      f("at", self.at);
      f("bytes", self.bytes);
    }
  };

  /// exec/backend.h says what each means. A call has the members of its kind.
  struct Call {
    OpIndex op = 0;
    std::string kind;  // copy, exchange, or a collective's name
    std::string from_dtype, to_dtype;
    std::optional<std::string> reduction;
    std::vector<Box> boxes;
    std::optional<double> fill;
    double multiply = 1, divide = 1;
    std::vector<Message> sends, receives;
    std::vector<Rank> members;
    std::optional<Place> from, to;
    std::int64_t count = 0;
    std::int32_t root = 0;

    static void fields(auto& self, auto&& f) {
      f("op", self.op);
      f("kind", self.kind);
      f("source_dtype", self.from_dtype);
      f("target_dtype", self.to_dtype);
      f("reduction", self.reduction, kOrNull);
      f("boxes", self.boxes);
      f("fill", self.fill, kOrNull);
      f("multiply", self.multiply);
      f("divide", self.divide);
      f("sends", self.sends);
      f("receives", self.receives);
      f("members", self.members);
      f("source", self.from, kOrNull);
      f("target", self.to, kOrNull);
      f("count", self.count);
      f("root", self.root);
    }
  };

  std::vector<Array> arrays;
  std::vector<Call> calls;
  std::int64_t ops = 0;

  static void fields(auto& self, auto&& f) {
    f("arrays", self.arrays);
    f("calls", self.calls);
    f("ops", self.ops);
  }
};

/// For a verified plan that only copies and communicates on the device. Throws InputError for any other.
RecordedStep record_step(const Plan& plan, Rank rank);

}  // namespace meshwright
