#include <algorithm>

#include "cli/parse.h"
#include "model/base/bundled.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/version.h"

namespace meshwright::cli {
namespace {

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string roff(const std::string& text) { return "\\&" + replaced(replaced(text, "\\", "\\e"), "-", "\\-"); }

std::string man_page() {
  std::string page = fmt::format(R"(.TH MESHWRIGHT 1 "" "meshwright {}"
.SH NAME
meshwright \- plan, predict and run distributed training jobs
.SH SYNOPSIS
.B meshwright
COMMAND [JOB] [key=value ...] [OPTIONS]
.SH DESCRIPTION
One planner turns a job into a plan. A simulator predicts what the plan costs, and an executor runs that same plan on
GPUs or CPU ranks. JOB is a YAML or JSON file, a saved plan, an example's name, or \- for standard input.
Each key=value sets one of its keys. The manual is in share/doc/meshwright/docs under the installation's prefix.
.SH COMMANDS
)",
                                 version());
  const auto option_list = [&](const std::vector<Option>& options) {
    for (const Option& option : options)
      page += fmt::format(".TP\n{} {}\n{}\n", roff(option.names), option.value_name, roff(option.help));
  };
  for (const Command& command : commands()) {
    page += fmt::format(".SS\n{}\n{}.\n", roff(command.name + " " + command.words), roff(command.summary));
    option_list(command.options);
    page += ".PP\n.EX\n";
    for (const std::string& example : command.examples) page += roff(example) + "\n";
    page += ".EE\n";
  }
  page += ".SH OPTIONS OF EVERY COMMAND\n";
  option_list(options_of({}));
  return page + ".SH EXIT STATUS\n0: done. 1: a check or gate failed. 2: bad input. 3: the run failed.\n";
}

std::vector<std::string> flags_of(const Command& command) {
  std::vector<std::string> flags{"--help"};
  for (const Option& option : options_of(command)) flags.emplace_back(split(option.names, ',').back());
  return flags;
}

// The words that a command's usage spells out, such as "list | show ID", or the examples if it takes a job.
std::vector<std::string> first_words(const Command& command) {
  if (command.words.starts_with("[JOB]")) return bundled_names("examples");
  std::vector<std::string> words;
  for (const std::string_view choice : split(command.words, '|')) {
    const std::string word(split(choice, ' ').front());
    if (!word.empty() && std::all_of(word.begin(), word.end(), [](char c) { return c >= 'a' && c <= 'z'; }))
      words.push_back(word);
  }
  return words;
}

std::string bash_completion() {
  std::vector<std::string> names;
  std::string cases;
  for (const Command& command : commands()) {
    names.push_back(command.name);
    cases += fmt::format("    {}) flags='{}' first='{}' ;;\n", command.name, join(flags_of(command), " "),
                         join(first_words(command), " "));
  }
  return fmt::format(R"sh(_meshwright() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} flags='--help --version' first='' choices=''
  case ${{COMP_WORDS[1]}} in
{}  esac
  ((COMP_CWORD == 1)) && choices='{}'
  ((COMP_CWORD == 2)) && choices=$first
  [[ $word == -* ]] && choices=$flags
  COMPREPLY=($(compgen -W "$choices" -- "$word"))
  if ((COMP_CWORD == 2)) && [[ $word != -* && -n $COMPREPLY ]]; then COMPREPLY+=($(compgen -f -- "$word")); fi
}}
complete -o default -F _meshwright meshwright
)sh",
                     cases, join(names, " "));
}

std::string example_list() {
  std::vector<std::vector<std::string>> rows;
  for (const std::string& name : bundled_names("examples")) {
    std::string comment;
    for (const std::string_view line : split(bundled_text("examples", name).value_or(""), '\n')) {
      if (!line.starts_with('#')) break;
      comment += line.substr(1);
    }
    rows.push_back({name, std::string(trim(comment.substr(0, comment.find(". "))))});
  }
  return format_table(rows) + "\nAny of these names is a JOB. `meshwright help NAME` prints it, to copy and change.\n";
}

Outcome help(const Arguments& arguments) {
  const std::string topic = arguments.words.empty() ? "examples" : arguments.words.front();
  std::string text;
  if (topic == "man") text = man_page();
  if (topic == "bash") text = bash_completion();
  if (topic == "zsh") text = "autoload -U +X bashcompinit && bashcompinit\n" + bash_completion();
  if (topic == "examples") text = example_list();
  if (text.empty()) text = bundled_text("examples", topic).value_or(bundled_text("suites", topic).value_or(""));
  if (text.empty())
    throw InputError("there is no help on '{}'; try `meshwright help examples` or `meshwright COMMAND --help`", topic);
  return {Value::map({{"text", text}}), text};
}

const Registration kHelp({
    .name = "help",
    .position = 1000,
    .summary = "List or print the example jobs, the man page, or a shell's completion",
    .words = "examples | man | bash | zsh | EXAMPLE",
    .examples = {"meshwright help examples", "meshwright help all-gather > job.yaml", "source <(meshwright help bash)"},
    .run = help,
});

}  // namespace
}  // namespace meshwright::cli
