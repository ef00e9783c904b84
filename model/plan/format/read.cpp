#include <algorithm>
#include <charconv>
#include <limits>

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/plan/format/schema.h"
#include "model/plan/format/version1.h"
#include "model/plan/serialize.h"
#include "model/plan/verify/structure.h"

namespace meshwright {
namespace {

// Skips what may surround a pasted plan: blank lines, comments and Markdown's fences.
std::size_t skip_pasting_marks(std::string_view text, std::size_t at) {
  for (;;) {
    at = std::min(text.find_first_not_of(" \t\r\n", at), text.size());
    const std::string_view rest = text.substr(at);
    if (!rest.starts_with("//") && !rest.starts_with('#') && !rest.starts_with("```")) return at;
    at = text.find('\n', at);
  }
}

// Reads straight into the structs: a tree of a million-transfer plan would take gigabytes.
class Reader {
 public:
  Reader(std::string_view text, const Source& source) : text_(text), source_(source) {}

  Plan read() {
    check_version();
    Plan plan;
    get(plan);
    if (skip_pasting_marks(text_, at_) < text_.size()) fail("more text follows the plan");
    if (version_ == 1) upgrade_version1(plan, source_);
    return plan;
  }

 private:
  void check_version() {
    at_ = text_.find(fmt::format("\"{}\"", schema::kFormatKey));
    if (at_ == std::string_view::npos) throw InputError("{}: this is not a saved plan", source_.name);
    key_ = quoted();
    expect(':');
    get(version_);
    if (version_ < 1 || version_ > kPlanFormatVersion) {
      fail(fmt::format("the plan has format {}, and this meshwright reads up to {}; upgrade it", version_,
                       kPlanFormatVersion));
    }
    at_ = skip_pasting_marks(text_, 0);
  }

  [[noreturn]] void fail(std::string_view cause) const {
    const auto line = 1 + std::count(text_.begin(), text_.begin() + std::min(at_, text_.size()), '\n');
    throw InputError("{}:{}: {}: {}", source_.name, line, key_, cause);
  }

  char peek() {
    while (at_ < text_.size() && static_cast<unsigned char>(text_[at_]) <= ' ') ++at_;
    if (at_ >= text_.size()) fail("the file is cut off");
    return text_[at_];
  }
  bool take(char wanted) { return peek() == wanted && ++at_ != 0; }
  void expect(char wanted) {
    if (!take(wanted)) fail(fmt::format("expected '{}'", wanted));
  }

  // A string's contents, escapes left as they are.
  std::string_view quoted() {
    expect('"');
    const std::size_t first = at_;
    while (at_ < text_.size() && text_[at_] != '"') at_ += text_[at_] == '\\' ? 2 : 1;
    expect('"');
    return text_.substr(first, at_ - first - 1);
  }

  // The text of the next value, whatever it is.
  std::string_view raw_value() {
    peek();
    const std::size_t first = at_;
    for (int depth = 0; depth > 0 || std::string_view(",]}").find(peek()) == std::string_view::npos;) {
      const char next = peek();
      depth += (next == '[' || next == '{') - (next == ']' || next == '}');
      if (next == '"') {
        quoted();
      } else {
        ++at_;
      }
    }
    return trim(text_.substr(first, at_ - first));
  }

  void each(char open, char close, auto&& read_one) {
    expect(open);
    if (take(close)) return;
    do {
      read_one();
    } while (take(','));
    expect(close);
  }

  void get(Value& value) { value = parse_json(raw_value(), source_); }
  void get(AnyRecord& record) { record = AnyRecord(parse_json(raw_value(), source_)); }
  void get(bool& flag) {
    const std::string_view word = raw_value();
    if (word != "true" && word != "false") fail("expected true or false");
    flag = word == "true";
  }
  void get(std::string& text) {
    text = quoted();
    if (text.find('\\') != std::string::npos) text = parse_json('"' + text + '"', source_).text();
  }

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void get(Number& number) {
    const bool in_quotes = std::is_floating_point_v<Number> && take('"');  // the infinities
    peek();
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), number);
    if (error != std::errc()) fail("expected a number in range");
    at_ = end - text_.data();
    if (in_quotes) expect('"');
  }

  std::size_t index_among(const auto& names) {
    const std::string_view name = quoted();
    const auto found = std::find(names.begin(), names.end(), name);
    if (found == names.end()) fail(fmt::format("unknown value '{}'", name));
    return found - names.begin();
  }

  template <typename Enum>
    requires std::is_enum_v<Enum>
  void get(Enum& value) {
    static const auto kNames = split(schema::names(Enum{}), ' ');
    value = static_cast<Enum>(index_among(kNames));
  }

  template <typename Type>
  void get(std::optional<Type>& value) {
    get(value.emplace());
  }

  template <typename Item>
  void get(std::vector<Item>& list) {
    list.clear();
    each('[', ']', [&] { get(list.emplace_back()); });
  }

  template <typename Item, std::size_t kSize>
  void get(std::array<Item, kSize>& list) {
    std::size_t count = 0;
    each('[', ']', [&] {
      if (count == kSize) fail("too many items");
      get(list[count++]);
    });
  }

  template <typename... Alternatives>
  void get(std::variant<Alternatives...>& action) {
    expect('{');
    const std::size_t chosen = index_among(schema::kActionNames);
    expect(':');
    std::size_t index = 0;
    ((index++ == chosen ? get(action.template emplace<Alternatives>()) : void()), ...);
    expect('}');
  }

  template <typename Struct>
    requires requires { schema::fields(schema::Of<Struct>{}, [](auto&&...) {}); }
  void get(Struct& value) {
    constexpr bool kArray = schema::kAsArray<Struct>;
    int position = 0;
    each(kArray ? '[' : '{', kArray ? ']' : '}', [&] {
      if (!kArray) {
        key_ = quoted();
        expect(':');
        if (key_ == schema::kFormatKey) return void(raw_value());
        if (version_ == 1 && std::is_same_v<Struct, Plan> && key_ == "facts") key_ = "description";
      }
      int index = 0;
      bool found = false;
      schema::fields(schema::Of<Struct>{}, [&](std::string_view key, auto member, auto...) {
        if (found || (kArray ? index++ != position : key != key_)) return;
        found = true;
        get(value.*member);
      });
      if (!found) fail(kArray ? "too many items" : "unknown key");
      ++position;
    });
  }

  std::string_view text_;
  const Source& source_;
  std::size_t at_ = 0;
  std::string_view key_;
  std::int64_t version_ = 0;
};

}  // namespace

bool looks_like_saved_plan(std::string_view text) {
  return text.substr(skip_pasting_marks(text, 0)).starts_with('{') &&
         text.find(fmt::format("\"{}\"", schema::kFormatKey)) != std::string_view::npos;
}

Plan plan_from_json(std::string_view text, const Source& source) {
  Plan plan = Reader(text, source).read();
  try {
    check_structure(plan);
  } catch (const PlanFault& fault) {
    throw InputError("{}: the plan is damaged: {}", source.name, fault.what());
  }
  return plan;
}

}  // namespace meshwright
