#include "model/frameworks/shell/words.h"

#include <algorithm>
#include <filesystem>
#include <span>
#include <utility>

#include "model/base/error.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/frameworks/shell/arithmetic.h"
#include "model/frameworks/shell/branches.h"
#include "model/frameworks/shell/expander.h"
#include "model/frameworks/shell/paths.h"

namespace meshwright::exchange {
namespace {

constexpr std::int64_t kMostFileBytes = 1 << 20;

struct Function {
  std::string body, file;
  int line = 0;
  bool called = false;
};

struct Session : ShellState {
  std::map<std::string, Function> functions;
  std::vector<std::string> open_files;
  ShellScript script;
};

/// Reads a script, a file that it goes into, or a function's body.
class ScriptReader final : public Expander {
 public:
  /// `caller` is the line of the user's script that led to another file, or 0 within that script.
  ScriptReader(std::string_view text, const std::string& file, int line, int caller, Session& session)
      : Expander(text, file, line, session), session_(session), caller_(caller) {}

  void read() {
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
    for (const std::string& assumption : branches_.assumptions())
      session_.script.assumptions.push_back(caller_ == 0 ? assumption : fmt::format("In {}: {}", file_, assumption));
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
      begin_function(read_word(false).front().text);
    } else if (skip_blanks(false), rest_.starts_with("()")) {
      begin_function(word);
    } else if (branches_.keyword(word)) {
      end_function();
    } else {
      return word == "do";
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
    const auto matters = [](const Word& word) {
      return word.text.starts_with("--") || word.text.ends_with(".py") || word.text.ends_with(".sh");
    };
    if (!branches_.in_condition() && name != "echo" && std::any_of(command_.begin(), command_.end(), matters))
      branches_.sets_something();
    if (branches_.runs()) run(std::move(command_));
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
  void set(const std::string& name, Word value) override {
    branches_.sets_something();
    if (caller_ != 0) value.line = caller_;
    if (branches_.runs()) state_.variables[name] = std::move(value);
  }

  /// After `name()` or `function name`. Its body is read without effect, to find where it ends.
  void begin_function(const std::string& name) {
    skip_blanks(false);
    if (skip("(")) take_bracketed('(', ')');
    skip_blanks(true);
    if (!skip("{")) return;
    if (!definition_ && branches_.runs()) definition_ = {name, rest_, line_, branches_.depth()};
    branches_.open_unreached();
  }
  void end_function() {
    if (!definition_ || branches_.depth() > definition_->depth) return;
    const std::string_view body = definition_->text.substr(0, definition_->text.size() - rest_.size());
    session_.functions[definition_->name] = {std::string(body.substr(0, body.rfind('}'))), file_, definition_->line};
    definition_.reset();
  }

  /// Reads other text, with its own arguments if it is given any or is `apart`.
  void enter(std::string_view text, const std::string& file, int line, std::span<const Word> arguments, bool apart) {
    spend(text.size() + 1);
    const bool replaces = apart || !arguments.empty();
    std::vector<std::string> outer;
    for (const Word& word : arguments) outer.push_back(word.text);
    if (replaces) outer.swap(state_.arguments);
    nest([&] { ScriptReader(text, file, line, file == file_ || caller_ != 0 ? caller_ : line_, session_).read(); });
    if (replaces) outer.swap(state_.arguments);
  }

  /// A file that is not there, or is not shell that we follow, is most often a site's environment.
  void enter_file(std::span<const Word> words, bool apart) {
    const std::string& name = words.front().text;
    const std::optional<std::string> path = find_beside(std::filesystem::path(file_).parent_path().string(), name);
    const auto leave_out = [&](std::string_view why) {
      session_.script.assumptions.push_back(
          fmt::format("Line {}: {} {}, so what it sets is left out.", caller_ != 0 ? caller_ : line_, name, why));
    };
    if (!path) return leave_out("is not there");
    if (std::ranges::count(session_.open_files, *path) > 0) return leave_out("reads itself");
    session_.open_files.push_back(*path);
    const ShellState before = state_;
    spend(before.variables.size());
    try {
      state_.variables["BASH_SOURCE"] = {*path};
      if (apart) state_.variables["0"] = {*path};
      enter(read_text_file(*path, kMostFileBytes), *path, 1, words.subspan(1), apart);
    } catch (const InputError& error) {
      state_.depth = before.depth;
      state_.arguments = before.arguments;
      spend(0);
      leave_out(fmt::format("could not be read to its end ({})", error.what()));
    }
    for (const char* own : {"BASH_SOURCE", "0"}) state_.variables[own] = before.variables.at(own);
    session_.open_files.pop_back();
  }

  /// Acts on a command that changes what the shell itself does next, and keeps any other.
  void run(std::vector<Word> words) {
    const std::string name = words.front().text;
    const auto is_shell = [](const Word& word) {
      const std::string program = std::filesystem::path(word.text).filename().string();
      return program == "bash" || program == "sh";
    };
    if (const auto function = session_.functions.find(name); function != session_.functions.end()) {
      function->second.called = true;
      const Function called = function->second;
      return enter(called.body, called.file, called.line, std::span(words).subspan(1), true);
    }
    if (name == "shift") {
      const std::int64_t count = words.size() > 1 ? parse_integer(words[1].text).value_or(0) : 1;
      std::vector<std::string>& all = state_.arguments;
      all.erase(all.begin(), all.begin() + std::clamp<std::int64_t>(count, 0, std::ssize(all)));
      return;
    }
    if ((name == "source" || name == ".") && words.size() > 1) return enter_file(std::span(words).subspan(1), false);
    if (const auto shell = std::ranges::find_if(words, is_shell); name != "echo" && words.end() - shell > 1) {
      if (shell[1].text.ends_with(".sh")) {
        const std::vector<Word> child(shell + 1, words.end());
        words.erase(shell, words.end());
        keep(std::move(words));
        return enter_file(child, true);
      }
      if (shell[1].text == "-c" && words.end() - shell > 2) {
        const std::vector<Word> inner = split_blanks(shell[2].text, shell[2].line);
        words.insert(words.erase(shell, shell + 3), inner.begin(), inner.end());
      }
    }
    keep(std::move(words));
  }
  void keep(std::vector<Word> words) {
    for (Word& word : words) word.line = caller_ != 0 ? caller_ : word.line;
    if (!words.empty()) session_.script.commands.push_back(std::move(words));
  }

  struct Definition {
    std::string name;
    std::string_view text;  // from the start of its body
    int line = 0;
    std::size_t depth = 0;
  };

  Session& session_;
  int caller_;
  std::vector<Word> command_;
  std::string here_end_;
  Branches branches_;
  std::optional<Definition> definition_;
};

}  // namespace

ShellScript read_shell_script(std::string_view text, const Source& source, const ScriptInputs& inputs) {
  Session session;
  session.arguments = inputs.arguments;
  const std::string path =
      (std::filesystem::path(source.folder) / std::filesystem::path(source.name).filename()).string();
  session.variables = {{"0", {path}}, {"BASH_SOURCE", {path}}, {"PWD", {"."}}};
  for (const auto& [name, value] : inputs.environment) session.variables[name] = {value};
  ScriptReader(text, source.name, 1, 0, session).read();
  // A function that the script never calls may be the one that a launcher starts.
  for (const auto& [name, function] : std::map(session.functions)) {
    if (!function.called && function.file == source.name && function.body.find(".py") != std::string::npos &&
        std::ranges::none_of(session.script.commands, starts_python))
      ScriptReader(function.body, function.file, function.line, 0, session).read();
  }
  session.script.variables = std::move(session.variables);
  return std::move(session.script);
}

bool starts_python(const std::vector<Word>& command) {
  return command.front().text != "echo" && std::ranges::any_of(command, [](const Word& word) {
           return word.text.ends_with(".py") || word.text == "torchrun" || word.text == "--num-layers";
         });
}

}  // namespace meshwright::exchange
