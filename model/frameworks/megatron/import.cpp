#include "model/frameworks/import.h"

#include <algorithm>
#include <numeric>

#include "model/base/files.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/megatron/model_flags.h"
#include "model/frameworks/megatron/step_flags.h"
#include "model/frameworks/shell/launch.h"
#include "model/frameworks/shell/paths.h"
#include "model/training/job/train_job.h"

namespace meshwright {
namespace {

using namespace exchange;

std::int64_t degree(Settings& flags, const std::string& name) { return flags[name].integer_or(1, 1, limits::kRanks); }

std::int64_t read_zero(Settings& flags) {
  if (const Field stage = flags["--zero-stage"]) return stage.integer(0, 3);
  const bool distributed = flags.has("--use-distributed-optimizer");
  if (flags.has("--use-torch-fsdp2")) return flags.has("--torch-fsdp2-no-reshard-after-forward") ? 2 : 3;
  if (!flags.has("--use-megatron-fsdp") && !flags.has("--use-custom-fsdp")) return distributed ? 1 : 0;
  flags.is("--ckpt-format", "fsdp_dtensor");
  const Field strategy = flags["--data-parallel-sharding-strategy"];
  if (!strategy) return flags.mentions("--use-megatron-fsdp") ? 3 : 0;
  return static_cast<std::int64_t>(strategy.choice({"no_shard", "optim", "optim_grads", "optim_grads_params"}));
}

Value read_parallel(Settings& flags, bool experts) {
  const std::int64_t tp = degree(flags, "--tensor-model-parallel-size");
  Value parallel = Value::map(
      {{"tp", tp},
       {"pp", degree(flags, "--pipeline-model-parallel-size")},
       {"cp", degree(flags, "--context-parallel-size")},
       {"ep", std::max(degree(flags, "--expert-model-parallel-size"), degree(flags, "--moe-expert-parallel-size"))},
       {"zero", read_zero(flags)},
       {"sequence_parallel", flags.has("--sequence-parallel") && tp > 1},
       {"offload", flags.has("--optimizer-cpu-offload") || flags.has("--cpu-optimizer") ? "optimizer" : "none"}});
  if (flags.mentions("--optimizer-cpu-offload")) {
    flags.has("--overlap-cpu-optimizer-d2h-h2d");
    flags.has("--use-precision-aware-optimizer");
  }
  if (experts) parallel.set("etp", flags["--expert-tensor-parallel-size"].integer_or(tp, 1, limits::kRanks));
  if (flags.has("--use-tp-pp-dp-mapping")) parallel.set("order", "tp-cp-pp-dp");
  return parallel;
}

std::vector<std::int64_t> blocks_of_layout(const Field& layout) {
  std::vector<std::int64_t> blocks = {0};
  for (const char letter : unrolled(layout)) {
    if (letter == '|') blocks.push_back(0);
    blocks.back() += letter == 't' ? 1 : 0;
    if (std::string_view("|tELm,").find(letter) == std::string_view::npos)
      layout.fail("expected E, t, m, L and |, found '{}'", letter);
  }
  return blocks;
}

/// The blocks of each stage.
std::vector<std::int64_t> read_stages(Settings& flags, std::int64_t layers, std::int64_t pp) {
  if (const Field layout = flags["--pipeline-model-parallel-layout"]) return blocks_of_layout(layout);
  if (const std::string pattern = hybrid_pattern(flags); pattern.find('|') != std::string::npos) {
    std::vector<std::int64_t> blocks;
    for (const std::string_view stage : split(pattern, '|')) blocks.push_back(std::ssize(stage));
    return blocks;
  }
  const bool embeddings = flags["--pp-partition-method"].text_or("").find("embedding") != std::string::npos;
  const std::int64_t front = flags.has("--account-for-embedding-in-pipeline-split") || embeddings ? 1 : 0;
  const std::int64_t back = flags.has("--account-for-loss-in-pipeline-split") || embeddings ? 1 : 0;
  const Field size = flags["--num-layers-per-virtual-pipeline-stage"];
  const std::int64_t given = flags["--virtual-pipeline-model-parallel-size"].integer_or(1, 1, kMostLayers);
  const std::int64_t chunks = size ? std::max<std::int64_t>(1, (layers + front + back) / pp / size.integer(1))
                                   : flags["--num-virtual-stages-per-pipeline-rank"].integer_or(given, 1, kMostLayers);
  if (pp * chunks > layers + 2) flags["--num-layers"].fail("{} layers are too few for {} stages", layers, pp * chunks);
  const Field first = flags["--decoder-first-pipeline-num-layers"], last = flags["--decoder-last-pipeline-num-layers"];
  const std::int64_t in_first = first.integer_or(0, 0, layers), in_last = last.integer_or(0, 0, layers);
  const std::int64_t others = std::max<std::int64_t>(1, pp - (first ? 1 : 0) - (last ? 1 : 0));
  std::vector<std::int64_t> blocks;
  std::int64_t total = -front - back;
  for (std::int64_t stage = 0; stage < pp * chunks; ++stage) {
    const std::int64_t rank = stage % pp;
    const std::int64_t of_rank = first && rank == 0       ? in_first
                                 : last && rank == pp - 1 ? in_last
                                                          : (layers + front + back - in_first - in_last) / others;
    total += blocks.emplace_back(of_rank / chunks);
  }
  // DeepSpeed's pipeline takes unequal stages.
  for (std::size_t stage = 0; flags.mentions("--deepspeed") && total < layers && stage < blocks.size(); ++total)
    ++blocks[stage++];
  if (total != layers) flags["--num-layers"].fail("{} layers do not divide into {} stages", layers, pp * chunks);
  blocks.front() -= front;
  blocks.back() -= back;
  return blocks;
}

Value read_pipeline(Settings& flags, std::int64_t layers, std::int64_t pp) {
  const std::vector<std::int64_t> blocks = read_stages(flags, layers, pp);
  const std::int64_t chunks = std::ssize(blocks) / pp;
  Value pipeline = Value::map({{"schedule", chunks > 1 ? "interleaved" : "1f1b"}});
  if (chunks > 1) pipeline.set("chunks", chunks);
  if (std::ssize(blocks) % pp != 0 || std::count(blocks.begin(), blocks.end(), blocks.front()) != std::ssize(blocks))
    pipeline.set("split_spec", Value::list(blocks));
  return pipeline;
}

/// Megatron-DeepSpeed may have its ZeRO stage and its offload in the JSON file alone.
void follow_deepspeed_config(Settings& flags, const Source& source, Imported& imported) {
  if (!flags.mentions("--deepspeed-config")) return;
  const std::string name = flags["--deepspeed-config"].text_or("");
  const std::optional<std::string> path = find_beside(source.folder, name);
  if (!path) {
    imported.notes.push_back(fmt::format("{} is not there, so the flags alone give ZeRO's stage and offload.", name));
    return;
  }
  const Value zero =
      import_deepspeed(read_text_file(*path), {*path}, std::nullopt, imported.job["model"]).job["parallel"];
  for (const char* key : {"zero", "offload"}) imported.job.find("parallel")->set(key, zero[key]);
}

std::int64_t fewest_gpus(const Value& parallel, std::int64_t replica) {
  const std::int64_t for_experts = parallel["ep"].integer() * parallel["etp"].integer() * parallel["pp"].integer();
  return for_experts > 0 ? std::lcm(replica, std::min<std::int64_t>(for_experts, limits::kRanks)) : replica;
}

void read_job(Launch& launch, const Source& source, const Value& given_model, Imported& imported) {
  Settings& flags = launch.flags;
  const Value model = is_whole_model(given_model) ? given_model : read_megatron_model(flags, imported.notes);
  const Network network = read_network(Field(model, "model"));
  Value parallel = read_parallel(flags, network.experts() > 0);
  const std::int64_t pp = parallel["pp"].integer(), cp = parallel["cp"].integer();
  const std::int64_t replica = parallel["tp"].integer() * pp * cp;
  if (replica > limits::kRanks)
    throw InputError("{}: tp x pp x cp is past the limit of {}", source.name, limits::kRanks);
  const std::int64_t gpus = launch.ranks ? *launch.ranks : assume_gpus(fewest_gpus(parallel, replica), imported.notes);
  const std::int64_t dp = std::max<std::int64_t>(1, gpus / replica);
  if (const std::int64_t copies = degree(flags, "--num-distributed-optimizer-instances"); copies > 1)
    parallel.set("shard", dp * cp / copies);

  const std::int64_t micro = flags["--micro-batch-size"].integer(1, limits::kRanks);
  const std::int64_t global = flags["--global-batch-size"].integer_or(micro * dp, 1);
  const std::int64_t seq = flags["--seq-length"].integer(1);
  Value& job = imported.job = Value::map({{"kind", "train"},
                                          {"model", model},
                                          {"framework", ""},
                                          {"gpus", gpus},
                                          {"batch", Value::map({{"global", global}, {"micro", micro}, {"seq", seq}})},
                                          {"parallel", parallel}});
  if (const std::int64_t mtp = flags["--mtp-num-layers"].integer_or(0); mtp > 0) job.set("mtp", mtp);
  if (pp > 1) job.set("pipeline", read_pipeline(flags, network.blocks(), pp));
  follow_deepspeed_config(flags, source, imported);
  read_step_flags(launch, network.experts() > 0, imported);
  const double sequences =
      flags["--train-samples"].number_or(flags["--train-iters"].number_or(0) * static_cast<double>(global));
  if (sequences > 0) job.set("budget", Value::map({{"tokens", sequences * static_cast<double>(seq)}}));
}

/// The other programs of Megatron-LM build other networks from the same flags.
void refuse_other_programs(const Word& program, bool has_pattern, const Source& source) {
  if (has_pattern) return;
  for (const std::string_view kind : {"mamba", "hybrid", "bert", "t5", "vlm", "retro", "ict", "vision"}) {
    if (program.text.find(fmt::format("pretrain_{}", kind)) == std::string::npos) continue;
    throw InputError("{}:{}: {} builds a network that we do not read from flags; model=config.json gives it",
                     source.name, program.line, program.text);
  }
}

}  // namespace

Imported import_megatron(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                         const Value& model, const ScriptInputs& inputs) {
  Launch launch = read_launch(text, source, inputs, "--hidden-size");
  Settings& flags = launch.flags;
  Imported imported{.notes = launch.assumptions};
  if (!launch.unknown.empty()) {
    imported.notes.push_back(fmt::format("The script does not set {}, so any flags in there are left out.",
                                         join({launch.unknown.begin(), launch.unknown.end()}, ", ")));
  }
  const std::string assumed = launch.assumptions.empty() ? "" : ". " + join(launch.assumptions, " ");
  if (flags.empty()) throw InputError("{}: has no Megatron arguments, such as --num-layers 32{}", source.name, assumed);
  if (gpus) launch.ranks = gpus;
  if (is_whole_model(model)) {
    imported.notes.emplace_back("The model is the one given, so the script's flags for the network are not read.");
  } else {
    refuse_other_programs(launch.program,
                          flags.mentions("--hybrid-layer-pattern") || flags.mentions("--hybrid-override-pattern"),
                          source);
  }
  try {
    read_job(launch, source, model, imported);
  } catch (const FieldError& error) {
    if (!error.key.starts_with("--")) throw;
    const Field flag = flags[error.key];
    const std::string& value = flag.value().text();
    if (value.starts_with("$(")) flag.fail("its value is known only when the script runs; write it out" + assumed);
    if (is_unknown(value) && parse_integer(value.substr(1)))
      flag.fail("{} is not given; put the script's arguments after its name{}", value, assumed);
    if (is_unknown(value)) flag.fail("{} is not set in the script; --env NAME=VALUE sets it{}", value, assumed);
    if (!flag && !assumed.empty()) flag.fail(error.cause + assumed);
    throw;
  }
  imported.not_modelled = flags.unread();
  return imported;
}

}  // namespace meshwright
