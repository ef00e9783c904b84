#include "model/frameworks/megatron/log.h"

#include <algorithm>
#include <cmath>

#include "model/base/field.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright::exchange {
namespace {

constexpr std::string_view kStart = "- arguments -", kEnd = "- end of arguments -";
constexpr std::string_view kElapsed = "elapsed time per iteration (";

/// The namespace that argparse filled, as Python prints its values.
using Arguments = std::map<std::string, std::string, std::less<>>;

/// Flags that are not named after the argument that they set.
const std::map<std::string_view, std::string_view> kFlags = {{"fp8", "fp8-format"},
                                                             {"fp4", "fp4-format"},
                                                             {"fp8_param", "fp8-param-gather"},
                                                             {"fp4_param", "fp4-param-gather"},
                                                             {"layernorm_epsilon", "norm-epsilon"},
                                                             {"layernorm_zero_centered_gamma", "apply-layernorm-1p"}};
/// Flags that turn an argument off.
const std::map<std::string_view, std::string_view> kNegations = {
    {"add_bias_linear", "disable-bias-linear"},
    {"add_position_embedding", "no-position-embedding"},
    {"gradient_accumulation_fusion", "no-gradient-accumulation-fusion"},
    {"apply_rope_fusion", "no-rope-fusion"},
    {"masked_softmax_fusion", "no-masked-softmax-fusion"},
    {"torch_fsdp2_reshard_after_forward", "torch-fsdp2-no-reshard-after-forward"}};
/// Every argument is printed, so these have values even where the argument that gives them meaning is off.
constexpr std::pair<std::string_view, std::string_view> kNeeds[] = {{"moe_", "num_experts"},
                                                                    {"expert_tensor_parallel_size", "num_experts"},
                                                                    {"fp8_", "fp8"},
                                                                    {"fp4_", "fp4"},
                                                                    {"mamba_", "is_hybrid_model"},
                                                                    {"linear_", "experimental_attention_variant"},
                                                                    {"dsa_", "experimental_attention_variant"},
                                                                    {"mtp_", "mtp_num_layers"},
                                                                    {"cpu_offloading", "cpu_offloading_num_layers"},
                                                                    {"zero_", "deepspeed"},
                                                                    {"recompute_m", "recompute_granularity"},
                                                                    {"kv_lora_rank", "multi_latent_attention"},
                                                                    {"qk_head_dim", "multi_latent_attention"},
                                                                    {"qk_pos_emb_head_dim", "multi_latent_attention"},
                                                                    {"v_head_dim", "multi_latent_attention"}};
/// These differ from one restart to the next, and change nothing in the job.
constexpr std::string_view kIncidental[] = {"load",        "save",       "seed",        "exit_",         "wandb",
                                            "tensorboard", "log_",       "master_",     "path",          "_dir",
                                            "file",        "one_logger", "train_iters", "train_samples", "lr"};

bool is_on(const Arguments& arguments, std::string_view name) {
  const auto found = arguments.find(name);
  if (found == arguments.end()) return false;
  const std::string& value = found->second;
  // Megatron-DeepSpeed gives a dense model one expert.
  if (name == "num_experts" && (value == "1" || value == "[1]")) return false;
  return value != "None" && value != "False" && value != "0" && value != "[]" && !value.empty();
}

/// "['core_attn', 'mlp']" becomes "core_attn mlp", and "AttnBackend.auto" becomes "auto". Nothing for a value that no
/// command line could have given, such as an object's address.
std::optional<std::string> typed_value(std::string value) {
  const auto drop_class = [](std::string_view word) {
    if (word.starts_with('<')) word = word.substr(1, word.find(':') - 1);
    const std::size_t dot = word.find('.');
    const bool member = dot != std::string_view::npos && word.front() >= 'A' && word.front() <= 'Z' &&
                        word.find_first_of("/-", 0) == std::string_view::npos;
    return std::string(word.starts_with("torch.") || member ? word.substr(dot + 1) : word);
  };
  if (value.find(" at 0x") != std::string::npos) return std::nullopt;
  std::erase_if(value, [](char letter) { return letter == '\'' || letter == '"'; });
  if (value.starts_with('[') && value.ends_with(']') && value.find('*') == std::string::npos) {
    std::vector<std::string> items;
    for (const std::string_view item : split(std::string_view(value).substr(1, value.size() - 2), ','))
      items.push_back(drop_class(item));
    value = join(items, " ");
  } else {
    value = drop_class(value);
  }
  if (value.find_first_of("$<>") != std::string::npos || value.ends_with(".py") || value.starts_with("--"))
    return std::nullopt;
  for (const auto& [python, flag] : {std::pair{"float32", "fp32"}, {"bfloat16", "bf16"}, {"float16", "fp16"}}) {
    if (value == python) return flag;
  }
  return value;
}

std::string flag_of(const Arguments& arguments, const std::string& name, const std::string& value) {
  const auto unused = [&](const auto& need) { return name.starts_with(need.first) && !is_on(arguments, need.second); };
  if (std::ranges::any_of(kNeeds, unused) || (name == "num_experts" && !is_on(arguments, name))) return "";
  if (value == "False") return kNegations.contains(name) ? fmt::format(" --{}", kNegations.at(name)) : "";
  const std::optional<std::string> typed = typed_value(value);
  if (value == "None" || !typed || typed->empty()) return "";
  const std::string_view flag = kFlags.contains(name) ? kFlags.at(name) : std::string_view(name);
  return value == "True" ? fmt::format(" --{}", flag) : fmt::format(" --{} '{}'", flag, *typed);
}

/// A script whose errors point at the log's line `line`.
Imported import_arguments(const Arguments& arguments, int line, const Source& source, const Value& given) {
  std::string script = std::string(line - 1, '\n') + "python pretrain_gpt.py";
  for (const auto& [name, value] : arguments) script += flag_of(arguments, name, value);
  // Megatron's own layers were the default until `use_legacy_models` came.
  if (!arguments.contains("use_legacy_models") && !is_on(arguments, "use_mcore_models") &&
      !arguments.contains("deprecated_use_mcore_models") && !is_on(arguments, "deepspeed")) {
    script += " --use-legacy-models";
  }
  std::optional<std::int64_t> gpus;
  if (const auto world = arguments.find("world_size"); world != arguments.end()) gpus = parse_integer(world->second);
  if (gpus && (*gpus < 1 || *gpus > limits::kRanks)) gpus.reset();
  if (const Field count = Field(given)["gpus"]) gpus = count.integer(1, limits::kRanks);
  return import_megatron(script, source, gpus, given["model"]);
}

class Reader {
 public:
  Reader(const Source& source, std::vector<std::string>& notes) : source_(source), notes_(&notes) {}

