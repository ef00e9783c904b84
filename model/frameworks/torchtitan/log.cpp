#include "model/frameworks/torchtitan/log.h"

#include <algorithm>
#include <cmath>

#include "model/base/document.h"
#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/job/job.h"

namespace meshwright::exchange {
namespace {

bool has(std::string_view line, std::string_view words) { return line.find(words) != std::string_view::npos; }

/// What one start of the trainer printed.
struct Start {
  int line = 0;
  std::map<std::string, std::int64_t> degrees;
  std::string model, flavor, schedule;
  std::string checkpointing = "none";
  std::int64_t local_batch = 0, global_batch = 0, seq = 0, accumulation = 1, microbatches = 0, stages = 0;
  bool compiled = false, compiled_loss = false, offloaded = false, async_tp = false;
  std::string precision;  // empty for the default
  std::map<std::int64_t, std::vector<double>> tokens_per_s;
  std::int64_t peak_bytes = 0;

  std::int64_t degree(const std::string& axis) const { return degrees.contains(axis) ? degrees.at(axis) : 1; }
  /// Expert parallelism takes its ranks from the other axes.
  double ranks() const {
    double count = 1;
    for (const auto& [axis, size] : degrees) count *= axis == "ep" || axis == "etp" ? 1 : static_cast<double>(size);
    return count;
  }
};

// "Building 2-D device mesh with ['dp_shard', 'tp'], [4, 2]", or "... with parallelism: pp=1, dp_shard=4, ..."
void read_mesh(std::string_view text, Start& start) {
  std::vector<std::string> axes;
  std::vector<std::int64_t> sizes;
  std::string plain(text.substr(text.find(':') + 1));
  std::ranges::replace_if(
      plain,
      [](char letter) {
        return has("[](),='\"", {&letter, 1});
      },
      ' ');
  for (const std::string_view word : split(plain, ' ')) {
    if (const auto size = parse_integer(word)) {
      sizes.push_back(std::clamp<std::int64_t>(*size, 1, limits::kRanks));
    } else if (!word.empty()) {
      axes.emplace_back(word == "dp" ? "dp_shard" : word);
    }
  }
  if (axes.size() != sizes.size()) return;
  start.degrees = {{"dp_shard", 1}};
  for (std::size_t i = 0; i < axes.size(); ++i) start.degrees[axes[i]] = sizes[i];
  // In 2025 the experts' share of the shards was an axis of its own.
  if (!start.degrees.contains("dp_shard_in_ep") && !start.degrees.contains("dp_shard_mod_ep")) return;
  start.degrees["ep"] = start.degree("dp_shard_in_ep") * start.degree("cp");
  start.degrees["etp"] = start.degree("tp");
  start.degrees["dp_shard"] = start.degree("dp_shard_in_ep") * start.degree("dp_shard_mod_ep");
  std::erase_if(start.degrees, [](const auto& axis) { return axis.first.ends_with("_ep"); });
}

void read_batch(std::string_view line, Start& start) {
  start.accumulation = count_after(line, "gradient accumulation steps").value_or(1);
  start.seq = count_after(line, "sequence length").value_or(count_after(line, "maximum context length").value_or(0));
  start.local_batch = count_after(line, "local batch size").value_or(0);
  start.global_batch = count_after(line, "global batch size").value_or(0);
  if (const auto tokens = count_after(line, "tokens per DP rank,"); tokens && start.seq > 0)
    start.global_batch = std::max<std::int64_t>(1, *tokens / start.seq);
}

void read_setting(std::string_view line, Start& start) {
  if (const auto mesh = text_after(line, "device mesh with ")) read_mesh(*mesh, start);
  if (has(line, "local batch size") || has(line, "tokens per DP rank")) read_batch(line, start);
  if (const auto model = text_after(line, "Model "); model && has(line, "total parameters")) {
    const std::vector<std::string_view> words = split(*model, ' ');
    if (words.size() > 2) start.model = words[0] == "llama" ? "llama3" : words[0], start.flavor = words[1];
  }
  if (const auto applied = text_after(line, "Applied "); applied && has(line, "activation checkpointing")) {
    const std::string mode = lower(*applied);
    start.checkpointing = mode.starts_with("full")     ? "full"
                          : mode.starts_with("memory") ? "memory_budget"
                                                       : "selective";
  }
  if (const auto schedule = text_after(line, "Using pipeline schedule ")) {
    start.schedule = schedule->substr(0, schedule->find(' '));
    start.microbatches = count_after(*schedule, " with").value_or(0);
    start.stages = count_after(*schedule, "microbatches and").value_or(0);
  }
  start.compiled |= has(line, "Compiling each TransformerBlock");
  start.compiled_loss |= has(line, "Compiling the loss function");
  start.offloaded |= has(line, "Applied CPU Offloading");
  start.async_tp |= has(line, "Async Tensor Parallelism") || has(line, "Async TP is enabled");
  if (has(line, "Swapped to Float8Linear") || (has(line, "Float8") && has(line, "training active")))
    start.precision = "fp8";
  if (has(line, "Swapped to MXLinear") || has(line, "MXFP8Linear")) start.precision = "mxfp8";
}

// "step: 20  loss: 7.12  grad_norm: 1.9  memory: 39.63GiB(41.7%)  tps: 6,674  tflops: 386.5  mfu: 39.08%"
bool read_step(std::string_view line, Start& start) {
  const std::optional<std::int64_t> step = count_after(line, "step:");
  const std::string_view marker = has(line, " wps:") ? " wps:" : " tps:";
  const std::optional<double> rate = number_after(line, marker);
  if (!step || !rate || has(line, "validate step")) return false;
  // Without the field after it, the line may end inside the number.
  if (has(text_after(line, marker).value_or(""), " ")) start.tokens_per_s[*step].push_back(*rate);
  const double gibibytes = std::min(number_after(line, "memory:").value_or(0), 1e6);
  start.peak_bytes = std::max<std::int64_t>(start.peak_bytes, std::llround(gibibytes * (1 << 30)));
  return true;
}

std::string as_toml(const Start& start) {
  const std::int64_t dp = start.degree("dp_shard") * start.degree("dp_replicate");
  const std::int64_t local = start.local_batch > 0
                                 ? start.local_batch
                                 : std::max<std::int64_t>(1, start.global_batch / dp / start.accumulation);
  std::string toml;
  const auto set = [&](std::string_view key, const Value& value) {
    toml += fmt::format("{} = {}\n", key, to_json(value));
  };
  set("model.name", start.model);
  set("model.flavor", start.flavor);
  set("training.local_batch_size", local);
  set("training.global_batch_size", start.global_batch);
  set("training.seq_len", start.seq);
  set("training.enable_cpu_offload", start.offloaded);
  set("activation_checkpoint.mode", start.checkpointing);
  if (start.checkpointing == "selective") set("activation_checkpoint.selective_ac_option", "op");
  for (const auto& [axis, key] : {std::pair{"dp_shard", "data_parallel_shard"},
                                  {"dp_replicate", "data_parallel_replicate"},
                                  {"tp", "tensor_parallel"},
                                  {"cp", "context_parallel"},
                                  {"pp", "pipeline_parallel"},
                                  {"ep", "expert_parallel"},
                                  {"etp", "expert_tensor_parallel"}}) {
    set(fmt::format("parallelism.{}_degree", key), start.degree(axis));
  }
  if (start.async_tp) set("parallelism.enable_async_tensor_parallel", true);
  if (!start.schedule.empty()) set("parallelism.pipeline_parallel_schedule", start.schedule);
  if (start.microbatches > 0)
    set("parallelism.pipeline_parallel_microbatch_size", std::max<std::int64_t>(1, local / start.microbatches));
  return toml;
}

Imported import_start(const Start& start, const Source& source, const Value& given) {
  Imported imported = import_torchtitan(as_toml(start), {source.name + ", as settings", source.folder},
                                        static_cast<std::int64_t>(start.ranks()), given["model"]);
  Value& job = imported.job;
  if (start.compiled) job.set("compile", true);
  if (start.compiled_loss) job.set("loss", "fused");
  if (!start.precision.empty()) job.set("precision", start.precision);
  if (start.checkpointing == "selective")
    imported.notes.emplace_back("The log does not say which selective checkpointing ran; it is taken to be per op.");
  if (Value* pipeline = job.find("pipeline");
      pipeline != nullptr && start.stages > 0 && std::cmp_not_equal((*pipeline)["split_spec"].size(), start.stages)) {
    pipeline->erase("split_spec");
    pipeline->set("chunks", std::max<std::int64_t>(1, start.stages / start.degree("pp")));
    imported.notes.emplace_back("The log does not say where the stages are cut; pipeline.split_spec sets that.");
  }
  return imported;
}

Attempt attempt_of(Start start, const Source& source) {
  Attempt attempt{.line = start.line, .peak_bytes = start.peak_bytes};
  const bool whole = !start.degrees.empty() && !start.flavor.empty() && start.global_batch > 0 && start.seq > 0;
  if (start.ranks() > limits::kRanks)
    throw InputError("{}:{}: the device mesh is past the limit of {} ranks", source.name, start.line, limits::kRanks);
  const double tokens_per_rank =
      static_cast<double>(start.global_batch) * static_cast<double>(start.seq) / start.ranks();
  for (const auto& [step, rates] : std::exchange(start.tokens_per_s, {})) {
    for (const double rate : rates) attempt.reports[step].push_back(tokens_per_rank / rate);
  }
  if (whole)
    attempt.settings = fmt::format("{}{} {} {}", as_toml(start), start.compiled, start.precision, start.stages);
  attempt.import = [start = std::move(start), source](const Value& given) {
    return import_start(start, source, given);
  };
  return attempt;
}

}  // namespace

bool looks_like_torchtitan_log(std::string_view text) {
  return has(text, "device mesh with ") || has(text, "[titan] ") ||
         (has(text, "mfu: ") && (has(text, "tps: ") || has(text, "wps: ")));
}

std::vector<Attempt> read_torchtitan_log(std::string_view text, const Source& source) {
  std::vector<Attempt> attempts;
  Start start{.line = 1};
  for_each_log_line(text, [&](std::string_view line, int number) {
    if (read_step(line, start)) return;
    const bool starts = has(line, "Starting job") || has(line, "device mesh with ");
    // Every rank prints these, but none before all have stopped stepping.
    if (starts && start.seq > 0) attempts.push_back(attempt_of(std::exchange(start, {.line = number}), source));
    read_setting(line, start);
  });
  attempts.push_back(attempt_of(std::move(start), source));
  return attempts;
}

}  // namespace meshwright::exchange
