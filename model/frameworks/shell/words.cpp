#include "model/frameworks/shell/words.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "model/base/error.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/shell/arithmetic.h"
#include "model/frameworks/shell/branches.h"

namespace meshwright::exchange {
namespace {

/// Over all expansions, since a variable can double itself on every line.
constexpr std::size_t kMostExpandedBytes = std::size_t{4} << 20;
constexpr std::string_view kBlanks = " \t\n";
constexpr std::string_view kSeparators = "\n;&|()";

/// As a test sees it when the script has no arguments and no environment.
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

class ScriptReader {
 public:
  ScriptReader(std::string_view text, const std::string& file) : rest_(text), file_(file) {}

  ShellScript read() {
    while (skip_blanks(false), !rest_.empty()) {
      if (branches_.awaits_pattern()) {
        read_patterns();
      } else if (skip("<<")) {
        if (!skip("<")) note_here_document();
      } else if (kSeparators.find(rest_.front()) != std::string_view::npos) {
        read_separator();
      } else if (!command_.empty() || !assign()) {
        for (Word& word : read_word(true)) command_.push_back(std::move(word));
        if (command_.size() == 1 && follow(command_.front().text)) command_.clear();
      }
    }
    end_command();
    for (const auto& [name, value] : variables_) script_.variables.push_back(split_blanks(value.text, value.line));
    script_.assumptions = branches_.assumptions();
    return std::move(script_);
  }

 private:
  /// Acts on a command's first word, if that is the shell's own.
  bool follow(const std::string& word) {
    if (word == "case") {
      read_case();
    } else if (word == "[" || word == "[[" || word == "test") {
      read_test(word == "[[");
    } else if (word == "export" || word == "local" || word == "readonly" || word == "declare" || word == "typeset") {
      while (skip_blanks(false), skip("-")) skip(leading_name(rest_));
    } else if (word == "function") {
      skip_blanks(false);
      read_word(false);
    } else {
      return word == "do" || branches_.keyword(word);
    }
    return true;
  }

  void read_separator() {
    if (command_.empty() && rest_.starts_with("((")) {
      take();
      const std::string inside = take_bracketed('(', ')');
      const std::optional<double> value = arithmetic(inside);
      return settle("(" + inside + ")", value ? std::optional(*value != 0) : std::nullopt, false);
    }
    if (rest_.starts_with("&>") && skip("&")) return;
    end_command();
    if (const bool both = skip("&&"); both || skip("||")) {
      branches_.continue_if(both);
      skip_blanks(true);
    } else if (skip(";;") || skip(";&")) {
      skip("&");
      branches_.end_arm();
    } else if (const char letter = take(); letter == '\n' || letter == ';' || letter == '&') {
      branches_.end_list();
      if (letter == '\n') skip_here_document();
    }
  }

  /// Programs are taken to succeed, unless an `if` asks.
  void end_command() {
    if (command_.empty()) return;
    const std::string& name = command_.front().text;
    if (name.find('>') != std::string::npos) return command_.clear();  // a test's redirection
    if (name == "true" || name == "false" || !branches_.in_condition()) {
      branches_.finish_command(name != "false");
    } else {
      settle(name + (command_.size() > 1 ? " ..." : ""), std::nullopt, false);
    }
    const auto matters = [](const Word& word) { return word.text.starts_with("--") || word.text.ends_with(".py"); };
    if (!branches_.in_condition() && name != "echo" && std::any_of(command_.begin(), command_.end(), matters))
      branches_.sets_something();
    if (branches_.runs()) script_.commands.push_back(std::move(command_));
    command_.clear();
  }

  void settle(const std::string& test, std::optional<bool> holds, bool guessed) {
    const bool status = branches_.finish_command(holds);
    if (!holds || guessed)
      branches_.doubt(fmt::format("Line {}: the script alone does not settle `{}`, so the test is taken to be {}.",
                                  line_, test, status));
  }

  void read_test(bool doubled) {
    std::vector<std::string> written, known;
    while (skip_blanks(doubled), !rest_.empty()) {
      std::string word;
      if (kSeparators.find(rest_.front()) == std::string_view::npos && !rest_.starts_with("<<")) {
        word = read_word(false).front().text;
      } else if (doubled) {
        word = skip("&&") ? "&&" : skip("||") ? "||" : std::string(1, take());
      } else {
        break;
      }
      if (word == (doubled ? "]]" : "]")) break;
      known.push_back(without_unset(word));
      written.push_back(std::move(word));
    }
    settle("[ " + join(written, " ") + " ]", evaluate_test(known), known != written);
  }