  void read(std::string_view line, int number) {
    if (line.find(kEnd) != std::string_view::npos) {
      listing_ = false;
    } else if (line.find(kStart) != std::string_view::npos) {
      // The last rank's file may come before the first's.
      if (!starts_.back().arguments.empty()) starts_.emplace_back();
      starts_.back().attempt.line = number;
      listing_ = true;
    } else if (line.find(kElapsed) != std::string_view::npos) {
      read_iteration(line, number);
    } else if (const auto megabytes = number_after(line, "max reserved:"); megabytes && *megabytes < 1e9) {
      std::int64_t& peak = starts_.back().attempt.peak_bytes;
      peak = std::max<std::int64_t>(peak, std::llround(*megabytes * (1 << 20)));
    } else if (const auto vocabulary = count_after(line, "padded vocab (size:")) {
      if (!starts_.back().arguments.empty()) starts_.back().arguments["vocab_size"] = std::to_string(*vocabulary);
    } else if (listing_) {
      read_argument(line);
    }
  }

  std::vector<Attempt> finish() && {
    if (listing_) {
      if (starts_.size() == 1)
        throw InputError("{}:{}: the log is cut off in the list of arguments", source_.name,
                         starts_.back().attempt.line);
      starts_.pop_back();
    }
    std::vector<Attempt> attempts;
    std::int64_t ramping = 0;
    for (Start& start : starts_) {
      const auto batch = start.arguments.find("global_batch_size");
      for (const auto& [step, size] : start.batches) {
        if (batch != start.arguments.end() && parse_integer(batch->second).value_or(size) != size)
          ramping += static_cast<std::int64_t>(start.attempt.reports.erase(step));
      }
      for (const auto& [name, value] : start.arguments) {
        const auto in_name = [&, &key = name](std::string_view part) {
          return key.find(part) != std::string::npos && key.find("offload") == std::string::npos;
        };
        if (std::ranges::none_of(kIncidental, in_name)) start.attempt.settings += flag_of(start.arguments, name, value);
      }
      start.attempt.import = [arguments = std::move(start.arguments), line = std::max(start.attempt.line, 1),
                              source = source_](const Value& given) {
        return import_arguments(arguments, line, source, given);
      };
      attempts.push_back(std::move(start.attempt));
    }
    if (ramping > 0)
      notes_->push_back(fmt::format("Left out {} while the batch size ramped up.", format_count(ramping, "report")));
    return attempts;
  }

 private:
  struct Start {
    Arguments arguments;
    Attempt attempt;
    std::map<std::int64_t, std::int64_t> batches;  // by step
  };

  // "  micro_batch_size ................ 2"
  void read_argument(std::string_view line) {
    const std::size_t dots = line.find(" .");
    if (dots == std::string_view::npos || dots == 0) return;
    const std::size_t value = std::min(line.find_first_not_of('.', dots + 1), line.size());
    const std::size_t name =
        line.find_last_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_", dots - 1) + 1;
    if (name == dots || (value < line.size() && line[value] != ' ')) return;
    starts_.back().arguments[std::string(line.substr(name, dots - name))] = trim(line.substr(value));
  }

  // " iteration   20/ 5000 | consumed samples: 640 | elapsed time per iteration (ms): 1082.6 | ..."
  void read_iteration(std::string_view line, int number) {
    const std::optional<std::int64_t> step = count_after(line, "iteration ");
    const std::optional<double> milliseconds = number_after(line, "iteration (ms):");
    const std::optional<double> seconds = milliseconds ? *milliseconds / 1000 : number_after(line, "iteration (s):");
    // Without the bar, the line may end inside the number.
    if (!step || !seconds || line.find('|', line.find(kElapsed)) == std::string_view::npos) return;
    if (const auto& reports = starts_.back().attempt.reports; !reports.empty() && *step < reports.rbegin()->first)
      starts_.push_back({starts_.back().arguments, {.line = number}});
    starts_.back().attempt.reports[*step].push_back(*seconds);
    if (const auto batch = count_after(line, "global batch size:")) starts_.back().batches[*step] = *batch;
  }

  Source source_;
  std::vector<std::string>* notes_;
  std::vector<Start> starts_{1};
  bool listing_ = false;
};

}  // namespace

bool looks_like_megatron_log(std::string_view text) {
  return text.find(kStart) != std::string_view::npos || text.find(kElapsed) != std::string_view::npos;
}

std::vector<Attempt> read_megatron_log(std::string_view text, const Source& source, std::vector<std::string>& notes) {
  Reader reader(source, notes);
  for_each_log_line(text, [&](std::string_view line, int number) { reader.read(line, number); });
  return std::move(reader).finish();
}

}  // namespace meshwright::exchange
