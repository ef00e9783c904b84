#include "model/frameworks/megatron/step_flags.h"

#include <algorithm>

#include "model/base/text.h"
#include "model/training/job/train_job.h"

namespace meshwright::exchange {
namespace {

std::vector<std::string> words_of(const Field& field) {
  std::vector<std::string> words;
  const std::string text = field.text_or("");
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

Value read_recompute(Settings& flags, bool fused) {
  const Field granularity = flags["--recompute-granularity"];
  const bool selective = granularity && granularity.choice({"full", "selective"}) == 1;
  const bool experts = flags.has("--moe-layer-recompute");
  if (flags.has("--recompute-activations") || selective || (experts && !granularity)) {
    std::vector<std::string> modules = words_of(flags["--recompute-modules"]);
    if (modules.empty()) modules = {"core_attn"};
    if (experts) modules.emplace_back("moe");
    const std::string all = join(modules, " ");
    const bool usual =
        !fused ? all == "core_attn" : all == (flags.mentions("--num-experts") ? "layernorm moe_act" : "layernorm");
    return usual ? Value("selective") : Value::map({{"modules", Value::list(modules)}});
  }
  if (!granularity && !flags.has("--checkpoint-activations")) return "none";
  if (flags.is("--recompute-method", "block"))
    return Value::map({{"layers", flags["--recompute-num-layers"].integer(0, kMostLayers)}});
  flags.is("--recompute-method", "uniform");
  flags.is("--recompute-num-layers", "1");
  return "full";
}

/// The profile, less the overlap that the flags do not ask for.
Value read_profile(Launch& launch, const Value& parallel) {
  Settings& flags = launch.flags;
  if (flags.has("--deepspeed") || flags.mentions("--zero-stage")) return "megatron-deepspeed";
  const Value name(flags.has("--use-legacy-models") ? "megatron-lm" : "megatron-core");
  const Framework usual = read_framework(Field(name), name.text());
  Value profile = Value::map({{"preset", name}});
  const auto follow = [&](std::string_view key, bool given, bool presumed, bool matters = true) {
    if (matters && given != presumed) profile.set(key, given);
  };
  const std::int64_t zero = parallel["zero"].integer();
  // Megatron-FSDP overlaps both, unasked.
  follow("overlap_reduce", flags.has("--overlap-grad-reduce") || zero >= 2, usual.overlap_reduce);
  follow("overlap_gather", flags.has("--overlap-param-gather") || zero >= 2, usual.overlap_gather, zero > 0);
  const bool wide = flags.has("--accumulate-allreduce-grads-in-fp32") || !flags.mentions("--fp16");
  bool fp32 = !flags.has("--grad-reduce-in-bf16") && wide;
  // It heeds neither of those, and by default sums gradients in the weights' type.
  if (flags.mentions("--use-megatron-fsdp")) {
    const Field dtype = flags["--megatron-fsdp-main-grads-dtype"];
    fp32 = dtype && dtype.choice({"fp32", "auto", "bf16", "fp16"}) == 0;
  }
  follow("fp32_gradients", fp32, usual.fp32_gradients);
  follow("fused_accumulation", !flags.has("--no-gradient-accumulation-fusion"), usual.fused_accumulation);
  follow("fp8_parameters", flags.has("--fp8-param-gather") || flags.has("--fp4-param-gather"), usual.fp8_parameters);
  flags.has("--reuse-grad-buf-for-mxfp8-param-ag");
  follow("overlap_tensor", flags.has("--tp-comm-overlap"), usual.overlap_tensor,
         parallel["sequence_parallel"].flag() && usual.tensor_pipelining > 0);
  if (const Field elements = flags["--ddp-bucket-size"]) {
    const std::int64_t bytes = elements.integer(1, std::int64_t{1} << 42) * (fp32 ? 4 : 2);
    if (bytes != usual.bucket_bytes) profile.set("bucket_bytes", bytes);
  }
  if (const Field multiple = flags["--make-vocab-size-divisible-by"]; multiple.integer_or(128) != 128)
    profile.set("vocabulary_multiple", multiple.integer(1));
  for (const char* variable : {"PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"}) {
    if (launch.variables[variable].text.find("expandable_segments:True") != std::string::npos)
      profile.set("allocator", "expandable");
  }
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
  if (flags.is("--optimizer", "muon") || flags.is("--optimizer", "dist_muon")) optimizer.set("kind", "muon");
  if (flags.is("--exp-avg-dtype", "bf16") && flags.is("--exp-avg-sq-dtype", "bf16")) {
    optimizer.set("moments", "bf16");
    flags.has("--use-precision-aware-optimizer");
  }
  if (!flags.mentions("--fp16")) return optimizer;
  const Field fixed = flags["--loss-scale"];
  optimizer.set("loss_scale", fixed ? fixed.number() : flags["--initial-loss-scale"].number_or(0x1p32));
  optimizer.set("loss_scale_interval", fixed ? 0 : flags["--loss-scale-window"].integer_or(1000));
  return optimizer;
}

std::string read_precision(Settings& flags) {
  const bool fp16 = flags.has("--fp16"), bf16 = flags.has("--bf16");
  if (flags.has("--fp4-format")) {
    flags.is("--fp4-recipe", "nvfp4");
    return "nvfp4";
  }
  if (!flags.has("--fp8-format")) return fp16 ? "fp16" : bf16 ? "bf16" : "fp32";
  const Field recipe = flags["--fp8-recipe"];
  const std::size_t kind = recipe ? recipe.choice({"mxfp8", "blockwise", "tensorwise", "delayed"}) : 2;
  return kind == 0 ? "mxfp8" : kind == 1 ? "fp8-blockwise" : "fp8";
}

bool has_fused_attention(Settings& flags) {
  const bool asked = flags.has("--use-flash-attn") || flags.has("--use-flash-attn-v2");
  if (const Field backend = flags["--attention-backend"])
    return backend.choice({"unfused", "local", "flash", "fused", "auto"}) >= 2;
  flags.is("--transformer-impl", "transformer_engine");
  if (flags.mentions("--deepspeed")) return asked;
  return asked || !(flags.is("--transformer-impl", "local") || flags.mentions("--use-legacy-models"));
}

Value read_moe(Settings& flags, bool spread, std::vector<std::string>& notes) {
  const Field type = flags["--moe-token-dispatcher-type"];
  const std::size_t kind = type ? type.choice({"allgather", "flex", "alltoall", "alltoall_seq"}) : 0;
  if (kind == 0 && spread && !flags.mentions("--deepspeed"))
    notes.emplace_back("Its dispatcher all-gathers every token. The job has alltoall, which moves fewer.");
  const Field backend = flags["--moe-flex-dispatcher-backend"];
  const bool deepep =
      flags.has("--moe-enable-deepep") || !backend || backend.choice({"deepep", "hybridep", "ncclep"}) != 1;
  const Field capacity = flags["--moe-expert-capacity-factor"];
  const bool padded = flags.has("--moe-pad-expert-input-to-capacity"),
             balanced = flags.has("--moe-router-force-load-balancing");
  const bool grouped = flags.has("--moe-grouped-gemm"), fused = flags.has("--use-transformer-engine-op-fuser");
  Value moe = Value::map({{"dispatcher", kind != 1 ? "alltoall"
                                         : deepep  ? "deepep"
                                                   : "hybridep"},
                          {"routing", capacity   ? (padded ? "drop_and_pad" : "drop")
                                      : balanced ? "balanced"
                                                 : "dropless"},
                          {"kernels", !grouped ? "sequential"
                                      : fused  ? "fused"
                                               : "grouped"}});
  if (capacity && capacity.number() != 1) moe.set("capacity", capacity.number());
  if (flags.has("--overlap-moe-expert-parallel-comm")) moe.set("overlap", true);
  flags.has("--moe-permute-fusion");
  flags.is("--moe-router-dtype", "fp32");
  return moe;
}

Value read_cuda_graphs(Settings& flags) {
  const std::string kind = flags["--cuda-graph-impl"].text_or("none");
  std::vector<std::string> scopes = words_of(flags["--cuda-graph-modules"]);
  if (scopes.empty()) scopes = words_of(flags["--cuda-graph-scope"]);
  if (kind == "none" && !flags.has("--enable-cuda-graph") && !flags.has("--external-cuda-graph")) return {};
  flags.has("--te-rng-tracker");
  const auto has = [&](const char* scope) { return std::ranges::count(scopes, scope) > 0; };
  if (kind == "full_iteration" || has("full_iteration")) {
    flags.has("--no-check-for-nan-in-loss-and-grad");
    return "full";
  }
  return scopes.empty() || has("full") || has("moe") ? Value("layers") : Value::list(scopes);
}

Value read_activation_offload(Settings& flags, std::vector<std::string>& notes) {
  if (const std::int64_t layers = flags["--cpu-offloading-num-layers"].integer_or(0); layers > 0)
    return Value::map({{"layers", layers}});
  if (!flags.has("--fine-grained-activation-offloading")) return {};
  std::vector<std::string> modules;
  for (const std::string& module : words_of(flags["--offload-modules"])) {
    if (module == "core_attn" || module == "moe_act" || module == "expert_fc1") {
      modules.push_back(module);
    } else if (!module.ends_with("_norm")) {
      notes.push_back(fmt::format("The job does not offload {}, so it holds more on the device.", module));
    } else if (std::ranges::count(modules, "layernorm") == 0) {
      modules.emplace_back("layernorm");
    }
  }
  return Value::map({{"modules", Value::list(modules)}});
}

}  // namespace

void read_step_flags(Launch& launch, bool experts, Imported& imported) {
  Settings& flags = launch.flags;
  Value& job = imported.job;
  Value parallel = job["parallel"];
  if (parallel["cp"].integer() > 1) {
    const Field type = flags["--cp-comm-type"];
    const std::size_t kind = type ? type.choice({"all_gather", "allgather", "a2a", "p2p", "a2a+p2p"}) : 3;
    if (kind == 4) imported.notes.emplace_back("Its two levels of context parallelism are taken as one ring.");
    parallel.set("cp_comm", kind < 2 ? "all_gather" : kind == 2 ? "all_to_all" : "ring");
  }
  if (const Value offload = read_activation_offload(flags, imported.notes); !offload.is_null())
    parallel.set("offload_activations", offload);
  job.set("parallel", parallel);
  job.set("framework", read_profile(launch, parallel));
  const bool fused = has_fused_attention(flags);
  job.set("recompute", read_recompute(flags, fused));
  job.set("attention", fused ? "flash" : "unfused");
  job.set("precision", read_precision(flags));
  if (flags.has("--fp8-dot-product-attention") && flags.mentions("--fp8-format")) job.set("attention", "fp8");
  if (flags.has("--cross-entropy-loss-fusion")) job.set("loss", "fused");
  if (experts) job.set("moe", read_moe(flags, parallel["ep"].integer() > 1, imported.notes));
  if (const Value graphs = read_cuda_graphs(flags); !graphs.is_null()) job.set("cuda_graphs", graphs);
  job.set("optimizer", read_optimizer(flags));
}

}  // namespace meshwright::exchange
