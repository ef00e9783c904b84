#define XXH_STATIC_LINKING_ONLY
#include <fmt/core.h>
#include <xxhash.h>

#include <charconv>
#include <cmath>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/plan/format/schema.h"
#include "model/plan/serialize.h"

namespace meshwright {
namespace {

template <typename Struct>
concept Described = requires { schema::fields(schema::Of<Struct>{}, [](auto&&...) {}); };

template <typename Type>
bool is_default(const Type& value, const Type& standard) {
  if constexpr (requires { value.empty(); }) {
    return value.empty();
  } else if constexpr (requires { value.has_value(); }) {
    return !value.has_value();
  } else if constexpr (std::equality_comparable_with<const Type&, const Type&> && std::is_trivially_copyable_v<Type>) {
    return value == standard;
  } else {
    return false;
  }
}

class Writer {
 public:
  /// With a hash, the text goes into it instead of being kept.
  explicit Writer(XXH3_state_t* hash = nullptr) : hash_(hash) {}

  std::string write(const Plan& plan) {
    put(plan);
    flush();
    return std::move(out_);
  }

 private:
  void flush() {
    if (hash_ == nullptr) return;
    XXH3_128bits_update(hash_, out_.data(), out_.size());
    out_.clear();
  }

  void put(bool flag) { out_ += flag ? "true" : "false"; }
  void put(const std::string& text) { append_json_string(out_, text); }
  void put(const Value& value) { out_ += to_json(value); }
  void put(const AnyRecord& record) { put(record.value()); }
  void put(double number) {
    if (std::isfinite(number)) return put_digits(number);
    put(std::string(std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf"));
  }
  void put(std::int16_t number) { put_digits(number); }
  void put(std::int32_t number) { put_digits(number); }
  void put(std::int64_t number) { put_digits(number); }
  void put_digits(auto number) {
    char digits[32];
    out_.append(digits, std::to_chars(digits, digits + sizeof digits, number).ptr);
  }

  template <typename Enum>
    requires std::is_enum_v<Enum>
  void put(Enum value) {
    static const auto kNames = split(schema::names(Enum{}), ' ');
    out_.append("\"").append(kNames.at(static_cast<int>(value))).append("\"");
  }

  template <typename Type>
  void put(const std::optional<Type>& value) {
    put(*value);
  }

  void put(const decltype(Op::action)& action) {
    out_.append("{\"").append(schema::kActionNames[action.index()]).append("\":");
    std::visit([&](const auto& alternative) { put(alternative); }, action);
    out_ += '}';
  }

  template <typename List>
    requires requires { typename List::iterator; }
  void put(const List& list) {
    using Item = typename List::value_type;
    constexpr bool kLineEach = Described<Item> && !schema::kAsArray<Item>;
    out_ += '[';
    for (const Item& item : list) {
      if (&item != list.data()) out_ += ',';
      if (kLineEach) out_ += '\n';
      put(item);
      if (out_.size() > 1 << 16) flush();
    }
    out_ += ']';
  }

  template <Described Struct>
  void put(const Struct& value) {
    [[maybe_unused]] static const Struct kStandard{};
    out_ += schema::kAsArray<Struct> ? '[' : '{';
    int written = 0, needed = 0, seen = 0;
    if constexpr (std::is_same_v<Struct, Plan>) {
      if (hash_ == nullptr) out_ += fmt::format("\"{}\":{},", schema::kFormatKey, kPlanFormatVersion);
    }
    if constexpr (schema::kAsArray<Struct>) {
      schema::fields(schema::Of<Struct>{}, [&](std::string_view, auto member) {
        ++seen;
        if (!is_default(value.*member, kStandard.*member)) needed = seen;
      });
    }
    schema::fields(schema::Of<Struct>{}, [&](std::string_view key, auto member, auto... unhashed) {
      if (sizeof...(unhashed) > 0 && hash_ != nullptr) return;
      if (schema::kAsArray<Struct> ? written == needed : is_default(value.*member, kStandard.*member)) return;
      if (written++ > 0) out_ += ',';
      if (!schema::kAsArray<Struct>) out_.append("\"").append(key).append("\":");
      put(value.*member);
    });
    out_ += schema::kAsArray<Struct> ? ']' : '}';
  }

  XXH3_state_t* hash_;
  std::string out_;
};

}  // namespace

std::string plan_to_json(const Plan& plan) { return Writer().write(plan) + "\n"; }

std::string plan_hash(const Plan& plan) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  Writer(&state).write(plan);
  return fmt::format("{:016x}", XXH3_128bits_digest(&state).low64);
}

}  // namespace meshwright
