#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/value.h"

namespace meshwright {

/// Raised whenever ranks of two builds could misread each other.
inline constexpr int kProtocolVersion = 1;

/// What passes between the hub, which is the process that plans, and a rank. Tensors go through the back end instead.
struct RankMessage {
  enum class Kind : std::uint8_t {
    kHeartbeat,  // from a rank: {progress, doing}
    kOrder,      // to a rank: {name, request}
    kReply,      // to the last order
    kNews,       // from a rank, while it carries out an order
    kGather,     // from a rank: {ranks, data}; to each of those ranks: the list of their data
    kLetter,     // {peer, data}: from a rank, who it is for; to a rank, who it is from
    kFailure,    // from a rank: {cause, input, doing}
    kEnd,        // to a rank: null, or why the run failed
    kLost,       // never sent: the link has closed (false) or fallen silent (true)
  };

  Kind kind = Kind::kHeartbeat;
  Value body;
};

/// A frame. Unlike JSON it carries any bytes as text, and numbers that are not finite.
std::string encode(const RankMessage& message);
/// Takes a whole frame off the front of `bytes`, if there is one. Throws RunError if it is malformed.
std::optional<RankMessage> take_message(std::string_view& bytes);

template <typename Number>
std::string pack(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

template <typename Number>
std::vector<Number> unpack(const Value& packed) {
  std::vector<Number> numbers(packed.text().size() / sizeof(Number));
  if (!numbers.empty()) std::memcpy(numbers.data(), packed.text().data(), numbers.size() * sizeof(Number));
  return numbers;
}

}  // namespace meshwright
