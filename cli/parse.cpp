#include "cli/parse.h"

#include <CLI/CLI.hpp>

#include "model/base/text.h"
#include "model/base/version.h"

namespace meshwright::cli {
namespace {

std::string long_name(const Option& option) { return std::string(split(option.names, ',').back()); }

std::string examples_text(const std::vector<std::string>& examples) {
  return examples.empty() ? "" : "Examples:\n  " + join(examples, "\n  ");
}

void declare(CLI::App& app, const Command& command, std::vector<std::string>& words) {
  CLI::App* sub = app.add_subcommand(command.name, command.summary)->group("Commands");
  sub->footer(examples_text(command.examples));
  if (!command.words.empty()) {
    sub->add_option("arguments", command.words)
        ->expected(0, CLI::detail::expected_max_vector_size)
        ->type_name("")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
        ->allow_extra_args()
        ->each([&words](const std::string& word) { words.push_back(word); });
  }
  for (const Option& option : options_of(command)) {
    if (option.takes == Option::Takes::kNothing) {
      sub->add_flag(option.names, option.help);
      continue;
    }
    CLI::Option* added = sub->add_option(option.names, option.help)->type_name(option.value_name);
    added->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
    if (option.takes == Option::Takes::kMany)
      added->expected(1, CLI::detail::expected_max_vector_size)->allow_extra_args();
  }
}

void refuse_unknown_names(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-') return;
  std::vector<std::string> names;
  const Command* chosen = nullptr;
  for (const Command& command : commands()) {
    names.push_back(command.name);
    if (command.name == argv[1]) chosen = &command;
  }
  if (chosen == nullptr) throw InputError("unknown command '{}'; {}", argv[1], suggest(argv[1], names));
  names = {"--help"};
  for (const Option& option : options_of(*chosen)) names.push_back(long_name(option));
  for (int i = 2; i < argc && std::string_view(argv[i]) != "--"; ++i) {
    const std::string name(split(argv[i], '=').front());
    if (name.starts_with("--") && std::find(names.begin(), names.end(), name) == names.end()) {
      const bool takes_job = chosen->words.starts_with("[JOB]");
      throw InputError("{} has no option {}; {}{}", chosen->name, name, suggest(name, names),
                       takes_job ? " (a job's own keys take no dashes, as in parallel.tp=4)" : "");
    }
  }
}

}  // namespace

std::vector<Option> options_of(const Command& command) {
  std::vector<Option> options = command.options;
  options.push_back({"--json", "Print one JSON object and nothing else"});
  options.push_back(
      {"--db", "The run database; else $MESHWRIGHT_DB, else runs.db in the data folder", Option::Takes::kOne, "FILE"});
  options.push_back({"--no-store", "Store no run"});
  options.push_back({"--label", "A name for the stored run", Option::Takes::kOne, "TEXT"});
  return options;
}

std::optional<Invocation> parse_command_line(int argc, char** argv) {
  refuse_unknown_names(argc, argv);
  CLI::App app("Plans how tensors and training steps spread over GPUs, predicts the cost, and runs the same plan.",
               "meshwright");
  app.set_version_flag("--version", "meshwright " + std::string(version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  Invocation invocation;
  std::vector<std::string> examples;
  for (const Command& command : commands()) {
    declare(app, command, invocation.arguments.words);
    if (!command.examples.empty() && examples.size() < 4) examples.push_back(command.examples.front());
  }
  app.footer(examples_text(examples) + "\n\nmeshwright COMMAND --help tells more.");
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& answered) {
    app.exit(answered);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw InputError("command line: {}", error.what());
  }
  const CLI::App& sub = *app.get_subcommands().front();
  for (const Command& command : commands()) {
    if (command.name == sub.get_name()) invocation.command = &command;
  }
  for (const Option& option : options_of(*invocation.command)) {
    const std::vector<std::string>& given = sub.get_option(long_name(option))->results();
    if (given.empty()) continue;
    Value value = option.takes == Option::Takes::kMany ? Value::list(given) : Value(given.back());
    invocation.arguments.options.set(long_name(option), std::move(value));
  }
  return invocation;
}

}  // namespace meshwright::cli
