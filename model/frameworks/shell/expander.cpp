#include "model/frameworks/shell/expander.h"

#include <algorithm>
#include <utility>

#include "model/base/error.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/shell/arithmetic.h"
#include "model/frameworks/shell/paths.h"

namespace meshwright::exchange {
namespace {

constexpr std::size_t kMostExpandedBytes = std::size_t{4} << 20;
constexpr std::string_view kBlanks = " \t\n";

/// A parameter's name: a word, or one of the shell's own signs.
std::string_view parameter_name(std::string_view text) {
  const bool sign = !text.empty() && std::string_view("@*#").find(text.front()) != std::string_view::npos;
  return sign ? text.substr(0, 1) : leading_name(text);
}

}  // namespace

std::string without_unset(std::string_view text) {
  std::string known;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const std::size_t name = text[at] == '$' ? leading_name(text.substr(at + 1)).size() : 0;
    if (name == 0) known += text[at];
    at += name;
  }
  return known;
}

std::vector<Word> split_blanks(std::string_view text, int line) {
  std::vector<Word> words;
  for (std::size_t at = text.find_first_not_of(kBlanks); at < text.size(); at = text.find_first_not_of(kBlanks, at)) {
    const std::size_t end = std::min(text.find_first_of(kBlanks, at), text.size());
    words.push_back({std::string(text.substr(at, end - at)), line});
    at = end;
  }
  return words;
}

char Expander::take() {
  const char letter = rest_.front();
  rest_.remove_prefix(1);
  line_ += letter == '\n' ? 1 : 0;
  return letter;
}

bool Expander::skip(std::string_view start) {
  if (!rest_.starts_with(start)) return false;
  for (std::size_t i = 0; i < start.size(); ++i) take();
  return true;
}

/// A pasted command often has blanks after its backslashes.
bool Expander::skip_continuation() {
  const std::size_t end = rest_.starts_with('\\') ? rest_.find_first_not_of(" \t", 1) : 0;
  if (end == 0 || (end != std::string_view::npos && rest_[end] != '\n')) return false;
  return skip(rest_.substr(0, end == std::string_view::npos ? end : end + 1));
}

void Expander::skip_blanks(bool lines_too) {
  while (skip(" ") || skip("\t") || skip_continuation() || (lines_too && skip("\n")) ||
         (rest_.starts_with('#') && skip(rest_.substr(0, rest_.find('\n')))))
    continue;
}

std::string Expander::take_bracketed(char open, char close) {
  const int line = line_;
  std::string inside;
  for (int depth = 1; !rest_.empty();) {
    const char letter = take();
    depth += letter == close ? -1 : letter == open ? 1 : 0;
    if (depth == 0) return inside;
    inside += letter;
  }
  throw InputError("{}:{}: a {} is never closed", file_, line, open);
}

void Expander::spend(std::size_t bytes) {
  if ((state_.expanded += bytes) > kMostExpandedBytes)
    throw InputError("{}:{}: its variables grow past 4MiB", file_, line_);
}

void Expander::nest(const std::function<void()>& body) {
  if (++state_.depth > limits::kNesting) throw InputError("{}:{}: it is nested too deeply", file_, line_);
  body();
  --state_.depth;
}

std::optional<std::string> Expander::lookup(std::string_view name) const {
  const std::vector<std::string>& arguments = state_.arguments;
  if (name == "@" || name == "*") return join(arguments, " ");
  if (name == "#") return std::to_string(arguments.size());
  if (const std::optional<std::int64_t> place = parse_integer(name); place > 0)
    return *place <= std::ssize(arguments) ? std::optional(arguments[*place - 1]) : std::nullopt;
  const auto found = state_.variables.find(std::string(name));
  return found == state_.variables.end() ? std::nullopt : std::optional(found->second.text);
}

std::string Expander::value_of(std::string_view name, const std::string& otherwise) {
  const std::optional<std::string> value = lookup(name);
  if (value) spend(value->size());
  return value.value_or(otherwise);
}

std::optional<double> Expander::arithmetic(const std::string& text) {
  std::string known;
  for (std::size_t at = 0; at < text.size(); ++at) {  // $1 is no number
    const bool positional = text[at] == '$' && text.find_first_of("123456789#", at) == at + 1;
    known += positional ? value_of(text.substr(++at, 1), "unset") : std::string(1, text[at]);
  }
  return evaluate_arithmetic(known, [&](const std::string& name) {
    const auto found = state_.variables.find(name);
    return found == state_.variables.end() || parse_integer(name) ? name : value_of(name, name);
  });
}

