#include "model/training/exchange/shell_words.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "model/base/error.h"
#include "model/base/limits.h"
#include "model/base/text.h"

namespace meshwright::exchange {
namespace {

/// Over all expansions, since a variable can double itself on every line.
constexpr std::size_t kMostExpandedBytes = std::size_t{4} << 20;
constexpr std::string_view kBlanks = " \t\n";

bool is_name_letter(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

std::string_view leading_name(std::string_view text) {
  return text.substr(0, std::find_if_not(text.begin(), text.end(), is_name_letter) - text.begin());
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

class ScriptReader {
 public:
  ScriptReader(std::string_view text, const std::string& file) : rest_(text), file_(file) {}

  ShellScript read() {
    ShellScript script{{{}}};
    while (skip_blanks(false), !rest_.empty()) {
      std::vector<Word>& command = script.commands.back();
      if (std::string_view("\n;&|()").find(rest_.front()) != std::string_view::npos) {
        take();
        if (!command.empty()) script.commands.emplace_back();
      } else if (!command.empty() || !assign()) {
        for (Word& word : read_word(true)) command.push_back(std::move(word));
        if (command.size() == 1 && leads_a_command(command.front().text)) command.clear();
      }
    }
    for (const auto& [name, value] : variables_) script.variables.push_back(split_blanks(value.text, value.line));
    return script;
  }

 private:
  static bool leads_a_command(std::string_view word) {
    return word == "export" || word == "local" || word == "readonly" || word == "then" || word == "else" ||
           word == "do";
  }

  char take() {
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    line_ += letter == '\n' ? 1 : 0;
    return letter;
  }
  bool skip(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    for (std::size_t i = 0; i < start.size(); ++i) take();
    return true;
  }
  /// A pasted command often has blanks after its backslashes.
  bool skip_continuation() {
    const std::size_t end = rest_.starts_with('\\') ? rest_.find_first_not_of(" \t", 1) : 0;
    if (end == 0 || (end != std::string_view::npos && rest_[end] != '\n')) return false;
    return skip(rest_.substr(0, end == std::string_view::npos ? end : end + 1));
  }
  void skip_blanks(bool lines_too) {
    while (skip(" ") || skip("\t") || skip_continuation() || (lines_too && skip("\n")) ||
           (rest_.starts_with('#') && skip(rest_.substr(0, rest_.find('\n')))))
      continue;
  }

  /// Up to the bracket that closes one already taken.
  std::string take_bracketed(char open, char close) {
    const int line = line_;
    std::string inside;
    for (int depth = 1; !rest_.empty();) {
      const char letter = take();
      depth += letter == open ? 1 : letter == close ? -1 : 0;
      if (depth == 0) return inside;
      inside += letter;
    }
    throw InputError("{}:{}: a {} is never closed", file_, line, open);
  }

  bool assign() {
    const std::string name(leading_name(rest_));
    const bool appends = !name.empty() && skip(name + "+=");
    if (!appends && (name.empty() || !skip(name + "="))) return false;
    Word value{appends ? variables_[name].text : "", line_};
    spend(value.text.size());
    if (!skip("(")) {
      for (const Word& word : read_word(false)) value.text += word.text;
    } else {
      while (skip_blanks(true), !skip(")")) {
        if (rest_.empty()) throw InputError("{}:{}: the array {} is never closed", file_, value.line, name);
        const std::size_t before = rest_.size();
        for (const Word& word : read_word(false)) value.text += " " + word.text;
        if (rest_.size() == before) take();
      }
    }
    variables_[name] = std::move(value);
    return true;
  }

  void spend(std::size_t bytes) {
    if ((expanded_ += bytes) > kMostExpandedBytes)
      throw InputError("{}:{}: its variables grow past 4MiB", file_, line_);
  }

  std::string value_of(std::string_view name, const std::string& otherwise) {
    const auto found = variables_.find(std::string(name));
    if (found == variables_.end()) return otherwise;
    spend(found->second.text.size());
    return found->second.text;
  }

  /// A sum of products of numbers, variables and bracketed sums.
  std::optional<double> sum(std::string_view& text, int depth) {
    double total = 0, product = 1;
    for (char sign = '*';;) {
      const std::optional<double> next = operand(text, depth);
      if (!next) return std::nullopt;
      product = sign == '/' ? std::trunc(product / *next) : product * *next;
      text = trim(text);
      if (text.empty() || text.front() == ')') return total + product;
      sign = text.front();
      text.remove_prefix(1);
      if (sign == '+' || sign == '-') total += std::exchange(product, sign == '-' ? -1 : 1);
      if (std::string_view("+-*/").find(sign) == std::string_view::npos) return std::nullopt;
    }
  }
  std::optional<double> operand(std::string_view& text, int depth) {
    text = trim(text);
    if (text.starts_with('(') && depth < limits::kNesting) {
      text.remove_prefix(1);
      const std::optional<double> inner = sum(text, depth + 1);
      text.remove_prefix(text.empty() ? 0 : 1);
      return inner;
    }
    const std::string name(leading_name(text));
    text.remove_prefix(name.size());
    return parse_number(trim(value_of(name, name)));
  }
  std::string arithmetic(const std::string& written) {
    std::string plain = written;
    std::erase_if(plain, [](char letter) { return letter == '$' || letter == '{' || letter == '}'; });
    std::string_view text = plain;
    const std::optional<double> result = sum(text, 0);
    return result && std::abs(*result) < 1e15 ? fmt::format("{:.0f}", *result) : "$(" + written + ")";
  }

  /// What follows a dollar sign.
  std::string expand() {
    if (skip("(")) {
      const std::string inside = take_bracketed('(', ')');
      return inside.starts_with('(') ? arithmetic(inside) : "$(...)";
    }
    if (!skip("{")) {
      const std::string name(leading_name(rest_));
      skip(name);
      return value_of(name, "$" + name);
    }
    const std::string inside = take_bracketed('{', '}'), name(leading_name(inside));
    const std::string_view after = std::string_view(inside).substr(name.size());
    const std::size_t sign = after.starts_with(':') ? 1 : 0;
    if (after.size() <= sign || (after[sign] != '-' && after[sign] != '=')) return value_of(name, "$" + name);
    std::string fallback(after.substr(sign + 1));
    std::erase_if(fallback, [](char letter) { return letter == '"' || letter == '\''; });
    return value_of(name, fallback.starts_with('$') ? value_of(leading_name(fallback.substr(1)), fallback) : fallback);
  }

  /// With `splits`, an expansion with blanks gives several words even within quotes, as "${ARRAY[@]}" must.
  std::vector<Word> read_word(bool splits) {
    Word word{"", line_};
    bool expanded = false;
    char quote = 0;
    while (!rest_.empty() &&
           (quote != 0 || std::string_view(" \t\n;&|()").find(rest_.front()) == std::string_view::npos)) {
      if (quote != '\'' && skip_continuation()) continue;
      const char letter = take();
      if (quote == 0 ? letter == '"' || letter == '\'' : letter == quote) {
        quote = quote == 0 ? letter : '\0';
      } else if (letter == '$' && quote != '\'') {
        word.text += expand();
        expanded = true;
      } else {
        word.text += letter == '\\' && quote != '\'' && !rest_.empty() ? take() : letter;
      }
    }
    if (quote != 0) throw InputError("{}:{}: a {} is never closed", file_, word.line, quote);
    return splits && expanded ? split_blanks(word.text, word.line) : std::vector{word};
  }

  std::string_view rest_;
  const std::string& file_;
  int line_ = 1;
  std::size_t expanded_ = 0;
  std::map<std::string, Word> variables_;
};

}  // namespace

ShellScript read_shell_script(std::string_view text, const std::string& file) {
  return ScriptReader(text, file).read();
}

}  // namespace meshwright::exchange
