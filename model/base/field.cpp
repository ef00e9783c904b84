#include "model/base/field.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "model/base/document.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

std::string place(const std::string& file, int line, const std::string& key) {
  std::string out = file;
  if (line > 0) out += ":" + std::to_string(line);
  if (!out.empty()) out += ": ";
  return key.empty() ? out : out + key + ": ";
}

std::optional<double> number_in(const Value& value) {
  if (value.is_number()) return value.number();
  std::string text(trim(value.text()));
  std::erase(text, '_');
  return value.is_text() ? parse_number(text) : std::nullopt;
}

std::optional<double> quantity_in(const Value& value, std::optional<double> (*parse)(std::string_view)) {
  auto quantity = number_in(value);
  if (!quantity && value.is_text()) quantity = parse(value.text());
  return quantity && *quantity >= 0 && std::isfinite(*quantity) ? quantity : std::nullopt;
}

bool has_comma_in_number(const std::string& text) {
  const auto comma = text.find_first_not_of("0123456789");
  return comma > 0 && comma != std::string::npos && text[comma] == ',' && text[comma + 1] >= '0' &&
         text[comma + 1] <= '9';
}

}  // namespace

FieldError::FieldError(const std::string& file, int at_line, std::string dotted_key, std::string why)
    : InputError(place(file, at_line, dotted_key) + why),
      line(at_line),
      key(std::move(dotted_key)),
      cause(std::move(why)) {}

Field::Field(const Value& root, std::string key) : value_(&root), located_(&root), key_(std::move(key)) {}

Field Field::child(const Value& value, std::string key) const {
  Field field(value, std::move(key));
  if (!value.source()) field.located_ = located_;
  return field;
}

std::string Field::dotted(std::string_view key) const {
  std::string whole;
  whole.reserve(key_.size() + 1 + key.size());
  return std::move(whole.append(key_).append(key_.empty() ? 0 : 1, '.').append(key));
}

void Field::fail(const std::string& cause) const {
  throw FieldError(located_->source() ? located_->source()->name : "", located_->line(), key_, cause);
}

void Field::expected(std::string_view what) const {
  constexpr std::size_t kMostShown = 60;
  if (!*this) fail("missing; give {}", what);
  std::string found = to_json(*value_);
  if (found.size() > kMostShown) found = found.substr(0, kMostShown) + "...";
  const bool comma = has_comma_in_number(value_->text());
  fail("expected {}, found {}{}", what, found,
       comma ? " (write decimals with a point, and no thousands separator)" : "");
}

Field Field::operator[](std::string_view key) const {
  if (*this && !value_->is_map()) expected("a map of keys and values");
  return child((*value_)[key], dotted(key));
}

void Field::allow_only(const std::vector<std::string>& keys) const {
  if (*this && !value_->is_map()) expected(fmt::format("a map with the keys {}", join(keys, ", ")));
  const auto given = [&](std::size_t i) { return child(value_->items()[i], dotted(value_->keys()[i])); };
  std::vector<bool> seen(keys.size());
  for (std::size_t i = 0; i < value_->items().size(); ++i) {
    const std::string& key = value_->keys()[i];
    const auto known = std::find_if(keys.begin(), keys.end(), [&](const auto& name) { return same_name(name, key); });
    // YAML reads {forward: 0,6ms} as a 0 and a key "6ms".
    if (known == keys.end() && i > 0 && !given(i) && given(i - 1).value().is_number() &&
        has_comma_in_number("0," + key)) {
      given(i - 1).fail("found {},{}; write decimals with a point, and no thousands separator",
                        to_json(given(i - 1).value()), key);
    }
    if (known == keys.end()) given(i).fail("unknown key; {}", suggest(key, keys));
    if (seen[known - keys.begin()]) given(i).fail("this key is given twice");
    seen[known - keys.begin()] = true;
  }
}

std::vector<Field> Field::items() const {
  if (!*this) return {};
  if (!value_->is_list()) return {*this};
  std::vector<Field> fields;
  fields.reserve(value_->size());
  for (const Value& item : value_->items()) fields.push_back(child(item, fmt::format("{}[{}]", key_, fields.size())));
  return fields;
}

std::vector<Field> Field::entries() const {
  if (*this && !value_->is_map()) expected("a map of keys and values");
  std::vector<Field> fields;
  for (const Value& item : value_->items()) fields.push_back(child(item, dotted(value_->keys()[fields.size()])));
  return fields;
}

std::string Field::text() const {
  if (!*this || value_->is_list() || value_->is_map()) expected("text");
  return value_->is_text() || !value_->text().empty() ? value_->text() : to_json(*value_);
}

bool Field::flag() const {
  if (value_->type() == Value::Type::kBool) return value_->flag();
  const std::string word = lower(value_->is_number() ? to_json(*value_) : value_->text());
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  expected("true or false");
}

std::int64_t Field::integer(std::int64_t least, std::int64_t most) const {
  std::int64_t whole = value_->integer();
  if (value_->type() != Value::Type::kInteger) {
    const auto real = number_in(*value_);
    if (const auto count = parse_bytes(value_->text()); !real && count && *count < 0x1p53)
      fail("expected a whole number, found '{}'; write it out, as in {:.0f}", printable(value_->text()), *count);
    if (!real || *real != std::floor(*real)) expected("a whole number");
    if (std::abs(*real) >= 0x1p63) fail("{} is too large", text());
    whole = static_cast<std::int64_t>(*real);
  }
  if (whole < least) fail("must be at least {}, found {}", least, whole);
  if (whole > most) fail("{} is too large; the limit is {}", whole, most);
  return whole;
}

double Field::number(double least, double most) const {
  const auto real = number_in(*value_);
  if (!real) expected("a number");
  if (*real < least) fail("must be at least {}, found {}", least, *real);
  if (*real > most) fail("must be at most {}, found {}", most, *real);
  return *real;
}

double Field::fraction() const {
  const auto share = quantity_in(*value_, [](std::string_view text) -> std::optional<double> {
    const auto percent = text.ends_with('%') ? parse_number(trim(text.substr(0, text.size() - 1))) : std::nullopt;
    return percent ? std::optional(*percent / 100) : std::nullopt;
  });
  if (!share) expected("a fraction such as 0.1 or 10%");
  return *share;
}

std::int64_t Field::bytes() const {
  const auto size = quantity_in(*value_, parse_bytes);
  if (!size) expected("a size such as 4096 or 64MiB");
  if (*size >= 0x1p62) fail("{} is too large", text());
  return value_->type() == Value::Type::kInteger ? value_->integer() : std::llround(*size);
}

double Field::bytes_per_second() const {
  const auto rate = quantity_in(*value_, parse_bytes_per_second);
  if (!rate) expected("a speed such as 50GB/s or 400Gb/s");
  return *rate;
}

double Field::seconds() const {
  const auto time = quantity_in(*value_, parse_seconds);
  if (!time) expected("a time such as 5us or 18ms");
  return *time;
}

std::size_t Field::choice(const std::vector<std::string>& names) const {
  if (!*this || value_->is_list() || value_->is_map()) expected("one of " + join(names, ", "));
  const std::string given = text();
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (same_name(names[i], trim(given))) return i;
  }
  fail("unknown value '{}'; {}", given, suggest(given, names));
}

std::string Field::path() const {
  std::string given = text();
  const char* home = std::getenv("HOME");
  if (given.starts_with("~/") && home != nullptr) return home + given.substr(1);
  if (given.starts_with('/') || !located_->source() || located_->source()->folder.empty()) return given;
  return located_->source()->folder + "/" + given;
}

}  // namespace meshwright
