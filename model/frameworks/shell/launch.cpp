#include "model/frameworks/shell/launch.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/shell/expander.h"

namespace meshwright::exchange {
namespace {

using Count = std::optional<std::int64_t>;

bool is_flag(const Word& word) { return word.text.starts_with("--") && word.text.size() > 2; }

const std::set<std::string> kMeetingFlags = {"--rdzv-backend", "--rdzv-endpoint", "--rdzv-id",
                                             "--master-addr",  "--master-port",   "--node-rank"};

void add_flags(const std::vector<Word>& words, Settings& flags, std::set<std::string>& unknown) {
  for (auto word = words.begin(); word != words.end();) {
    const Word& flag = *word++;
    if (is_unknown(flag.text)) unknown.insert(flag.text);
    if (!is_flag(flag)) continue;
    const std::size_t equals = flag.text.find('=');
    std::string name = flag.text.substr(0, equals);
    std::replace(name.begin(), name.end(), '_', '-');
    std::vector<std::string> values;
    if (equals != std::string::npos) values.push_back(flag.text.substr(equals + 1));
    const auto ends_values = [](const std::string& text) {
      return text.ends_with(".py") || text == "$" || text.find('>') != std::string::npos;
    };
    for (; word != words.end() && !is_flag(*word) && !ends_values(word->text); ++word) {
      if (!is_unknown(word->text) || values.empty()) values.push_back(word->text);
      if (is_unknown(word->text) && !kMeetingFlags.contains(name)) unknown.insert(word->text);
    }
    // Quotes inside a variable are for an `eval` to remove.
    std::string value = join(values, " ");
    std::erase_if(value, [](char letter) { return letter == '"' || letter == '\''; });
    flags.add(name, value, value.empty() ? name : fmt::format("{} {}", name, value), flag.line);
  }
}

/// From the first of the flags that gives one: 8, or gpu:h100:8.
Count count_of(Settings& flags, std::initializer_list<const char*> names) {
  Count count;
  for (const std::string_view name : names) {
    std::string text = flags[std::string(name)].text_or("");
    text = text.substr(0, text.find_first_of(" ,"));
    if (name == "--gres" && !text.starts_with("gpu")) continue;
    const Count number = parse_integer(name == "--nnodes" ? text : text.substr(text.rfind(':') + 1));
    if (!count && number > 0 && number <= limits::kRanks) count = number;
  }
  return count;
}

/// Adds the options of sbatch, srun or mpirun under Slurm's long names.
void add_scheduler_options(std::vector<Word> words, bool mpi, Settings& options) {
  static const std::map<std::string, std::string> kOfMpi = {{"-np", "--ntasks"},
                                                            {"--np", "--ntasks"},
                                                            {"-n", "--ntasks"},
                                                            {"--n", "--ntasks"},
                                                            {"-N", "--ntasks-per-node"},
                                                            {"-npernode", "--ntasks-per-node"},
                                                            {"--npernode", "--ntasks-per-node"},
                                                            {"-ppn", "--ntasks-per-node"}};
  static const std::map<std::string, std::string> kOfSlurm = {{"-N", "--nodes"}, {"-n", "--ntasks"}, {"-G", "--gpus"}};
  for (Word& word : words) {
    const std::string name = mpi ? word.text : word.text.substr(0, 2);
    const auto& names = mpi ? kOfMpi : kOfSlurm;
    const auto found = names.find(name);
    if (found == names.end()) continue;
    word.text = found->second + (word.text.size() > name.size() ? "=" + word.text.substr(name.size()) : "");
  }
  std::set<std::string> unknown;
  Settings given({});
  add_flags(words, given, unknown);
  for (const char* name : {"--nodes", "--ntasks", "--ntasks-per-node", "--gpus", "--gpus-per-node", "--gres"}) {
    if (const Count count = count_of(given, {name}))
      options.add(name, fmt::format("{}{}", name == std::string_view("--gres") ? "gpu:" : "", *count), "", 0);
  }
}

/// Moves the words from srun or mpirun up to the program that it starts into `options`.
void take_scheduler(std::vector<Word>& command, Settings& options) {
  const auto program = [](const Word& word) { return std::filesystem::path(word.text).filename().string(); };
  const auto start = std::ranges::find_if(command, [&](const Word& word) {
    return program(word) == "srun" || program(word) == "mpirun" || program(word) == "mpiexec";
  });
  if (start == command.end()) return;
  const auto end = std::find_if(start, command.end(), [&](const Word& word) {
    const std::string name = program(word);
    return name.starts_with("python") || name.ends_with(".py") || name == "torchrun" || name == "deepspeed" ||
           name == "accelerate";
  });
  add_scheduler_options({start, end}, program(*start) != "srun", options);
  command.erase(start, end);
}

/// The word of a launcher that starts a node's ranks goes before the scheduler's, whose tasks are then nodes.
Count launched_ranks(Settings& flags, Settings& scheduler) {
  for (const std::string& name : kMeetingFlags) flags.has(name);
  if (const Count all = count_of(flags, {"--num-processes"})) return all;
  Count nodes = count_of(flags, {"--nnodes", "--num-nodes"});
  Count per_node = count_of(flags, {"--nproc-per-node", "--num-gpus"});
  const bool spawns = flags.mentions("--nproc-per-node") || flags.mentions("--num-gpus");
  const bool many = flags.mentions("--nnodes") || flags.mentions("--num-nodes") || flags.mentions("--hostfile");
  const Count tasks = count_of(scheduler, {"--ntasks"}), tasks_per_node = count_of(scheduler, {"--ntasks-per-node"});
  if (!nodes && !many && flags.mentions("--nproc-per-node")) nodes = 1;
  if (!nodes) nodes = count_of(scheduler, {"--nodes"});
  if (!spawns && tasks && tasks != nodes) return tasks;
  if (!nodes && spawns) nodes = tasks;
  if (!per_node && !spawns && tasks_per_node > 1) per_node = tasks_per_node;
  if (!per_node) per_node = count_of(scheduler, {"--gpus-per-node", "--gres", "--ntasks-per-node"});
  if (!per_node) return scheduler.mentions("--gpus") || spawns ? count_of(scheduler, {"--gpus"}) : tasks;
  return nodes || !many ? std::optional(nodes.value_or(1) * *per_node) : std::nullopt;
}

}  // namespace

bool is_unknown(const std::string& text) { return text.size() > 1 && text[0] == '$'; }

Launch read_launch(std::string_view text, const Source& source, const ScriptInputs& inputs, const std::string& needed) {
  Settings scheduler(source);
  for (const std::string_view line : split(text, '\n')) {
    if (line.starts_with("#SBATCH"))
      add_scheduler_options(split_blanks(line.substr(1, line.find('#', 1) - 1), 0), false, scheduler);
  }
  ScriptInputs known = inputs;
  for (const auto& [option, variable] : {std::pair{"--nodes", "SLURM_NNODES"},
                                         {"--nodes", "SLURM_JOB_NUM_NODES"},
                                         {"--ntasks", "SLURM_NTASKS"},
                                         {"--gpus-per-node", "SLURM_GPUS_PER_NODE"}}) {
    if (const Count count = count_of(scheduler, {option}))
      known.environment.try_emplace(variable, std::to_string(*count));
  }

  ShellScript script = read_shell_script(text, source, known);
  Launch launch{Settings(source), std::nullopt, std::move(script.assumptions)};
  for (std::vector<Word>& command : script.commands) {
    const bool trains = starts_python(command) || is_flag(command.front());
    if (trains || !launch.flags.mentions(needed)) take_scheduler(command, scheduler);
    if (!trains) continue;
    const bool found = launch.flags.mentions(needed);
    add_flags(command, launch.flags, launch.unknown);
    const auto program = std::ranges::find_if(command, [](const Word& word) { return word.text.ends_with(".py"); });
    if (!found && program != command.end()) launch.program = *program;
  }
  if (!launch.flags.mentions(needed)) {
    for (const auto& [name, word] : script.variables) {
      const std::vector<Word> value = split_blanks(word.text, word.line);
      if (std::ranges::any_of(value, is_flag)) add_flags(value, launch.flags, launch.unknown);
    }
  }
  launch.variables = std::move(script.variables);
  launch.ranks = launched_ranks(launch.flags, scheduler);
  // Where nodes start unequal numbers of ranks, the launcher's words do not give the total.
  const auto world = launch.variables.find("WORLD_SIZE");
  const Count stated = world != launch.variables.end() ? parse_integer(world->second.text) : std::nullopt;
  if (!launch.ranks && stated > 0 && stated <= limits::kRanks) launch.ranks = stated;
  return launch;
}

}  // namespace meshwright::exchange
