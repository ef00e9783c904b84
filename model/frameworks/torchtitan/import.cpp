#define TOML_HEADER_ONLY 0
#include "model/frameworks/import.h"

#include <toml++/toml.h>

#include <algorithm>
#include <cmath>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/common/settings.h"
#include "model/frameworks/torchtitan/own_sizes.h"
#include "model/frameworks/torchtitan/recipe_keys.h"
#include "model/nn/network.h"

namespace meshwright {
namespace {

using namespace exchange;

Value value_of(const toml::node& node) {
  if (const toml::array* items = node.as_array()) {
    Value list = Value::list();
    for (const toml::node& item : *items) list.push(value_of(item));
    return list;
  }
  if (node.is_boolean()) return node.value_or(false);
  if (node.is_integer()) return node.value_or(std::int64_t{0});
  if (node.is_floating_point()) return node.value_or(0.0);
  return node.value_or(std::string("..."));
}

/// Older versions kept the degrees under [training] and [experimental].
std::string present_name(const std::string& name) {
  if (name == "training.batch_size") return "training.local_batch_size";
  if (name == "training.data_parallel_degree") return "parallelism.data_parallel_shard_degree";
  const std::string key = name.substr(name.find('.') + 1);
  const bool moved = (name.starts_with("training.") || name.starts_with("experimental.")) &&
                     (key.find("_parallel_") != std::string::npos || key == "fsdp_reshard_after_forward");
  return moved ? "parallelism." + key : name;
}

void add_keys(const toml::table& table, const std::string& prefix, Settings& keys) {
  for (const auto& [key, node] : table) {
    const std::string name = prefix + std::string(key.str());
    if (const toml::table* inner = node.as_table()) {
      add_keys(*inner, name + ".", keys);
      continue;
    }
    const Value value = value_of(node);
    keys.add(present_name(name), value, fmt::format("{} = {}", name, to_json(value)),
             static_cast<int>(node.source().begin.line));
  }
}

Settings read_keys(std::string_view text, const Source& source) {
  // The parser goes a level deeper for each dot of a key, without a limit of its own.
  for (const std::string_view line : split(text, '\n')) {
    const std::string_view key = line.substr(0, std::min(line.find('='), line.find('#')));
    if (!key.starts_with('"') && std::count(key.begin(), key.end(), '.') > limits::kNesting)
      throw InputError("{}: a key is nested too deeply", source.name);
  }
  Settings keys(source);
  try {
    add_keys(toml::parse(text), "", keys);
  } catch (const toml::parse_error& error) {
    throw InputError("{}:{}: not valid TOML: {}", source.name, error.source().begin.line, error.description());
  }
  if (!keys.mentions("model.flavor")) throw InputError("{}: has no [model] with a name and a flavor", source.name);
  return keys;
}

/// A flavor that the recipe builds itself.
Value read_own_sizes(Settings& keys) {
  torchtitan::OwnSizes sizes{keys["model.name"].choice({"llama3", "qwen3"}) == 0 ? "llama3" : "qwen3", Value::map(),
                             Value::map()};
  for (const std::string_view name : torchtitan::kLayerSizes) {
    if (const Field size = keys[fmt::format("model.{}", name)]) sizes.layers.set(name, size.integer(1));
  }
  sizes.others.set("vocab_size", keys["model.vocab_size"].integer(1));
  sizes.others.set("enable_weight_tying", keys["model.enable_weight_tying"].flag_or(false));
  if (const Field theta = keys["model.theta"]) sizes.others.set("theta", theta.number());
  keys.has("model.flavor");
  return torchtitan::model_of(sizes);
}

Value read_model(Settings& keys, const Value& given) {
  if (is_whole_model(given)) return given;
  if (keys.mentions("model.n_layers")) return read_own_sizes(keys);
  for (const char* key : {"model.vocab_size", "model.enable_weight_tying"}) {
    if (keys.mentions(key)) keys[key].fail("it changes the flavor's network; give model=PRESET, or model=config.json");
  }
  const Value models = *bundled_document("exchange", "torchtitan-models");
  const auto pick = [](const Field& name, const Value& known) -> const Value& {
    try {
      return known.items()[name ? name.choice(known.keys()) : 0];
    } catch (const FieldError& error) {
      name.fail("{} (or give model=PRESET, or model=config.json)", error.cause);
    }
  };
  if (!keys.has("model.flavor"))
    keys["model.flavor"].fail("the recipe names no model; give model=PRESET, or model=config.json");
  Value model = pick(keys["model.flavor"], pick(keys["model.name"], models));
  if (const Field layers = keys["model.layers"]) {
    if (model.is_text()) model = Value::map({{"preset", model}});
    model.set("num_hidden_layers", layers.integer(1));
  }
  return model;
}

std::int64_t degree(Settings& keys, const std::string& axis) {
  return keys[fmt::format("parallelism.{}_degree", axis)].integer_or(1, 1, limits::kRanks);
}

/// Sets the pipeline's keys, and returns the most blocks in a stage.
std::int64_t read_pipeline(Settings& keys, std::int64_t pp, std::int64_t blocks, Value& job) {
  const std::vector<std::string> theirs = {"1F1B",          "GPipe",     "Interleaved1F1B",      "LoopedBFS",
                                           "ZBVZeroBubble", "DualPipeV", "InterleavedZeroBubble"};
  const std::vector<std::string> ours = {"1f1b", "gpipe", "interleaved", "gpipe", "zb-v", "dualpipev", "auto"};
  const Field name = keys["parallelism.pipeline_parallel_schedule"],
              csv = keys["parallelism.pipeline_parallel_schedule_csv"];
  const std::size_t schedule = name ? name.choice(theirs) : 0;
  std::vector<std::int64_t> counts;
  if (const Field parts = keys["parallelism.module_fqns_per_model_part"]) {
    for (const Field& part : parts.items()) {
      const std::vector<Value>& names = part.value().items();
      counts.push_back(std::count_if(names.begin(), names.end(),
                                     [](const Value& module) { return module.text().starts_with("layers."); }));
    }
    if (counts.empty()) parts.fail("lists no stages");
  } else {
    const std::int64_t front = keys["parallelism.pipeline_parallel_first_stage_less_layers"].integer_or(1, 0, blocks);
    const std::int64_t back = keys["parallelism.pipeline_parallel_last_stage_less_layers"].integer_or(1, 0, blocks);
    const std::int64_t slots = blocks + front + back;
    const Field size = keys["parallelism.pipeline_parallel_layers_per_stage"];
    const std::int64_t stages = size ? 1 + (slots - 1) / size.integer(1) : pp * (schedule < 2 ? 1 : 2);
    for (std::int64_t stage = 0; stage < stages; ++stage)
      counts.push_back(slots / stages + (stage < slots % stages ? 1 : 0));
    counts.front() -= front;
    counts.back() -= back;
  }
  job.set("pipeline", Value::map({{"schedule", csv.text_or("").empty() ? ours[schedule] : csv.path()},
                                  {"chunks", std::max<std::int64_t>(1, std::ssize(counts) / pp)},
                                  {"split_spec", Value::list(counts)}}));
  return *std::max_element(counts.begin(), counts.end());
}

Value read_recompute(Settings& keys, std::int64_t blocks_per_stage, std::vector<std::string>& notes) {
  const Field mode = keys["activation_checkpoint.mode"];
  const std::string option = keys["activation_checkpoint.selective_ac_option"].text_or("2");
  const std::size_t kind = mode ? mode.choice({"selective", "full", "none", "memory_budget", "regions"}) : 0;
  if (kind == 1 || kind == 2) return kind == 1 ? "full" : "none";
  if (const std::optional<std::int64_t> period = parse_integer(option); period && kind == 0)
    return *period <= 1 ? Value("full") : Value::map({{"layers", blocks_per_stage / *period}});
  if (kind == 0) return "per_op";
  notes.push_back(fmt::format("We do not model its choice of what to keep; the job has the nearest, `{}`.",
                              kind == 3 ? "per_op" : "selective"));
  return kind == 3 ? "per_op" : "selective";
}

Value read_parallel(Settings& keys, std::optional<std::int64_t> gpus, std::vector<std::string>& notes) {
  const std::int64_t tp = degree(keys, "tensor_parallel"), pp = degree(keys, "pipeline_parallel");
  const std::int64_t cp = degree(keys, "context_parallel"), ep = degree(keys, "expert_parallel");
  const std::int64_t copies = degree(keys, "data_parallel_replicate");
  const Field given = keys["parallelism.data_parallel_shard_degree"];
  if (static_cast<double>(tp * pp) * static_cast<double>(cp * copies) > limits::kRanks)
    given.fail("the degrees make more than {} ranks", limits::kRanks);
  const std::int64_t others = tp * pp * cp * copies;
  std::int64_t shards = given.integer_or(-1, -1, limits::kRanks);
  if (shards < 1) shards = std::max<std::int64_t>(1, (gpus ? *gpus : assume_gpus(others * ep, notes)) / others);
  const Field reshard = keys["parallelism.fsdp_reshard_after_forward"];
  const std::size_t policy = reshard ? reshard.choice({"default", "always", "never"}) : 0;
  const bool offload = keys["training.enable_cpu_offload"].flag_or(false),
             keeps = policy == 2 || (policy == 0 && pp > 1);
  if (offload && policy == 2)
    notes.emplace_back("It keeps weights whole after the forward pass. The job has ZeRO 3, which offload needs.");
  // PyTorch's pipelines keep gradients whole, and reduce them once a step.
  const int kept_stage = pp > 1 ? 1 : 2;
  Value parallel =
      Value::map({{"dp", copies * shards},
                  {"tp", tp},
                  {"pp", pp},
                  {"cp", cp},
                  {"ep", ep},
                  {"zero", offload                          ? 3
                           : shards * cp == 1 && copies > 1 ? 0
                           : keeps                          ? kept_stage
                                                            : 3},
                  {"sequence_parallel", keys["parallelism.enable_sequence_parallel"].flag_or(true) && tp > 1},
                  {"offload", offload ? "parameters" : "none"}});
  if (copies > 1 && shards * cp > 1) parallel.set("shard", shards * cp);
  if (const std::int64_t etp = degree(keys, "expert_tensor_parallel"); ep > 1) parallel.set("etp", etp);
  const Field method = keys["parallelism.context_parallel_rotate_method"];
  const std::size_t comm = method ? method.choice({"allgather", "alltoall", "ulysses"}) : 0;
  if (cp > 1) parallel.set("cp_comm", comm == 0 ? "all_gather" : comm == 1 ? "ring" : "all_to_all");
  return parallel;
}

Value read_optimizer(Settings& keys) {
  keys.is("optimizer.name", "AdamW");
  const Field norm = keys["training.max_norm"], betas = keys["optimizer.betas"];
  const std::array apart{keys["optimizer.beta1"].number_or(0.9), keys["optimizer.beta2"].number_or(0.95)};
  Value optimizer = Value::map({{"lr", keys["optimizer.lr"].number_or(8e-4)},
                                {"betas", betas ? betas.value() : Value::list(apart)},
                                {"eps", keys["optimizer.eps"].number_or(1e-8)},
                                {"weight_decay", keys["optimizer.weight_decay"].number_or(0.1)},
                                {"clip", std::isinf(norm.value().number()) ? 0 : norm.number_or(1)}});
  if (keys.is("optimizer.implementation", "fused_opt_states_bf16") || keys.is("optimizer.moment_dtype", "bfloat16"))
    optimizer.set("moments", "bf16");
  return optimizer;
}

std::string read_precision(Settings& keys) {
  const Field type = keys["training.mixed_precision_param"];
  const bool wide = type && type.choice({"bfloat16", "float32"}) == 1;
  if (const Field named = keys["model.precision"]) return named.text();
  for (const Field& converter : keys["model.converters"].items()) {
    if (converter.text().find("float8") != std::string::npos) return "fp8";
    if (converter.text().ends_with("mx")) return "mxfp8";
    converter.fail("we model float8 and mx converters alone, not '{}'", converter.text());
  }
  if (keys["float8.enable_float8_linear"].flag_or(false)) return "fp8";
  return wide ? "fp32" : "bf16";
}

/// Version 0.4 counts tokens, where earlier ones count sequences.
Value read_batch(Settings& keys, const Value& parallel, std::vector<std::string>& notes) {
  const std::int64_t seq = keys["training.seq_len"].integer_or(2048, 1, 1 << 24), dp = parallel["dp"].integer();
  const bool pipelined = parallel["pp"].integer() > 1;
  std::int64_t micro = keys["parallelism.pipeline_parallel_microbatch_size"].integer_or(1, 1);
  std::int64_t local = keys["training.local_batch_size"].integer_or(8, 1, limits::kRanks);
  std::int64_t global = keys["training.global_batch_size"].integer_or(-1, -1);
  if (!pipelined) micro = local;
  if (const Field tokens = keys["training.num_tokens_per_microbatch_per_dp_rank"]) {
    if (tokens.integer(1, seq * limits::kRanks) % seq != 0)
      tokens.fail("is not a multiple of the context length, {}", seq);
    micro = tokens.integer() / seq;
    local = micro * (pipelined ? keys["parallelism.num_pp_microbatches"].integer_or(1, 1, limits::kRanks) : 1);
    global = keys["training.num_tokens_per_train_step"].integer_or(-1, -1) / seq;
  }
  if (global <= 0) global = local * dp;
  if (pipelined && global > local * dp)
    notes.emplace_back("torchtitan drains its pipeline after each local batch; the job has one pipeline a step.");
  return Value::map({{"global", global}, {"micro", micro}, {"seq", seq}});
}

/// An export of ours says so if it was predicted with the older profile.
Value read_profile(Settings& keys, std::string_view text) {
  const Value name(text.find("# For ") == 0 && text.find("framework: fsdp") < text.find('\n') ? "fsdp" : "torchtitan");
  Value profile = Value::map({{"preset", name}});
  if (keys["parallelism.enable_async_tensor_parallel"].flag_or(false)) profile.set("overlap_tensor", true);
  for (const char* key :
       {"quantize.linear.float8.enable_fsdp_float8_all_gather", "float8.enable_fsdp_float8_all_gather"}) {
    if (keys[key].flag_or(false)) profile.set("fp8_parameters", true);
  }
  if (const Field chunks = keys["loss.num_chunks"]; chunks.integer_or(8) != 8)
    profile.set("loss_chunks", chunks.integer());
  return profile.size() == 1 ? name : profile;
}

void read_kernels(Settings& keys, bool experts, Value& job) {
  const bool enabled = keys["compile.enable"].flag_or(false), older = keys["training.compile"].flag_or(false);
  const auto compiles = [&, parts = keys["compile.components"]](std::string_view part) {
    return enabled &&
           (!parts || std::ranges::any_of(parts.items(), [&](const Field& item) { return item.text() == part; }));
  };
  if (compiles("model") || older) job.set("compile", true);
  if (keys["loss.compiled"].flag_or(false) || compiles("loss")) job.set("loss", "fused");
  if (keys.has("loss.kind")) job.set("loss", "chunked");
  if (!keys["training.disable_cuda_graphs"].flag_or(true)) job.set("cuda_graphs", "full");
  if (const std::int64_t mtp = keys["model.num_mtp_layers"].integer_or(0); mtp > 0) job.set("mtp", mtp);
  if (!experts) return;
  const std::string backend = keys["parallelism.expert_parallel_comm_backend"].text_or("standard");
  job.set("moe",
          Value::map({{"dispatcher", backend == "deepep" || backend == "hybridep" ? backend : "alltoall"},
                      {"routing", keys["debug.moe_force_load_balance"].flag_or(false) ? "balanced" : "dropless"}}));
}

}  // namespace

Imported import_torchtitan(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                           const Value& given_model, const ScriptInputs& inputs) {
  Settings keys = torchtitan::is_recipe(text)
                      ? torchtitan::read_recipe(text, source, inputs.arguments.empty() ? "" : inputs.arguments.front())
                      : read_keys(text, source);
  if (const Field lora = keys["model.lora"])
    lora.fail("we do not read its LoRA; take that out, and give the job a lora key");
  Imported imported;
  const Value model = read_model(keys, given_model), parallel = read_parallel(keys, gpus, imported.notes);
  const std::int64_t pp = parallel["pp"].integer();
  const Value batch = read_batch(keys, parallel, imported.notes);
  Value& job = imported.job = Value::map({{"kind", "train"},
                                          {"model", model},
                                          {"framework", read_profile(keys, text)},
                                          {"batch", batch},
                                          {"parallel", parallel}});
  const Network network = read_network(Field(model, "model"));
  if (!network.is_language_model()) throw InputError("model: torchtitan takes a transformer, not a list of layers");
  const std::int64_t blocks_per_stage = pp > 1 ? read_pipeline(keys, pp, network.blocks(), job) : network.blocks();
  job.set("recompute", read_recompute(keys, blocks_per_stage, imported.notes));
  job.set("precision", read_precision(keys));
  read_kernels(keys, network.experts() > 0, job);
  job.set("optimizer", read_optimizer(keys));
  if (const Field steps = keys["training.steps"])
    job.set("budget", Value::map({{"tokens", steps.number(1) * batch["global"].number() * batch["seq"].number()}}));
  imported.not_modelled = keys.unread();
  return imported;
}

}  // namespace meshwright
