#include "exec/launch/message.h"

#include <bit>

#include "model/base/error.h"
#include "model/base/limits.h"

namespace meshwright {
namespace {

static_assert(std::endian::native == std::endian::little, "ranks exchange numbers as they lie in memory");

void put(std::string& out, std::uint64_t word) { out.append(reinterpret_cast<const char*>(&word), sizeof word); }

void put(std::string& out, const std::string& text) {
  put(out, text.size());
  out += text;
}

void put(std::string& out, const Value& value) {
  out += static_cast<char>(value.type());
  switch (value.type()) {
    case Value::Type::kNull:
      return;
    case Value::Type::kBool:
    case Value::Type::kInteger:
      return put(out, static_cast<std::uint64_t>(value.integer()));
    case Value::Type::kNumber:
      return put(out, std::bit_cast<std::uint64_t>(value.number()));
    case Value::Type::kText:
      return put(out, value.text());
    case Value::Type::kList:
    case Value::Type::kMap:
      put(out, value.size());
      for (std::size_t i = 0; i < value.size(); ++i) {
        if (value.is_map()) put(out, value.keys()[i]);
        put(out, value.items()[i]);
      }
  }
}

struct Reader {
  [[noreturn]] static void malformed() { throw RunError("a message between ranks is malformed"); }

  std::string_view bytes(std::uint64_t count) {
    if (count > rest.size()) malformed();
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }

  std::uint64_t word() {
    std::uint64_t number = 0;
    std::memcpy(&number, bytes(sizeof number).data(), sizeof number);
    return number;
  }

  Value container(bool is_map, int depth) {
    if (depth > 2 * limits::kNesting) malformed();
    Value result = is_map ? Value::map() : Value::list();
    for (std::uint64_t left = word(); left > 0; --left) {
      std::string key(is_map ? bytes(word()) : "");
      is_map ? result.append(std::move(key), value(depth + 1)) : result.push(value(depth + 1));
    }
    return result;
  }

  Value value(int depth) {
    switch (const auto type = static_cast<Value::Type>(bytes(1)[0])) {
      case Value::Type::kNull:
        return {};
      case Value::Type::kBool:
        return word() != 0;
      case Value::Type::kInteger:
        return static_cast<std::int64_t>(word());
      case Value::Type::kNumber:
        return std::bit_cast<double>(word());
      case Value::Type::kText:
        return bytes(word());
      case Value::Type::kList:
      case Value::Type::kMap:
        return container(type == Value::Type::kMap, depth);
    }
    malformed();
  }

  std::string_view rest;
};

}  // namespace

std::string encode(const RankMessage& message) {
  std::string frame(sizeof(std::uint64_t), 0);
  frame += static_cast<char>(message.kind);
  put(frame, message.body);
  const std::uint64_t size = frame.size() - sizeof size;
  std::memcpy(frame.data(), &size, sizeof size);
  return frame;
}

std::optional<RankMessage> take_message(std::string_view& bytes) {
  if (bytes.size() < sizeof(std::uint64_t)) return std::nullopt;
  Reader stream{bytes};
  const std::uint64_t size = stream.word();
  if (size > stream.rest.size()) return std::nullopt;
  Reader frame{stream.bytes(size)};
  bytes = stream.rest;
  const auto kind = static_cast<RankMessage::Kind>(frame.bytes(1)[0]);
  if (kind >= RankMessage::Kind::kLost) Reader::malformed();
  return RankMessage{kind, frame.value(0)};
}

}  // namespace meshwright
