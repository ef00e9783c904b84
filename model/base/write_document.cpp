#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>

#include "model/base/document.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

bool is_container(const Value& value) { return value.is_list() || value.is_map(); }
bool is_flat(const Value& value) { return std::none_of(value.items().begin(), value.items().end(), is_container); }

void append_scalar(std::string& out, const Value& value) {
  if (value.is_text()) {
    append_json_string(out, value.text());
  } else if (value.type() == Value::Type::kBool) {
    out += value.flag() ? "true" : "false";
  } else if (value.type() == Value::Type::kInteger) {
    out += std::to_string(value.integer());
  } else {
    out += value.is_number() && std::isfinite(value.number()) ? fmt::format("{}", value.number()) : "null";
  }
}

// A negative depth keeps everything on one line.
void append_json(std::string& out, const Value& value, int depth) {
  if (!is_container(value)) {
    const std::size_t start = out.size();
    append_scalar(out, value);
    // Python reads these files, and transformers refuses a config with 0 where it expects 0.0.
    const bool is_float = depth >= 0 && value.type() == Value::Type::kNumber;
    if (is_float && out.find_first_not_of("-0123456789", start) == std::string::npos) out += ".0";
    return;
  }
  const bool broken = depth >= 0 && value.size() > 0 && (!is_flat(value) || (value.is_map() && depth < 2));
  out += value.is_map() ? '{' : '[';
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (i > 0) out += broken || depth < 0 ? "," : ", ";
    if (broken) out.append("\n").append(2 * depth + 2, ' ');
    if (value.is_map()) {
      append_json_string(out, value.keys()[i]);
      out += depth < 0 ? ":" : ": ";
    }
    append_json(out, value.items()[i], depth < 0 ? depth : depth + 1);
  }
  if (broken) out.append("\n").append(2L * depth, ' ');
  out += value.is_map() ? '}' : ']';
}

void append_yaml_text(std::string& out, const std::string& text) {
  const auto safe = [](unsigned char c) {
    return std::isalnum(c) || std::string_view("_-./()=").find(c) != std::string_view::npos;
  };
  const auto is = [&](std::string_view word) { return same_name(text, word); };
  const bool reserved = is("true") || is("false") || is("null") || is("yes") || is("no") || is("on") || is("off");
  if (text.empty() || text[0] == '-' || reserved || parse_number(text) ||
      !std::all_of(text.begin(), text.end(), safe)) {
    append_json_string(out, text);
  } else {
    out += text;
  }
}

void append_yaml_flow(std::string& out, const Value& value) {
  if (value.is_text()) return append_yaml_text(out, value.text());
  if (!is_container(value)) return append_scalar(out, value);
  out += value.is_map() ? '{' : '[';
  for (std::size_t i = 0; i < value.size(); ++i) {
    if (i > 0) out += ", ";
    if (value.is_map()) {
      append_yaml_text(out, value.keys()[i]);
      out += ": ";
    }
    append_yaml_flow(out, value.items()[i]);
  }
  out += value.is_map() ? '}' : ']';
}

void append_yaml_block(std::string& out, const Value& value, std::size_t indent) {
  constexpr std::size_t kWidestFlow = 90;
  for (std::size_t i = 0; i < value.size(); ++i) {
    const Value& item = value.items()[i];
    out.append(indent, ' ');
    if (value.is_map()) append_yaml_text(out, value.keys()[i]);
    out += value.is_map() ? ':' : '-';
    std::string flow;
    append_yaml_flow(flow, item);
    if (flow.size() <= kWidestFlow || (!item.is_map() && is_flat(item))) {
      out.append(" ").append(flow).append("\n");
    } else {
      out += '\n';
      append_yaml_block(out, item, indent + 2);
    }
  }
}

}  // namespace

void append_json_string(std::string& out, std::string_view text) {
  out += '"';
  const auto is_ascii = [](char c) { return static_cast<unsigned char>(c) < 0x80; };
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (!is_ascii(c)) {
      // File names and labels need not be UTF-8, but JSON must. The space keeps them from looking like a byte-order
      // mark.
      const std::string_view run(text.begin() + at, std::find_if(text.begin() + at, text.end(), is_ascii));
      out.append(decode_text(fmt::format(" {}", run)), 1);
      at += run.size() - 1;
    } else if (c == '"' || c == '\\') {
      out.append({'\\', c});
    } else if (c == '\n') {
      out += "\\n";
    } else if (static_cast<unsigned char>(c) < 0x20 || c == 0x7F) {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  out += '"';
}

std::string to_json(const Value& value, bool indented) {
  std::string out;
  append_json(out, value, indented ? 0 : -1);
  return out;
}

std::string to_yaml(const Value& value) {
  std::string out;
  if (value.size() > 0) {
    append_yaml_block(out, value, 0);
  } else {
    append_yaml_flow(out, value);
    out += '\n';
  }
  return out;
}

}  // namespace meshwright
