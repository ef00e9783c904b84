#include "model/frameworks/import.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/megatron/model_flags.h"
#include "model/frameworks/shell/words.h"
#include "model/training/job/train_job.h"

namespace meshwright {
namespace {

using namespace exchange;

bool is_flag(const Word& word) { return word.text.starts_with("--") && word.text.size() > 2; }

const std::set<std::string> kMeetingFlags = {"--rdzv-backend", "--rdzv-endpoint", "--rdzv-id",
                                             "--master-addr",  "--master-port",   "--node-rank"};

/// Starts with a variable that is not set, or with a command's output. "$@" is not: it is empty.
bool is_unknown(const std::string& text) {
  return text.size() > 1 && text[0] == '$' && text[1] != '@' && text[1] != '*';
}

/// `unknown` gains the words that could hide further flags.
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
      return text.ends_with(".py") || text.starts_with("$@") || text == "$" || text.find('>') != std::string::npos;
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

/// The flags of the commands that start Python or are nothing but flags; failing those, of the variables.
Settings read_flags(const ShellScript& script, const Source& source, std::vector<std::string>& notes) {
  Settings flags(source);
  std::set<std::string> unknown;
  for (const std::vector<Word>& command : script.commands) {
    const bool starts_python = std::any_of(command.begin(), command.end(), [](const Word& word) {
      return word.text.ends_with(".py") || word.text == "torchrun" || word.text == "--num-layers";
    });
    if (!command.empty() && command.front().text != "echo" && (starts_python || is_flag(command.front())))
      add_flags(command, flags, unknown);
  }
  if (!flags.mentions("--num-layers")) {
    for (const std::vector<Word>& value : script.variables) {
      if (std::any_of(value.begin(), value.end(), is_flag)) add_flags(value, flags, unknown);
    }
  }
  if (!unknown.empty())
    notes.push_back(fmt::format("The script does not set {}, so any flags in there are left out.",
                                join({unknown.begin(), unknown.end()}, ", ")));
  return flags;
}

/// The options of #SBATCH lines, by their long names.
Settings read_batch_options(std::string_view text, const Source& source) {
  Settings options(source);
  std::set<std::string> unknown;
  for (std::string_view line : split(text, '\n')) {
    if (!line.starts_with("#SBATCH")) continue;
    line.remove_prefix(1);
    std::vector<Word> words;
    for (const std::string_view word : split(line.substr(0, line.find('#')), ' ')) {
      const bool is_short = word.starts_with("-N") || word.starts_with("-G");
      if (is_short) words.push_back({word[1] == 'N' ? "--nodes" : "--gpus"});
      if (const std::string_view value = word.substr(is_short ? 2 : 0); !value.empty())
        words.push_back({std::string(value)});
    }
    add_flags(words, options, unknown);
  }
  return options;
}

std::int64_t degree(Settings& flags, const std::string& name) { return flags[name].integer_or(1, 1, limits::kRanks); }

/// From the first of the flags that gives one: 8, or gpu:h100:8.
std::optional<std::int64_t> count_of(Settings& flags, std::initializer_list<const char*> names) {
  std::optional<std::int64_t> count;
  for (const std::string_view name : names) {
    std::string text = flags[std::string(name)].text_or("");
    text = text.substr(0, text.find_first_of(" ,"));
    if (name == "--gres" && !text.starts_with("gpu")) continue;
    const std::optional<std::int64_t> number =
        parse_integer(name == "--nnodes" ? text : text.substr(text.rfind(':') + 1));
    if (!count && number > 0 && number <= limits::kRanks) count = number;
  }
  return count;
}

/// The launcher's word goes before Slurm's.
std::optional<std::int64_t> launched_ranks(Settings& flags, Settings batch) {
  for (const std::string& name : kMeetingFlags) flags.has(name);
  std::optional<std::int64_t> nodes = count_of(flags, {"--nnodes", "--num-nodes", "--nodes"});
  std::optional<std::int64_t> per_node =
      count_of(flags, {"--nproc-per-node", "--num-gpus", "--gpus-per-node", "--gres"});
  const bool many = flags.mentions("--nnodes") || flags.mentions("--num-nodes") || flags.mentions("--hostfile");
  if (!nodes && !many && flags.mentions("--nproc-per-node")) nodes = 1;
  if (!nodes) nodes = count_of(batch, {"--nodes"});
  if (!per_node) per_node = count_of(batch, {"--gpus-per-node", "--gres", "--ntasks-per-node"});
  if (!per_node) return count_of(batch, {"--gpus"});
  return nodes || !many ? std::optional(nodes.value_or(1) * *per_node) : std::nullopt;
}

std::int64_t read_zero(Settings& flags) {
  if (const Field stage = flags["--zero-stage"]) return stage.integer(0, 3);
  const bool distributed = flags.has("--use-distributed-optimizer");
  if (flags.has("--use-torch-fsdp2")) return flags.has("--torch-fsdp2-no-reshard-after-forward") ? 2 : 3;
  if (!flags.has("--use-megatron-fsdp") && !flags.has("--use-custom-fsdp")) return distributed ? 1 : 0;
  flags.is("--ckpt-format", "fsdp_dtensor");
  const Field strategy = flags["--data-parallel-sharding-strategy"];
  return strategy
             ? static_cast<std::int64_t>(strategy.choice({"no_shard", "optim", "optim_grads", "optim_grads_params"}))
             : 0;
}

Value read_parallel(Settings& flags) {
  const std::int64_t tp = degree(flags, "--tensor-model-parallel-size");
  Value parallel = Value::map(
      {{"tp", tp},
       {"pp", degree(flags, "--pipeline-model-parallel-size")},
       {"cp", degree(flags, "--context-parallel-size")},
       {"ep", degree(flags, "--expert-model-parallel-size")},
       {"zero", read_zero(flags)},
       {"sequence_parallel", flags.has("--sequence-parallel") && tp > 1},
       {"offload", flags.has("--optimizer-cpu-offload") || flags.has("--cpu-optimizer") ? "optimizer" : "none"}});
  if (flags.mentions("--optimizer-cpu-offload")) {
    flags.has("--overlap-cpu-optimizer-d2h-h2d");
    flags.has("--use-precision-aware-optimizer");
  }
  if (flags.mentions("--num-experts"))
    parallel.set("etp", flags["--expert-tensor-parallel-size"].integer_or(tp, 1, limits::kRanks));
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
std::vector<std::int64_t> read_stages(Settings& flags, std::int64_t pp) {
  if (const Field layout = flags["--pipeline-model-parallel-layout"]) return blocks_of_layout(layout);
  const std::int64_t layers = flags["--num-layers"].integer(1, kMostLayers);
  const std::int64_t front = flags.has("--account-for-embedding-in-pipeline-split") ? 1 : 0;
  const std::int64_t back = flags.has("--account-for-loss-in-pipeline-split") ? 1 : 0;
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
  if (total != layers) flags["--num-layers"].fail("{} layers do not divide into {} stages", layers, pp * chunks);
  blocks.front() -= front;
  blocks.back() -= back;
  return blocks;
}

Value read_pipeline(Settings& flags, std::int64_t pp) {
  const std::vector<std::int64_t> blocks = read_stages(flags, pp);
  const std::int64_t chunks = std::ssize(blocks) / pp;
  Value pipeline = Value::map({{"schedule", chunks > 1 ? "interleaved" : "1f1b"}});
  if (chunks > 1) pipeline.set("chunks", chunks);
  if (std::ssize(blocks) % pp != 0 || std::count(blocks.begin(), blocks.end(), blocks.front()) != std::ssize(blocks))
    pipeline.set("split_spec", Value::list(blocks));
  return pipeline;
}

Value read_recompute(Settings& flags, bool fused, std::vector<std::string>& notes) {
  const Field granularity = flags["--recompute-granularity"];
  if (flags.has("--recompute-activations") || (granularity && granularity.choice({"full", "selective"}) == 1)) {
    const bool norms =
        flags.is("--recompute-modules", "layernorm") || flags.is("--recompute-modules", "layernorm moe_act");
    flags.is("--recompute-modules", "core_attn");
    if (fused && !norms)
      notes.emplace_back(
          "With fused attention, `selective` stands for --recompute-modules layernorm; core_attn saves nothing.");
    return "selective";
  }
  if (!granularity && !flags.has("--checkpoint-activations")) return "none";
  if (flags.is("--recompute-method", "block"))
    return Value::map({{"layers", flags["--recompute-num-layers"].integer(0, kMostLayers)}});
  flags.is("--recompute-method", "uniform");
  flags.is("--recompute-num-layers", "1");
  return "full";
}

/// The profile, less the overlap that the flags do not ask for.
Value read_profile(Settings& flags, const Value& parallel) {
  if (flags.has("--deepspeed") || flags.mentions("--zero-stage")) return "megatron-deepspeed";
  const Value name(flags.has("--use-legacy-models") ? "megatron-lm" : "megatron-core");
  const Framework usual = read_framework(Field(name), name.text());
  Value profile = Value::map({{"preset", name}});
  const auto follow = [&](std::string_view key, bool given, bool presumed, bool matters) {
    if (matters && given != presumed) profile.set(key, given);
  };
  follow("overlap_reduce", flags.has("--overlap-grad-reduce"), usual.overlap_reduce, true);
  follow("overlap_gather", flags.has("--overlap-param-gather"), usual.overlap_gather, parallel["zero"].integer() > 0);
  const bool wide = flags.has("--accumulate-allreduce-grads-in-fp32") || !flags.mentions("--fp16");
  follow("fp32_gradients", !flags.has("--grad-reduce-in-bf16") && wide, usual.fp32_gradients, true);
  follow("fused_accumulation", !flags.has("--no-gradient-accumulation-fusion"), usual.fused_accumulation, true);
  if (!flags.has("--tp-comm-overlap") && parallel["sequence_parallel"].flag() && usual.tensor_pipelining > 0)
    profile.set("tensor_pipelining", 0);
  return profile.size() == 1 ? name : profile;
}

Value read_optimizer(Settings& flags) {
  flags.is("--optimizer", "adam");
  Value optimizer = Value::map(
      {{"lr", flags["--lr"].number_or(Optimizer().lr)},
       {"betas", Value::list(std::array{flags["--adam-beta1"].number_or(0.9), flags["--adam-beta2"].number_or(0.999)})},
       {"eps", flags["--adam-eps"].number_or(1e-8)},
       {"weight_decay", flags["--weight-decay"].number_or(0.01)},
       {"clip", flags["--clip-grad"].number_or(1)}});
  if (!flags.mentions("--fp16")) return optimizer;
  const Field fixed = flags["--loss-scale"];
  optimizer.set("loss_scale", fixed ? fixed.number() : flags["--initial-loss-scale"].number_or(0x1p32));
  optimizer.set("loss_scale_interval", fixed ? 0 : flags["--loss-scale-window"].integer_or(1000));
  return optimizer;
}

std::string read_precision(Settings& flags) {
  const bool fp16 = flags.has("--fp16"), bf16 = flags.has("--bf16");
  flags.is("--fp8-recipe", "tensorwise");
  return flags.has("--fp8-format") ? "fp8" : fp16 ? "fp16" : bf16 ? "bf16" : "fp32";
}

bool has_fused_attention(Settings& flags) {
  const bool asked = flags.has("--use-flash-attn") || flags.has("--use-flash-attn-v2");
  if (const Field backend = flags["--attention-backend"])
    return backend.choice({"unfused", "local", "flash", "fused", "auto"}) >= 2;
  flags.is("--transformer-impl", "transformer_engine");
  if (flags.mentions("--deepspeed")) return asked;
  return asked || !(flags.is("--transformer-impl", "local") || flags.mentions("--use-legacy-models"));
}

void read_job(Settings& flags, const Source& source, std::optional<std::int64_t> gpus, Imported& imported) {
  const Value model = read_megatron_model(flags, imported.notes);
  Value parallel = read_parallel(flags);
  const std::int64_t pp = parallel["pp"].integer(), cp = parallel["cp"].integer();
  const std::int64_t replica = parallel["tp"].integer() * pp * cp;
  if (replica > limits::kRanks)
    throw InputError("{}: tp x pp x cp is past the limit of {}", source.name, limits::kRanks);
  if (!gpus) {
    const std::int64_t for_experts = parallel["ep"].integer() * parallel["etp"].integer() * pp;
    gpus =
        assume_gpus(for_experts > 0 ? std::lcm(replica, std::min<std::int64_t>(for_experts, limits::kRanks)) : replica,
                    imported.notes);
  }
  const std::int64_t dp = std::max<std::int64_t>(1, *gpus / replica);
  if (const std::int64_t copies = degree(flags, "--num-distributed-optimizer-instances"); copies > 1)
    parallel.set("shard", dp * cp / copies);

  const std::int64_t micro = flags["--micro-batch-size"].integer(1, limits::kRanks);
  const std::int64_t global = flags["--global-batch-size"].integer_or(micro * dp, 1);
  const std::int64_t seq = flags["--seq-length"].integer(1);
  const Value pipeline = pp > 1 ? read_pipeline(flags, pp) : Value();
  const bool fused = has_fused_attention(flags);
  Value& job = imported.job = Value::map({{"kind", "train"},
                                          {"model", model},
                                          {"framework", read_profile(flags, parallel)},
                                          {"gpus", *gpus},
                                          {"batch", Value::map({{"global", global}, {"micro", micro}, {"seq", seq}})},
                                          {"parallel", parallel}});
  if (pp > 1) job.set("pipeline", pipeline);
  job.set("recompute", read_recompute(flags, fused, imported.notes));
  job.set("attention", fused ? "flash" : "unfused");
  job.set("precision", read_precision(flags));
  job.set("optimizer", read_optimizer(flags));
  const double sequences =
      flags["--train-samples"].number_or(flags["--train-iters"].number_or(0) * static_cast<double>(global));
  if (sequences > 0) job.set("budget", Value::map({{"tokens", sequences * static_cast<double>(seq)}}));
}

}  // namespace

Imported import_megatron(std::string_view text, const Source& source, std::optional<std::int64_t> gpus) {
  const ShellScript script = read_shell_script(text, source.name);
  Imported imported{.notes = script.assumptions};
  Settings flags = read_flags(script, source, imported.notes);
  const std::string assumed = script.assumptions.empty() ? "" : ". " + join(script.assumptions, " ");
  if (flags.empty()) throw InputError("{}: has no Megatron arguments, such as --num-layers 32{}", source.name, assumed);
  try {
    const std::optional<std::int64_t> launched = launched_ranks(flags, read_batch_options(text, source));
    read_job(flags, source, gpus ? gpus : launched, imported);
  } catch (const FieldError& error) {
    const Field flag = flags[error.key];
    const std::string& value = flag.value().text();
    if (value.starts_with("$(")) flag.fail("its value is known only when the script runs; write it out" + assumed);
    if (is_unknown(value)) flag.fail("{} is not set in the script; set it at the top{}", value, assumed);
    if (!flag && !assumed.empty()) flag.fail(error.cause + assumed);
    throw;
  }
  imported.not_modelled = flags.unread();
  return imported;
}

}  // namespace meshwright
