#define XXH_STATIC_LINKING_ONLY
#include <fmt/core.h>
#include <xxhash.h>

#include <charconv>
#include <cmath>
#include <cstring>
#include <memory>
#include <utility>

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

/// Collects short pieces of text into long ones. A large plan has tens of millions, so all of it is inline.
class Buffered {
 public:
  using Take = std::function<void(std::string_view)>;
  explicit Buffered(const Take& take) : take_(take) {}

  [[gnu::always_inline]] Buffered& append(std::string_view text) {
    if (text.size() > kSize - used_) return append_beyond(text);
    std::memcpy(&text_[used_], text.data(), text.size());
    used_ += text.size();
    return *this;
  }
  void operator+=(std::string_view text) { append(text); }
  void operator+=(char letter) { append({&letter, 1}); }

  void append_number(auto number) {
    if (kSize - used_ < kLongestNumber) flush();
    used_ = std::to_chars(&text_[used_], &text_[kSize], number).ptr - text_.get();
  }

  void flush() { take_({text_.get(), std::exchange(used_, 0)}); }

 private:
  static constexpr std::size_t kSize = 1 << 16, kLongestNumber = 32;

  [[gnu::noinline]] Buffered& append_beyond(std::string_view text) {
    flush();
    take_(text);
    return *this;
  }

  const Take& take_;
  std::unique_ptr<char[]> text_ = std::make_unique_for_overwrite<char[]>(kSize + 1);
  std::size_t used_ = 0;
};

class Writer {
 public:
  /// For a hash, what is not executed is left out.
  Writer(const Buffered::Take& take, bool for_hash) : for_hash_(for_hash), out_(take) {}

  void write(const Plan& plan) {
    put(plan);
    out_.flush();
  }

 private:
  void put(bool flag) { out_ += flag ? "true" : "false"; }
  void put(const std::string& text) {
    quoted_.clear();
    append_json_string(quoted_, text);
    out_ += quoted_;
  }
  void put(const Value& value) { out_ += to_json(value); }
  void put(const AnyRecord& record) { put(record.value()); }
  void put(double number) {
    if (std::isfinite(number)) return out_.append_number(number);
    put(std::string(std::isnan(number) ? "nan" : number > 0 ? "inf" : "-inf"));
  }
  void put(std::int16_t number) { out_.append_number(number); }
  void put(std::int32_t number) { out_.append_number(number); }
  void put(std::int64_t number) { out_.append_number(number); }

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
    }
    out_ += ']';
  }

  template <Described Struct>
  void put(const Struct& value) {
    [[maybe_unused]] static const Struct kStandard{};
    out_ += schema::kAsArray<Struct> ? '[' : '{';
    int written = 0, needed = 0, seen = 0;
    if constexpr (std::is_same_v<Struct, Plan>) {
      if (!for_hash_) out_ += fmt::format("\"{}\":{},", schema::kFormatKey, kPlanFormatVersion);
    }
    if constexpr (schema::kAsArray<Struct>) {
      schema::fields(schema::Of<Struct>{}, [&](std::string_view, auto member) {
        ++seen;
        if (!is_default(value.*member, kStandard.*member)) needed = seen;
      });
    }
    schema::fields(
        schema::Of<Struct>{}, [&](std::string_view key, auto member, auto... unhashed) __attribute__((always_inline)) {
          if (sizeof...(unhashed) > 0 && for_hash_) return;
          if (schema::kAsArray<Struct> ? written == needed : is_default(value.*member, kStandard.*member)) return;
          if (written++ > 0) out_ += ',';
          if (!schema::kAsArray<Struct>) out_.append("\"").append(key).append("\":");
          put(value.*member);
        });
    out_ += schema::kAsArray<Struct> ? ']' : '}';
  }

  bool for_hash_;
  Buffered out_;
  std::string quoted_;
};

}  // namespace

void write_plan_json(const Plan& plan, const std::function<void(std::string_view)>& take) {
  Writer(take, false).write(plan);
  take("\n");
}

std::string plan_to_json(const Plan& plan) {
  std::string json;
  write_plan_json(plan, [&](std::string_view text) { json += text; });
  return json;
}

std::string plan_hash(const Plan& plan) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  Writer([&](std::string_view text) { XXH3_128bits_update(&state, text.data(), text.size()); }, true).write(plan);
  return fmt::format("{:016x}", XXH3_128bits_digest(&state).low64);
}

}  // namespace meshwright
