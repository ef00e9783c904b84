#include "exec/launch/launcher.h"

#include <filesystem>

#include "model/base/error.h"
#include "model/base/limits.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

using Names = std::vector<const char*>;

struct Launcher {
  const char* name;
  const char* rank;
  const char* ranks;
  Names device;  // the first that is set counts
  Names local_ranks;
  Names id;  // all count
};

// Launchers nest, as torchrun does under srun, so the innermost comes first.
const std::vector<Launcher> kLaunchers = {
    {"paddle",
     "PADDLE_TRAINER_ID",
     "PADDLE_TRAINERS_NUM",
     {"FLAGS_selected_gpus", "PADDLE_LOCAL_RANK"},
     {"PADDLE_LOCAL_SIZE"},
     {"PADDLE_TRAINER_ENDPOINTS"}},
    {"torchrun",
     "RANK",
     "WORLD_SIZE",
     {"LOCAL_RANK"},
     {"LOCAL_WORLD_SIZE"},
     {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT"}},
    {"mpirun",
     "OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE",
     {"OMPI_COMM_WORLD_LOCAL_RANK"},
     {"OMPI_COMM_WORLD_LOCAL_SIZE"},
     {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"}},
    {"mpiexec",
     "PMI_RANK",
     "PMI_SIZE",
     {"MPI_LOCALRANKID", "PMI_LOCAL_RANK", "SLURM_LOCALID"},
     {"MPI_LOCALNRANKS", "PMI_LOCAL_SIZE"},
     {"PMI_JOBID", "SLURM_JOB_ID", "SLURM_STEP_ID"}},
    {"srun", "SLURM_PROCID", "SLURM_NTASKS", {"SLURM_LOCALID"}, {}, {"SLURM_JOB_ID", "SLURM_STEP_ID"}},
};

int whole_number(const Environment& variable, const char* name, int least, int most) {
  const auto number = parse_integer(trim(variable(name)));
  if (!number || *number < least || *number > most) {
    throw InputError("environment: {} is '{}', but must be a whole number from {} to {}", name, variable(name), least,
                     most);
  }
  return static_cast<int>(*number);
}

std::optional<int> first_number(const Environment& variable, const Names& names) {
  for (const char* name : names) {
    const auto number = parse_integer(variable(name));
    if (number && *number >= 0 && *number <= limits::kRanks) return static_cast<int>(*number);
  }
  return std::nullopt;
}

bool has_started(const Launcher& launcher, const Environment& variable) {
  if (variable(launcher.rank).empty() || variable(launcher.ranks).empty()) return false;
  if (launcher.ranks != std::string_view("SLURM_NTASKS")) return true;
  // The shell of sbatch or salloc is no task. It has no step, or one of Slurm's reserved numbers.
  return first_number(variable, {"SLURM_STEP_ID"}).has_value() ||
         (variable("SLURM_STEP_ID").empty() && !variable("SLURM_STEP_NODELIST").empty());
}

Endpoint beside(Endpoint taken) {
  taken.port += taken.port == UINT16_MAX ? -1 : 1;
  return taken;
}

std::optional<Endpoint> launchers_endpoint(const Launch& launch, const Environment& variable) {
  if (launch.launcher == "paddle") {
    const std::string trainers = variable("PADDLE_TRAINER_ENDPOINTS");
    if (auto first = parse_endpoint(trainers.substr(0, trainers.find(',')))) return first;
    if (const auto master = parse_endpoint(variable("PADDLE_MASTER"))) return beside(*master);
  }
  if (!variable("MASTER_ADDR").empty() && !variable("MASTER_PORT").empty()) {
    const Endpoint master{variable("MASTER_ADDR"), whole_number(variable, "MASTER_PORT", 1, UINT16_MAX)};
    if (variable("TORCHELASTIC_USE_AGENT_STORE") != "True") return master;
    return launch.one_host ? std::nullopt : std::optional(beside(master));
  }
  const bool slurms_task = variable("SLURM_PROCID") == std::to_string(launch.rank) && launch.launcher != "mpirun" &&
                           variable("MPI_LOCALNRANKS").empty();
  if (!launch.one_host && slurms_task && !variable("SLURM_STEP_NODELIST").empty()) {
    // Below the ports that Linux hands out itself, and different for steps that may share a node.
    const std::uint64_t job = parse_integer(variable("SLURM_JOB_ID")).value_or(0);
    const std::uint64_t step = parse_integer(variable("SLURM_STEP_ID")).value_or(0);
    return Endpoint{first_slurm_host(variable("SLURM_STEP_NODELIST")),
                    static_cast<int>(20000 + (job * 101 + step) % 9000)};
  }
  return std::nullopt;
}

MeetingPoint meeting_point(const Launch& launch, const Environment& variable, const std::string& meet) {
  std::error_code ignored;
  if (meet.empty()) {
    return {launchers_endpoint(launch, variable),
            launch.one_host ? std::filesystem::temp_directory_path(ignored) : "."};
  }
  if (const auto endpoint = parse_endpoint(meet)) return {endpoint};
  if (!std::filesystem::is_directory(meet, ignored)) {
    throw InputError("--meet: '{}' is neither HOST:PORT nor a folder that exists", meet);
  }
  return {.folder = meet};
}

}  // namespace

std::optional<Launch> read_launch(const Environment& variable, const std::string& meet) {
  for (const Launcher& launcher : kLaunchers) {
    if (!has_started(launcher, variable)) continue;
    Launch launch{.launcher = launcher.name, .ranks = whole_number(variable, launcher.ranks, 1, limits::kRanks)};
    launch.rank = whole_number(variable, launcher.rank, 0, launch.ranks - 1);
    // A lone process has nobody to meet, and may start ranks of its own.
    if (launch.ranks == 1) return std::nullopt;
    launch.device = first_number(variable, launcher.device);
    launch.one_host = first_number(variable, launcher.local_ranks) == launch.ranks ||
                      (launch.launcher == "srun" && variable("SLURM_STEP_NUM_NODES") == "1");
    for (const char* name : launcher.id) launch.id += variable(name) + "/";
    launch.meeting = meeting_point(launch, variable, meet);
    return launch;
  }
  return std::nullopt;
}

std::string first_slurm_host(std::string_view list) {
  std::string host;
  for (std::size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of(",-]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

}  // namespace meshwright