/// Reads from `text` for a while.
void Expander::within(std::string_view text, const std::function<void()>& body) {
  spend(text.size());
  const std::string_view outer = std::exchange(rest_, text);
  const int line = line_;
  nest(body);
  rest_ = outer;
  line_ = line;
}

/// The words after the sign in ${NAME:-words}.
std::string Expander::expand_inner(std::string_view text) {
  std::string value;
  within(text, [&] {
    while (!rest_.empty()) {
      const char letter = take();
      if (letter != '"' && letter != '\'') value += letter == '$' ? expand() : std::string(1, letter);
    }
  });
  return value;
}

std::string Expander::substitute(const std::string& command) {
  const std::string_view name = leading_name(trim(command));
  const auto among = {"cd", "pwd", "dirname", "basename", "realpath", "readlink", "echo", "expr"};
  const bool piped = command.find_first_of("|<") != std::string::npos;
  const bool quoted = std::ranges::count(command, '"') % 2 == 0 && command.find('\'') == std::string::npos;
  if (std::ranges::find(among, name) == among.end() || piped || !quoted) return "$(...)";
  std::vector<std::vector<std::string>> commands(1);
  within(command, [&] {
    while (skip_blanks(false), !rest_.empty()) {
      if (skip("&>") || kSeparators.find(rest_.front()) == std::string_view::npos) {
        commands.back().push_back(read_word(false).front().text);
      } else if (take(); !commands.back().empty()) {
        commands.emplace_back();
      }
    }
  });
  if (commands.back().empty()) commands.pop_back();
  if (name != "expr") return output_of(commands).value_or("$(...)");
  const std::optional<double> value = arithmetic(join({commands.front().begin() + 1, commands.front().end()}, " "));
  return value ? fmt::format("{:.0f}", *value) : "$(...)";
}

std::string Expander::expand_braces(const std::string& inside) {
  const std::string name(parameter_name(inside));
  const std::string_view after = std::string_view(inside).substr(name.size());
  if (name == "#" && !after.empty()) return "$(...)";  // a length
  const std::size_t sign = after.starts_with(':') ? 1 : 0;
  if (const std::optional<std::int64_t> from = parse_integer(after.substr(sign)); from > 0 && name == "@") {
    const std::vector<std::string>& all = state_.arguments;
    return join({all.begin() + std::min(*from - 1, std::ssize(all)), all.end()}, " ");
  }
  std::string value = value_of(name, "");
  if (after == "%/*" && value.find('/') != std::string::npos) return value.substr(0, value.rfind('/'));
  if (after.size() <= sign || std::string_view("-=+").find(after[sign]) == std::string_view::npos)
    return value_of(name, "$" + name);
  const bool is_set = sign == 0 ? lookup(name).has_value() : !without_unset(value).empty();
  if (is_set != (after[sign] == '+')) return is_set ? value : "";
  value = expand_inner(after.substr(sign + 1));
  if (after[sign] == '=') set(name, {value, line_});
  return value;
}

/// What follows a dollar sign.
std::string Expander::expand() {
  if (skip("{")) return expand_braces(take_bracketed('{', '}'));
  if (!skip("(")) {
    const std::string name(parameter_name(rest_));
    skip(name);
    return value_of(name, "$" + name);
  }
  const std::string inside = take_bracketed('(', ')');
  if (!inside.starts_with('(')) return substitute(inside);
  const std::optional<double> value = arithmetic(inside);
  return value ? fmt::format("{:.0f}", *value) : "$(...)";
}

std::vector<Word> Expander::read_word(bool splits) {
  Word word{"", line_};
  bool expanded = false;
  char quote = 0;
  const auto ends = [&] {
    if (rest_.front() == '&') return !word.text.ends_with('>');  // 2>&1
    return rest_.starts_with("<<") || std::string_view(" \t\n;|()").find(rest_.front()) != std::string_view::npos;
  };
  while (!rest_.empty() && (quote != 0 || !ends())) {
    if (quote != '\'' && skip_continuation()) continue;
    const char letter = take();
    if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
      quote = quote == 0 ? letter : '\0';
    } else if ((letter == '$' || letter == '`') && quote != '\'') {
      word.text += letter == '$' ? expand() : substitute(take_bracketed('`', '`'));
      expanded = true;
    } else {
      word.text += letter == '\\' && quote != '\'' && !rest_.empty() ? take() : letter;
    }
  }
  if (quote != 0) throw InputError("{}:{}: a {} is never closed", file_, word.line, quote);
  return splits && expanded ? split_blanks(word.text, word.line) : std::vector{word};
}

}  // namespace meshwright::exchange
