#include "model/training/job/train_job.h"

#include <algorithm>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "model/nn/read_options.h"
#include "model/pipeline/schedule.h"
#include "model/training/job/data_files.h"
#include "model/training/job/key_advice.h"
#include "model/training/job/lora.h"
#include "model/training/job/measured.h"
#include "model/training/job/trained_network.h"

namespace meshwright {
namespace {

constexpr std::int64_t kMostSequences = std::int64_t{1} << 26;
constexpr std::int64_t kMostPositions = std::int64_t{1} << 24;
constexpr std::int64_t kMostSteps = 100'000'000;
constexpr std::int64_t kDefaultPositions = 4096;
const std::vector<std::string> kPrecisions = {"fp32", "bf16", "fp16", "fp8", "fp8-blockwise", "mxfp8", "nvfp4"};
const std::vector<std::string> kGraphScopes = {"attn", "mlp", "moe_router", "moe_preprocess", "layers", "full", "none"};
const std::vector<std::string> kOffloads = {"none", "optimizer", "parameters"};

std::int32_t read_degree(const Field& field, std::int32_t fallback = 1) {
  return static_cast<std::int32_t>(field.integer_or(fallback, 1, limits::kRanks));
}

std::int32_t read_zero(const Field& field) {
  if (!field) return 0;
  if (parse_number(field.text())) return static_cast<std::int32_t>(field.integer(0, 3));
  return static_cast<std::int32_t>(field.choice({"0", "1", "2", "3", "none", "os", "os_g", "p_g_os"}) % 4);
}

Offload read_offload(const Field& field, std::int32_t zero) {
  if (!field) return Offload::kNone;
  if (!is_flag(field)) return static_cast<Offload>(field.choice(kOffloads));
  if (!field.flag()) return Offload::kNone;
  return zero == 3 ? Offload::kParameters : Offload::kOptimizer;
}

/// The pipeline ranks that a schedule file or spelled-out cuts call for; else 1.
std::int32_t implied_pipeline_ranks(const Field& pipeline) {
  if (const std::optional<Schedule> file = read_schedule_file(pipeline["schedule"])) return file->ranks();
  const Value& spec = pipeline["split_spec"].value();
  const bool counts = spec.is_list() && spec.size() > 0 && spec.items().front().is_number();
  if (!counts && !spec.is_map()) return 1;
  const auto stages = static_cast<std::int32_t>(spec.size() + (counts ? 0 : 1));
  return std::max(1, stages / read_schedule(pipeline, 1, 1).stages());
}

Parallelism read_parallelism(const Field& job, const Framework& framework) {
  const Field field = job["parallel"], gpus = job["gpus"];
  field.allow_only({"dp", "tp", "pp", "cp", "ep", "etp", "zero", "shard", "sequence_parallel", "offload", "order",
                    "cp_comm", "offload_activations"});
  const std::vector<Field> usual_comms = Field(framework.supports, "framework.supports")["cp_comm"].items();
  Parallelism parallel{.dp = read_degree(field["dp"]),
                       .tp = read_degree(field["tp"]),
                       .pp = field["pp"] ? read_degree(field["pp"]) : implied_pipeline_ranks(job["pipeline"]),
                       .cp = read_degree(field["cp"]),
                       .ep = read_degree(field["ep"]),
                       .etp = read_degree(field["etp"], 0),
                       .zero = read_zero(field["zero"]),
                       .shard = read_degree(field["shard"], 0),
                       .sequence_parallel = field["sequence_parallel"].flag_or(false),
                       .order = read_axis_order(field["order"], framework.order)};
  parallel.offload = read_offload(field["offload"], parallel.zero);
  parallel.cp_comm =
      read_context_comm(field["cp_comm"] || usual_comms.empty() ? field["cp_comm"] : usual_comms.front());
  parallel.offload_activations = read_activation_offload(field["offload_activations"]);
  const double ranks = static_cast<double>(parallel.stage_ranks()) * parallel.pp;
  if (ranks > limits::kRanks) field.fail("dp x tp x pp x cp is {:.0f} ranks; the limit is {}", ranks, limits::kRanks);
  if (!gpus) return parallel;

  const std::int64_t count = read_degree(gpus), replica = parallel.ranks() / parallel.dp;
  if (field["dp"] && count != parallel.ranks())
    gpus.fail("is {}, but dp x tp x pp x cp is {}; left out, parallel.dp follows from gpus", count, parallel.ranks());
  if (count % replica != 0) {
    gpus.fail("{} is not a multiple of tp x pp x cp = {}; the next one is {}", count, replica,
              (count / replica + 1) * replica);
  }
  parallel.dp = static_cast<std::int32_t>(count / replica);
  return parallel;
}

/// Without a global batch, each pipeline rank has one microbatch to work on.
Batch read_batch(const Field& field, const Parallelism& parallel, const Network& network) {
  field.allow_only({"global", "micro", "seq", "documents"});
  const std::int64_t positions = network.positions;
  Batch batch;
  batch.micro = field["micro"].integer_or(1, 1, kMostSequences);
  batch.global = field["global"].integer_or(batch.micro * parallel.dp * parallel.pp, 1, kMostSequences);
  batch.seq = field["seq"].integer_or(positions > 0 ? std::min(positions, kDefaultPositions) : kDefaultPositions, 1,
                                      kMostPositions);
  // Layers whose costs are for one length hold for no other. With samples of one token, as images are, any will do.
  if (!network.is_language_model() && network.config.contains("seq")) {
    const std::int64_t stated = Field(network.config, "model")["seq"].integer(1, kMostPositions);
    if (!field["seq"]) batch.seq = stated;
    if (stated > 1 && batch.seq != stated)
      field["seq"].fail("the model was described at {} tokens; describe it at {}", stated, batch.seq);
  }
  batch.documents = field["documents"].integer_or(0, 1, kMostPositions);
  if (batch.documents > 0 && !network.is_language_model())
    field["documents"].fail("a network given layer by layer has no attention to keep within them");
  return batch;
}

Precision read_precision(const Field& field) {
  if (!field) return Precision::kBf16;
  std::vector<std::string> names = kPrecisions;
  names.insert(names.end(), {"float32", "bfloat16", "float16", "float8"});
  return static_cast<Precision>(field.choice(names) % kPrecisions.size());
}

/// In the order of kGraphScopes.
constexpr bool CudaGraphs::*kGraphMembers[] = {&CudaGraphs::attention,  &CudaGraphs::mlp,
                                               &CudaGraphs::moe_router, &CudaGraphs::moe_preprocess,
                                               &CudaGraphs::layers,     &CudaGraphs::full};

CudaGraphs read_cuda_graphs(const Field& field) {
  CudaGraphs graphs;
  if (field.value() == Value(false)) return graphs;
  const std::vector<Field> items = field.items();
  for (const Field& item : items) {
    const std::size_t scope = item.choice(kGraphScopes);
    if (scope < std::size(kGraphMembers)) graphs.*kGraphMembers[scope] = true;
    if (items.size() > 1 && (scope == std::size(kGraphMembers) || graphs.layers || graphs.full))
      item.fail("{} stands alone; a list takes attn, mlp, moe_router and moe_preprocess", item.text());
  }
  if (graphs.moe_preprocess && !graphs.moe_router) field.fail("moe_preprocess needs moe_router beside it");
  return graphs;
}

Optimizer read_optimizer(const Field& field, Precision precision) {
  field.allow_only(
      {"kind", "moments", "lr", "betas", "eps", "weight_decay", "clip", "loss_scale", "loss_scale_interval"});
  Optimizer optimizer;
  if (field["kind"] && field["kind"].choice({"adamw", "muon"}) == 1) optimizer.kind = Optimizer::Kind::kMuon;
  if (field["moments"] && field["moments"].choice({"fp32", "bf16", "float32", "bfloat16"}) % 2 == 1)
    optimizer.moments = DType::kBFloat16;
  optimizer.lr = field["lr"].number_or(optimizer.lr);
  optimizer.epsilon = field["eps"] ? field["eps"].number(1e-30) : optimizer.epsilon;
  optimizer.weight_decay = field["weight_decay"].number_or(optimizer.weight_decay);
  optimizer.clip = field["clip"].number_or(0);
  if (field["betas"]) {
    const std::vector<Field> betas = field["betas"].items();
    if (betas.size() != 2) field["betas"].fail("expected two numbers, such as [0.9, 0.95]");
    for (const Field& beta : betas) {
      if (beta.number() >= 1) beta.fail("must be below 1");
    }
    optimizer.beta1 = betas[0].number();
    optimizer.beta2 = betas[1].number();
  }
  // The defaults are those of PyTorch's GradScaler.
  const bool scaled = precision == Precision::kFp16;
  optimizer.loss_scale = field["loss_scale"] ? field["loss_scale"].number(1, 1e30) : scaled ? 65536 : 1;
  optimizer.loss_scale_interval = field["loss_scale_interval"].integer_or(scaled ? 2000 : 0, 0, 1 << 24);
  return optimizer;
}

TrainData read_data(const Field& field) {
  field.allow_only({"weights", "tokens", "resume", "steps", "first_step"});
  const auto path = [&](std::string_view key) { return field[key] ? field[key].path() : std::string(); };
  TrainData data{.weights = path("weights"), .tokens = path("tokens"), .resume = path("resume")};
  if (field["steps"]) data.steps = field["steps"].integer(1, kMostSteps);
  data.first_step = field["first_step"].integer_or(field["resume"] ? saved_batches(field["resume"]) : 0, 0, kMostSteps);
  return data;
}

/// Token counts are spoken of as 300B or 15T.
double read_token_count(const Field& field) {
  const std::string text = lower(trim(field.text()));
  const std::string_view suffixes = "kmbt";
  const std::size_t suffix = text.empty() ? std::string_view::npos : suffixes.find(text.back());
  if (suffix == std::string_view::npos) return field.number(1, 1e21);
  const std::optional<double> count = parse_number(trim(std::string_view(text).substr(0, text.size() - 1)));
  if (!count || !(*count > 0 && *count <= 1e9))
    field.fail("expected a count such as 15T or 3e11, found '{}'", field.text());
  constexpr double kScales[] = {1e3, 1e6, 1e9, 1e12};
  return *count * kScales[suffix];
}

Budget read_budget(const Field& field) {
  field.allow_only({"tokens", "gpu_hour_price", "failures"});
  if (!field) return {};
  if (!field["tokens"]) field["tokens"].fail("missing; days and cost need the tokens to train on, such as 15T");
  Budget budget{read_token_count(field["tokens"]),
                field["gpu_hour_price"] ? field["gpu_hour_price"].number(0, 1e9) : 0};
  if (const Field failures = field["failures"]) {
    failures.allow_only({"mtbf", "restart"});
    if (!failures["mtbf"]) failures["mtbf"].fail("missing; give one GPU's mean time between failures, such as 50000h");
    if (!failures["restart"]) failures["restart"].fail("missing; give the time to start again, such as 10min");
    budget.gpu_mtbf_s = failures["mtbf"].seconds();
    budget.restart_s = failures["restart"].seconds();
    if (budget.gpu_mtbf_s < 24 * 3600)
      failures["mtbf"].fail("{} is too short; give one GPU's time and not the job's, as in 50000h",
                            format_seconds(budget.gpu_mtbf_s));
  }
  return budget;
}

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisions[static_cast<int>(precision)]; }

Value describe(const CudaGraphs& graphs) {
  if (!graphs.any() || graphs.full || graphs.layers) return graphs.full ? "full" : graphs.layers ? "layers" : "none";
  Value scopes = Value::list();
  for (std::size_t scope = 0; scope < std::size(kGraphMembers); ++scope) {
    if (graphs.*kGraphMembers[scope]) scopes.push(kGraphScopes[scope]);
  }
  return scopes;
}

DType TrainJob::dtype() const {
  if (precision == Precision::kFp32) return DType::kFloat32;
  return precision == Precision::kFp16 ? DType::kFloat16 : DType::kBFloat16;
}

TrainJob read_train_job(const Field& job, bool for_execution) {
  refuse_misplaced_keys(job);
  job.allow_only(with_common_keys({"model", "framework", "gpus", "batch", "parallel", "pipeline", "recompute",
                                   "attention", "precision", "lora", "optimizer", "data", "budget", "measured", "moe",
                                   "loss", "mtp", "compile", "cuda_graphs"}));
  job["pipeline"].allow_only({"schedule", "chunks", "max_activations", "split_spec", "global_spec"});
  TrainJob read;
  read_trained_network(job, read);
  read.framework = read_framework(job["framework"], for_execution ? "meshwright" : "megatron-core");
  read.parallel = read_parallelism(job, read.framework);
  read.has_gpus = static_cast<bool>(job["gpus"]);
  read.batch = read_batch(job["batch"], read.parallel, *read.network);
  read.pipeline = job["pipeline"].value();
  read.recompute = read_recompute(job["recompute"]);
  using Dispatcher = MoeOptions::Dispatcher;
  read.moe = read_moe(job["moe"], read.framework.dispatch_by_node ? Dispatcher::kDeepEp : Dispatcher::kAllToAll);
  read.loss = read_loss(job["loss"]);
  const std::size_t attention = job["attention"] ? job["attention"].choice({"flash", "unfused", "fp8"}) : 0;
  read.flash_attention = attention != 1;
  read.fp8_attention = attention == 2;
  read.precision = read_precision(job["precision"]);
  if (read.fp8_attention && !read.quantized())
    job["attention"].fail("fp8 attention is part of a quantised recipe; precision fp8 or mxfp8 would work");
  read.compile = job["compile"].flag_or(false);
  read.cuda_graphs = read_cuda_graphs(job["cuda_graphs"]);
  if (job["lora"]) read.lora = read_lora(job["lora"], *read.network);
  read.optimizer = read_optimizer(job["optimizer"], read.precision);
  if (read.optimizer.kind == Optimizer::Kind::kMuon && !read.network->is_language_model())
    job["optimizer"]["kind"].fail("a network given layer by layer has no matrices to orthogonalise; adamw would work");
  read.data = read_data(job["data"]);
  tie_lora_to_data(job, read);
  read_measured_step(job["measured"]);
  read.budget = read_budget(job["budget"]);
  read.wants_arithmetic = for_execution || job["data"];
  return read;
}

Value layout_keys(const TrainJob& job) {
  const Parallelism& parallel = job.parallel;
  Value degrees = Value::map({{"dp", parallel.dp},
                              {"tp", parallel.tp},
                              {"pp", parallel.pp},
                              {"cp", parallel.cp},
                              {"ep", parallel.ep},
                              {"zero", parallel.zero},
                              {"sequence_parallel", parallel.sequence_parallel}});
  if (parallel.etp > 0) degrees.set("etp", parallel.etp);
  if (parallel.shard > 0) degrees.set("shard", parallel.shard);
  if (parallel.offload != Offload::kNone) degrees.set("offload", kOffloads[static_cast<int>(parallel.offload)]);
  if (parallel.cp > 1) degrees.set("cp_comm", name_of(parallel.cp_comm));
  if (parallel.offload_activations) degrees.set("offload_activations", to_value(parallel.offload_activations));
  if (parallel.order != job.framework.order) {
    Value& order = degrees.set("order", Value::list());
    for (const Axis axis : parallel.order) order.push(name_of(axis));
  }
  Value keys = Value::map(
      {{"batch", Value::map({{"global", job.batch.global}, {"micro", job.batch.micro}, {"seq", job.batch.seq}})},
       {"parallel", degrees}});
  if (job.batch.documents > 0) keys.find("batch")->set("documents", job.batch.documents);
  if (!job.pipeline.is_null()) keys.set("pipeline", job.pipeline);
  keys.set("recompute", to_value(job.recompute));
  return keys;
}

}  // namespace meshwright