  void read_case() {
    skip_blanks(false);
    const Word subject = read_word(false).front();
    skip_blanks(true);
    skip("in");
    branches_.open_case(without_unset(subject.text));
    if (subject.text.find('$') != std::string::npos)
      branches_.doubt(fmt::format("Line {}: the script alone does not settle `case {}`, so that is taken to be empty.",
                                  subject.line, subject.text));
  }

  void read_patterns() {
    std::vector<std::string> patterns;
    while (skip_blanks(true), !rest_.empty() && !skip(")")) {
      if (kSeparators.find(rest_.front()) != std::string_view::npos || rest_.starts_with("<<")) {
        take();
        continue;
      }
      const std::string& pattern = patterns.emplace_back(read_word(false).front().text);
      if (pattern == "esac" && branches_.keyword(pattern)) return;
      if (pattern.find('[') != std::string::npos)
        branches_.doubt(fmt::format("Line {}: the pattern {} is taken not to match.", line_, pattern));
    }
    branches_.match(patterns);
  }

  void note_here_document() {
    skip("-");
    skip_blanks(false);
    here_end_ = read_word(false).front().text;
  }
  /// One that holds the launch itself, as for sbatch, is read as script.
  void skip_here_document() {
    const std::string last = std::exchange(here_end_, {});
    for (std::size_t at = 0; !last.empty() && at < rest_.size();) {
      const std::size_t end = std::min(rest_.find('\n', at), rest_.size());
      const std::string_view line = trim(rest_.substr(at, end - at));
      spend(line.size() + 1);
      for (const char* sign : {"--num-layers", "-parallel-size", "-batch-size"}) {
        if (line.find(sign) != std::string_view::npos) return;
      }
      if (line == last && skip(rest_.substr(0, end))) return;
      at = end + 1;
    }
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
    Word value{appends ? value_of(name, "") : "", line_};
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
    set(name, std::move(value));
    branches_.finish_command(true);
    return true;
  }
  void set(const std::string& name, Word value) {
    branches_.sets_something();
    if (branches_.runs()) variables_[name] = std::move(value);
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

  std::optional<double> arithmetic(const std::string& text) {
    return evaluate_arithmetic(text, [&](const std::string& name) { return value_of(name, name); });
  }

  /// The words after the sign in ${NAME:-words}.
  std::string expand_inner(std::string_view text) {
    if (++depth_ > limits::kNesting) throw InputError("{}:{}: its defaults are nested too deeply", file_, line_);
    spend(text.size());
    const std::string_view outer = std::exchange(rest_, text);
    const int line = line_;
    std::string value;
    while (!rest_.empty()) {
      const char letter = take();
      if (letter != '"' && letter != '\'') value += letter == '$' ? expand() : std::string(1, letter);
    }
    rest_ = outer;
    line_ = line;
    --depth_;
    return value;
  }

  /// What follows a dollar sign.
  std::string expand() {
    if (skip("(")) {
      const std::string inside = take_bracketed('(', ')');
      const std::optional<double> value = inside.starts_with('(') ? arithmetic(inside) : std::nullopt;
      return value ? fmt::format("{:.0f}", *value) : "$(...)";
    }
    if (!skip("{")) {
      const std::string name(leading_name(rest_));
      skip(name);
      return value_of(name, "$" + name);
    }
    const std::string inside = take_bracketed('{', '}'), name(leading_name(inside));
    const std::string_view after = std::string_view(inside).substr(name.size());
    const std::size_t sign = after.starts_with(':') ? 1 : 0;
    if (after.size() <= sign || std::string_view("-=+").find(after[sign]) == std::string_view::npos)
      return value_of(name, "$" + name);
    std::string value = value_of(name, "");
    const bool is_set = sign == 0 ? variables_.contains(name) : !without_unset(value).empty();
    if (is_set != (after[sign] == '+')) return is_set ? value : "";
    value = expand_inner(after.substr(sign + 1));
    if (after[sign] == '=') set(name, {value, line_});
    return value;
  }

  /// With `splits`, an expansion with blanks gives several words even within quotes, as "${ARRAY[@]}" must.
  std::vector<Word> read_word(bool splits) {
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
  int line_ = 1, depth_ = 0;
  std::size_t expanded_ = 0;
  std::map<std::string, Word> variables_;
  std::vector<Word> command_;
  std::string here_end_;
  Branches branches_;
  ShellScript script_;
};

}  // namespace

ShellScript read_shell_script(std::string_view text, const std::string& file) {
  return ScriptReader(text, file).read();
}

}  // namespace meshwright::exchange
