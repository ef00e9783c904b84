#include "model/frameworks/import.h"

#include <cmath>

#include "model/base/document.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/frameworks/common/settings.h"
#include "model/frameworks/deepspeed/stage3_keys.h"
#include "model/nn/network.h"

namespace meshwright {
namespace {

using namespace exchange;

/// What transformers' Trainer puts for "auto" without being told more.
Value trainer_defaults(std::int64_t hidden) {
  Value defaults = Value::map({{"gradient_clipping", 1}});
  if (hidden == 0) return defaults;
  defaults.set("zero_optimization.reduce_bucket_size", hidden * hidden);
  defaults.set("zero_optimization.stage3_prefetch_bucket_size", hidden * hidden * 9 / 10);
  defaults.set("zero_optimization.stage3_param_persistence_threshold", 10 * hidden);
  return defaults;
}

/// An "auto" that is not among the defaults counts as absent.
void add_keys(const Value& map, const std::string& prefix, const Value& defaults, Settings& keys,
              std::vector<std::string>& automatic) {
  for (std::size_t i = 0; i < map.size(); ++i) {
    const std::string name = prefix + map.keys()[i];
    const Value& value = map.items()[i];
    if (value.is_map()) {
      add_keys(value, name + ".", defaults, keys, automatic);
    } else if (value.is_text() && value.text() == "auto") {
      if (defaults.contains(name)) keys.add(name, defaults[name], name + " = \"auto\"", value.line());
      automatic.push_back(name);
    } else {
      keys.add(name, value, fmt::format("{} = {}", name, to_json(value)), value.line());
    }
  }
}

bool is_offloaded(Settings& keys, const std::string& what) {
  const Field device = keys[fmt::format("zero_optimization.offload_{}.device", what)];
  if (device && device.choice({"none", "cpu", "nvme"}) == 2) device.fail("we model offload to the host's memory alone");
  keys.has(fmt::format("zero_optimization.offload_{}.pin_memory", what));
  return device && device.text() == "cpu";
}

Value read_parallel(Settings& keys) {
  const std::int64_t zero = keys["zero_optimization.stage"].integer_or(0, 0, 3);
  const bool optimizer = is_offloaded(keys, "optimizer") || keys["zero_optimization.cpu_offload"].flag_or(false);
  const bool parameters = is_offloaded(keys, "param") && zero == 3;
  Value parallel = Value::map(
      {{"tp", std::max<std::int64_t>(1, keys["tensor_parallel.autotp_size"].integer_or(1, 0, limits::kRanks))},
       {"zero", zero},
       {"offload", parameters              ? "parameters"
                   : optimizer && zero > 0 ? "optimizer"
                                           : "none"}});
  if (const std::int64_t cp = keys["sequence_parallel_size"].integer_or(1, 1, limits::kRanks); cp > 1) {
    parallel.set("cp", cp);
    parallel.set("cp_comm", "all_to_all");
  }
  return parallel;
}

/// Any two of its three sizes, with the ranks, give the third.
void read_batch(Settings& keys, std::optional<std::int64_t> gpus, Imported& imported) {
  const Field parallel(imported.job["parallel"]);
  const std::int64_t replica = parallel["tp"].integer() * parallel["cp"].integer_or(1), most = std::int64_t{1} << 20;
  const std::int64_t global = keys["train_batch_size"].integer_or(0, 1, most * most);
  std::int64_t micro = keys["train_micro_batch_size_per_gpu"].integer_or(0, 1, most);
  const std::int64_t passes = keys["gradient_accumulation_steps"].integer_or(0, 1, most);
  if (!gpus && global > 0 && micro > 0 && passes > 0)
    gpus = std::max<std::int64_t>(1, global / (micro * passes)) * replica;
  if (!gpus) gpus = assume_gpus(replica, imported.notes);
  const std::int64_t dp = std::max<std::int64_t>(1, *gpus / replica);
  if (global > 0 && micro > 0 && passes > 0 && global != micro * passes * dp)
    keys["train_batch_size"].fail("{} is not {} a microbatch x {} steps x {} ranks", global, micro, passes, dp);
  if (micro == 0) micro = std::max<std::int64_t>(1, global / dp / std::max<std::int64_t>(1, passes));
  imported.job.set("gpus", *gpus);
  imported.job.set(
      "batch",
      Value::map({{"global", global > 0 ? global : micro * dp * std::max<std::int64_t>(1, passes)}, {"micro", micro}}));
}

Value read_profile(Settings& keys, std::int64_t zero, std::int64_t element_bytes) {
  const Value name("deepspeed");
  const Framework usual = read_framework(Field(name), name.text());
  Value profile = Value::map({{"preset", name}});
  const auto follow = [&](std::string_view key, auto given, auto presumed) {
    if (given != presumed) profile.set(key, given);
  };
  if (zero > 0)
    follow("overlap_reduce", keys["zero_optimization.overlap_comm"].flag_or(zero == 3), usual.overlap_reduce);
  if (const Field elements = keys["zero_optimization.reduce_bucket_size"])
    follow("bucket_bytes", elements.integer(1, std::int64_t{1} << 42) * element_bytes, usual.bucket_bytes);
  for (const Stage3Key& key : kStage3Keys) {
    if (const Field given = keys[fmt::format("zero_optimization.{}", key.theirs)])
      follow(key.ours, given.integer(0, std::int64_t{1} << 50), usual.*key.member);
  }
  follow("fp32_gradients", keys.is("data_types.grad_accum_dtype", "fp32"), usual.fp32_gradients);
  return profile.size() == 1 ? name : profile;
}

Value read_optimizer(Settings& keys, bool fp16) {
  Value optimizer = Value::map({{"clip", keys["gradient_clipping"].number_or(0)}});
  const std::string type = keys.mentions("optimizer.type") ? lower(keys["optimizer.type"].text()) : "adamw";
  if (type == "muon") optimizer.set("kind", "muon");
  if (type != "muon" && type.find("adam") == std::string::npos)
    keys["optimizer.type"].fail("we model Adam, AdamW and Muon");
  for (const char* key : {"lr", "betas", "eps", "weight_decay"}) {
    if (const Field given = keys[fmt::format("optimizer.params.{}", key)]) optimizer.set(key, given.value());
  }
  if (!fp16) return optimizer;
  const double fixed = keys["fp16.loss_scale"].number_or(0);
  optimizer.set(
      "loss_scale",
      fixed > 0 ? fixed : std::exp2(static_cast<double>(keys["fp16.initial_scale_power"].integer_or(16, 0, 64))));
  optimizer.set("loss_scale_interval", fixed > 0 ? 0 : keys["fp16.loss_scale_window"].integer_or(1000));
  return optimizer;
}

}  // namespace

Imported import_deepspeed(std::string_view text, const Source& source, std::optional<std::int64_t> gpus,
                          const Value& model) {
  const Value config = parse_document(text, source);
  if (!config.is_map()) throw InputError("{}: is not a DeepSpeed configuration, which is a JSON object", source.name);
  Settings keys(source);
  std::vector<std::string> automatic;
  add_keys(config, "", trainer_defaults(is_whole_model(model) ? read_network(Field(model, "model")).hidden : 0), keys,
           automatic);
  if (!keys.mentions("train_batch_size") && !config.contains("zero_optimization") &&
      !config.contains("train_micro_batch_size_per_gpu"))
    throw InputError("{}: has neither zero_optimization nor a batch size, so it is no DeepSpeed configuration",
                     source.name);
  if (!is_whole_model(model))
    throw InputError("{}: DeepSpeed's JSON names no model; give model=PRESET, or model=config.json", source.name);

  Imported imported{
      .notes = {
          "The file has no sequence length, recomputation or LoRA: batch.seq=N, recompute=full and lora set them."}};
  if (!automatic.empty())
    imported.notes.push_back(
        fmt::format("These are \"auto\", so the job has the defaults of transformers' Trainer or ours, and bf16: {}.",
                    join(automatic, ", ")));
  const bool fp16 = keys["fp16.enabled"].flag_or(false);
  const bool open = config["bf16"]["enabled"].text() == "auto" || config["fp16"]["enabled"].text() == "auto";
  const bool bf16 = keys["bf16.enabled"].flag_or(keys["bfloat16.enabled"].flag_or(open));
  const Value parallel = read_parallel(keys);
  imported.job = Value::map({{"kind", "train"},
                             {"model", model},
                             {"framework", read_profile(keys, parallel["zero"].integer(), fp16 || bf16 ? 2 : 4)},
                             {"parallel", parallel},
                             {"precision", fp16   ? "fp16"
                                           : bf16 ? "bf16"
                                                  : "fp32"},
                             {"optimizer", read_optimizer(keys, fp16)}});
  read_batch(keys, gpus, imported);
  imported.not_modelled = keys.unread();
  return imported;
}

}  // namespace meshwright
