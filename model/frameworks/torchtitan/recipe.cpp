#include <map>
#include <set>

#include "model/base/text.h"
#include "model/frameworks/common/targets.h"
#include "model/frameworks/torchtitan/settings.h"
#include "model/nn/modules/rotary.h"

// From 0.3 on, torchtitan takes a Python function that returns the trainer's configuration.
namespace meshwright::exchange {
namespace {

using namespace torchtitan;
using Dispatcher = MoeOptions::Dispatcher;

std::string_view truth(bool value) { return value ? "True" : "False"; }

constexpr std::string_view kResized = R"(

def resized(**options):
    base, replace = {base}(**options), dataclasses.replace
    rope = replace(base.layers[0].attention.rope, dim={width}, theta={theta}, scaling={scaling})
    return replace(
        base,
        dim={dim},
        vocab_size={vocabulary},
        enable_weight_tying={tied},
        tok_embeddings=replace(base.tok_embeddings, num_embeddings={vocabulary}, embedding_dim={dim}),
        layers={builder}(
            {arguments}rope=rope,
            {options},
        ),
        norm=replace(base.norm, normalized_shape={dim}),
        lm_head=replace(base.lm_head, in_features={dim}, out_features={vocabulary}{init}),
    )
)";

/// The text that the two versions have in common.
class Recipe {
 protected:
  explicit Recipe(Handover& layout)
      : layout_(layout), job_(layout.job), parallel_(job_.parallel), experts_(job_.network->experts() > 0) {
    check_job(layout);
    flavor_ = find_flavor(layout, /*may_resize=*/true);
    layout.refuse_if(job_.mtp > 0 && flavor_.name != "deepseek_v3", "mtp", "only its DeepSeek-V3 has that");
    layout.refuse_if(job_.cuda_graphs.any() && !job_.cuda_graphs.full, "cuda_graphs", "it has none and full");
    layout.notes.emplace_back("Set hf_assets_path to your tokenizer's folder, and the dataset to your own.");
  }

  /// Returns the name.
  std::string use(std::string_view module, const std::string& name) {
    imports_[fmt::format("torchtitan.{}", module)].insert(name);
    return name;
  }
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    body_ += "    " + fmt::format(format, std::forward<Arguments>(arguments)...) + "\n";
  }

  /// `modules` is the version's key for the stages' modules.
  void add_degrees(std::string_view modules) {
    const Sharding sharding = sharding_of(parallel_);
    line("    data_parallel_replicate_degree={},", sharding.replicas);
    line("    data_parallel_shard_degree={},", sharding.shards);
    line("    fsdp_reshard_after_forward=\"{}\",", sharding.policy);
    line("    tensor_parallel_degree={},", parallel_.tp);
    line("    enable_sequence_parallel={},", truth(parallel_.sequence_parallel || parallel_.tp == 1));
    line("    context_parallel_degree={},", parallel_.cp);
    line("    expert_parallel_degree={},", parallel_.ep);
    line("    pipeline_parallel_degree={},", parallel_.pp);
    if (parallel_.pp == 1) return;
    line("    pipeline_parallel_schedule=\"{}\",", schedule_name(layout_));
    line("    {}=[\n{}        ],", modules, stage_modules(layout_, "lm_head", std::string(12, ' ')));
  }

  void add_training_keys() {
    line("        steps={},", layout_.steps("training.steps"));
    line("        mixed_precision_param=\"{}\",", job_.precision == Precision::kFp32 ? "float32" : "bfloat16");
    line("        enable_cpu_offload={},", truth(parallel_.offload == Offload::kParameters));
    line("        disable_cuda_graphs={},", truth(!job_.cuda_graphs.full));
  }

  std::string loss() {
    const std::string plain = fmt::format("{}.Config(global_vocab_size={})", use("components.loss", "CrossEntropyLoss"),
                                          job_.network->vocabulary);
    if (job_.loss != LossKind::kChunked) return plain;
    return fmt::format("{}.Config(num_chunks={}, loss_fn={})", use("components.loss", "ChunkedLossWrapper"),
                       job_.framework.loss_chunks, plain);
  }
  std::string adam() const {
    const Optimizer& optimizer = job_.optimizer;
    return fmt::format("lr={}, betas=({}, {}), eps={}, weight_decay={}", real(optimizer.lr), real(optimizer.beta1),
                       real(optimizer.beta2), real(optimizer.epsilon), real(optimizer.weight_decay));
  }
  std::string max_norm() {
    const double clip = layout_.clip();
    return clip > 0 ? real(clip) : "float(\"inf\")";
  }
  bool overlaps_tensor() const {
    return job_.framework.overlap_tensor && parallel_.tp > 1 && parallel_.sequence_parallel;
  }
  bool has_own_dispatcher() const {
    return experts_ && parallel_.ep > 1 && job_.moe.dispatcher != Dispatcher::kAllToAll;
  }
  bool forces_balance() const { return experts_ && job_.moe.routing == MoeOptions::Routing::kBalanced; }

  /// Defines the function `resized`, a flavor that starts from a built-in one. `module` has the builders of layers,
  /// `lookup` finds a flavor's function, and `options` are the builder's last arguments.
  void define_flavor(const std::string& module, std::string_view lookup, std::string_view options) {
    const Value &layers = flavor_.sizes->layers, &others = flavor_.sizes->others;
    const nn::Rope& rope = job_.network->find<nn::Rotary>()->rope;
    const bool llama = flavor_.name == "llama3", tied = others["enable_weight_tying"].flag();
    const bool scaled = llama && rope.scaling == "llama3";
    if (!scaled && rope.scaling != "default")
      layout_.notes.push_back(fmt::format("The recipe leaves out the rope's {} scaling.", rope.scaling));
    std::string arguments;
    for (const std::string& key : layers.keys()) arguments += fmt::format("{}={}, ", key, layers[key].integer());
    const std::int64_t dim = layers["dim"].integer();
    preamble_ = "import dataclasses\n\n";
    definitions_ = fmt::format(
        kResized,
        fmt::arg("base", fmt::format(fmt::runtime(lookup), experts_ ? "30B-A3B"
                                                           : !tied  ? "8B"
                                                           : llama  ? "1B"
                                                                    : "0.6B")),
        fmt::arg("width", rope.width), fmt::arg("theta", real(rope.theta)),
        fmt::arg("scaling", scaled ? "\"llama\", scaling_factor=" + real(rope.factor) : "\"none\""),
        fmt::arg("dim", dim), fmt::arg("vocabulary", others["vocab_size"].integer()), fmt::arg("tied", truth(tied)),
        fmt::arg("init", llama ? fmt::format(", param_init={}({})", use(module, "_output_linear_init"), dim) : ""),
        fmt::arg("builder", use(module, fmt::format("_build_{}{}_layers", flavor_.name, experts_ ? "_moe" : ""))),
        fmt::arg("arguments", arguments), fmt::arg("options", options));
  }

  std::string text(std::string_view version) {
    use("trainer", "Trainer");
    std::string head = fmt::format(
        "\"\"\"A recipe for torchtitan {} on {} GPUs. With this file as recipe.py, have torchrun start\n\n"
        "    -m torchtitan.train --module recipe --config job\n\"\"\"\n\n{}",
        version, parallel_.ranks(), preamble_);
    for (const auto& [module, names] : imports_)
      head += fmt::format("from {} import {}\n", module, join({names.begin(), names.end()}, ", "));
    return head + definitions_ + "\n\ndef job() -> Trainer.Config:\n" + body_;
  }

  Handover& layout_;
  const TrainJob& job_;
  const Parallelism& parallel_;
  bool experts_;
  Flavor flavor_;
  std::string preamble_;

 private:
  std::map<std::string, std::set<std::string>> imports_;
  std::string definitions_, body_;
};

class Recipe3 : Recipe {
 public:
  explicit Recipe3(Handover& layout) : Recipe(layout) {}

  std::string write() {
    add_model();
    line("parallelism = {}(", use("config", "ParallelismConfig"));
    add_degrees("module_fqns_per_model_part");
    if (parallel_.pp > 1) line("    pipeline_parallel_microbatch_size={},", job_.batch.micro);
    line(")");
    line("optimizer = {}({})", use("components.optimizer", "default_adamw"), adam());
    if (job_.optimizer.moments != DType::kFloat32) line("optimizer.implementation = \"fused_opt_states_bf16\"");
    line("return Trainer.Config(");
    line("    model_spec=model,");
    line("    parallelism=parallelism,");
    line("    optimizer=optimizer,");
    line("    training={}(", use("config", "TrainingConfig"));
    // A pipeline takes the rank's whole batch, and cuts it into microbatches itself.
    line("        local_batch_size={},", parallel_.pp > 1 ? job_.batch.global / parallel_.dp : job_.batch.micro);
    line("        global_batch_size={},", job_.batch.global);
    line("        seq_len={},", job_.batch.seq);
    line("        max_norm={},", max_norm());
    add_training_keys();
    line("    ),");
    line("    loss={},", loss());
    const std::string policy = job_.recompute.kind == Recompute::Kind::kPerOp ? "SelectiveAC" : "FullAC";
    line("    activation_checkpoint={},",
         layout_.recomputes() ? use("distributed.activation_checkpoint", policy) + ".Config()" : "None");
    add_compile();
    if (forces_balance()) line("    debug={}(moe_force_load_balance=True),", use("config", "DebugConfig"));
    line("    dataloader={}.Config(dataset=\"c4\"),", use("hf_datasets.text_datasets", "HuggingFaceTextDataLoader"));
    line("    hf_assets_path=\"./assets/hf\",");
    line(")");
    layout_.refuse_if(parallel_.cp > 1 && parallel_.cp_comm != ContextComm::kAllGather, "parallel.cp_comm",
                      "it has all_gather");
    return text("0.3");
  }

 private:
  std::string converters() {
    if (!job_.quantized()) return "";
    layout_.refuse_if(job_.precision != Precision::kFp8 && job_.precision != Precision::kMxFp8, "precision",
                      "this form has fp8 and mxfp8");
    layout_.refuse_if(job_.framework.fp8_parameters, "framework.fp8_parameters", "it gathers weights in 16 bits");
    if (!job_.compile)
      layout_.notes.emplace_back("Its fp8 is slower than bf16 unless it is compiled: give the job compile=true.");
    const std::string kind = job_.precision == Precision::kFp8 ? "Float8" : "MXFP8";
    const auto converter = [&](const std::string& name, std::string_view keys) {
      return fmt::format("{}.Config({}model_compile_enabled={})", use("components.quantization", kind + name), keys,
                         truth(job_.compile));
    };
    const std::string linear =
        converter("LinearConverter", kind == "Float8" ? R"(filter_fqns=["lm_head", "router.gate"], )"
                                                      : R"(fqns=["attention", "feed_forward", "shared_experts"], )");
    return fmt::format(", converters=[{}{}]", linear, experts_ ? ", " + converter("GroupedExpertsConverter", "") : "");
  }

  void add_model() {
    std::string options = converters();
    if (has_own_dispatcher()) options += fmt::format(", moe_comm_backend=\"{}\"", name_of(job_.moe.dispatcher));
    if (job_.mtp > 0) options += fmt::format(", num_mtp_layers={}", job_.mtp);
    if (flavor_.sizes) {
      const std::string module = "models." + flavor_.name, flavors = use(module, flavor_.name + "_configs");
      define_flavor(module, flavors + "[\"{}\"]",
                    experts_ ? R"(**{"moe_comm_backend": "standard", **options})" : "**options");
      line("{}[\"resized\"] = resized", flavors);
    }
    line("model = {}(\"{}\"{})", use("models." + flavor_.name, "model_registry"), flavor_.flavor, options);
    if (flavor_.blocks > 0) line("model.model.layers = model.model.layers[:{}]", flavor_.blocks);
    // Every flavor has room for this many positions.
    if (job_.batch.seq <= 4096) return;
    preamble_ = "import dataclasses\n\n";
    line("for layer in model.model.layers:");
    line("    layer.attention.rope = dataclasses.replace(layer.attention.rope, max_seq_len={})", job_.batch.seq);
  }

  void add_compile() {
    const bool fused = job_.loss == LossKind::kFused;
    layout_.refuse_if(overlaps_tensor() && !job_.compile, "framework.overlap_tensor", "it needs compile=true");
    if (!job_.compile && !fused) return;
    line("    compile={}(enable=True, components={}, enable_async_tensor_parallel={}),", use("config", "CompileConfig"),
         !fused         ? R"(["model"])"
         : job_.compile ? R"(["model", "loss"])"
                        : R"(["loss"])",
         truth(overlaps_tensor()));
  }
};

class Recipe4 : Recipe {
 public:
  explicit Recipe4(Handover& layout) : Recipe(layout) {}

  std::string write() {
    line("parallelism = {}(", use("config.parallelism", "ParallelismConfig"));
    add_degrees("pipeline_parallel_module_fqns_per_model_part");
    if (parallel_.pp > 1) line("    num_pp_microbatches={},", job_.microbatches());
    if (parallel_.cp > 1 && parallel_.cp_comm == ContextComm::kAllGather)
      line("    context_parallel_load_balancer={}.Config(),",
           use("distributed.context_parallel", "HeadTailCPLoadBalancer"));
    line(")");
    add_model();
    line("adamw = {}.Config(pattern=\".*\", {}{})", use("components.optim", "AdamW"), adam(),
         job_.optimizer.moments != DType::kFloat32 ? ", moment_dtype=\"bfloat16\"" : "");
    line("return Trainer.Config(");
    line("    model=model,");
    line("    parallelism=parallelism,");
    line("    optim={}.Config(optimizer={}.Config(optimizers=[adamw]), max_norm={}),", use("components.optim", "Optim"),
         use("components.optim", "OptimizersContainer"), max_norm());
    line("    training={}(", use("config", "TrainingConfig"));
    line("        num_tokens_per_microbatch_per_dp_rank={},", job_.batch.micro * job_.batch.seq);
    line("        num_tokens_per_train_step={},", job_.batch.global * job_.batch.seq);
    line("        max_context_length={},", job_.batch.seq);
    add_training_keys();
    line("    ),");
    line("    loss={},", loss());
    line("    activation_remat={},",
         layout_.recomputes() ? use("distributed.activation_remat", "FullActivationRematConfig") + "()" : "None");
    line("    dataloader={}.Config(dataset={}(dataset={}[\"c4\"])),", use("components.data", "GrainDataLoader"),
         use("components.data", "ConcatThenSplitPackingConfig"), use("components.data.text_datasets", "DATASETS"));
    line("    hf_assets_path=\"./assets/hf\",");
    line(")");
    layout_.notes.emplace_back(
        "The prediction follows the step of 0.3. In 0.4 the MLP and the rotation are fused, and keep less.");
    return text("0.4");
  }

 private:
  std::string converters() {
    if (!job_.quantized()) return "";
    layout_.refuse_if(job_.precision != Precision::kMxFp8 && job_.precision != Precision::kNvFp4, "precision",
                      "it has mxfp8 and nvfp4");
    const std::string kind = job_.precision == Precision::kMxFp8 ? "MXFP8" : "NVFP4";
    return fmt::format(R"(, converters=[{}.Config(fqns=["attention", "feed_forward", "shared_experts"]){}])",
                       use("config.transform", kind + "LinearConverter"),
                       experts_ ? ", " + use("config.transform", kind + "GroupedLinearConverter") + ".Config()" : "");
  }

  void add_model() {
    const std::int64_t positions = flavor_.name == "llama3"              ? 131'072
                                   : flavor_.name != "qwen3"             ? 16'384
                                   : flavor_.flavor.starts_with("debug") ? 4096
                                                                         : 40'960;
    if (flavor_.sizes) {
      const std::string module = fmt::format("models.{}.flavors", flavor_.name);
      define_flavor(
          module, use(module, "MODEL_FLAVORS") + "[\"{}\"][0]",
          fmt::format("attn_backend=\"flex\", enable_sp={}{}", truth(parallel_.sequence_parallel || parallel_.tp == 1),
                      experts_ ? fmt::format(", enable_ep={}", truth(parallel_.ep > 1)) : ""));
      line("MODEL_FLAVORS[\"resized\"] = (resized, {})", job_.batch.seq);
    }
    layout_.refuse_if(!flavor_.sizes && job_.batch.seq > positions, "batch.seq",
                      fmt::format("its model takes {} at most", positions));
    layout_.refuse_if(job_.compile, "compile", "it compiles a few regions, and no whole blocks");
    line("model = {}(\"{}\", parallelism=parallelism, seq_len={}, attn_backend=\"flex\"{}{})",
         use("models." + flavor_.name, "build_model_config"), flavor_.flavor, job_.batch.seq, converters(),
         job_.mtp > 0 ? fmt::format(", num_mtp_layers={}", job_.mtp) : "");
    if (flavor_.blocks > 0) line("model.layers = model.layers[:{}]", flavor_.blocks);
    if (job_.loss != LossKind::kFused) line("model.local_compile_regions.remove(\"loss\")");
    const auto transform = [&](const std::string& name, const std::string& arguments) {
      line("model = {}({}).transform(model)", use("config.transform", name), arguments);
    };
    if (parallel_.cp > 1) transform("ContextParallelTransform", attention_map());
    if (overlaps_tensor())
      transform("AsyncTensorParallelTransform", "enable_sequence_parallel=True, disable_inplace_wgrad_accum=True");
    if (has_own_dispatcher()) {
      const std::string name =
          job_.moe.dispatcher == Dispatcher::kDeepEp ? "DeepEPTokenDispatcher" : "HybridEPTokenDispatcher";
      transform(
          "TokenDispatcherTransform",
          fmt::format("dispatcher={}, num_max_tokens_per_rank={}", use("models.common.moe.token_dispatcher", name),
                      job_.batch.micro * job_.batch.seq / parallel_.cp / parallel_.tp));
    }
    if (!forces_balance()) return;
    line("for _, router, parent, name in list(model.traverse({}.Config)):",
         use("models.common.moe", "TokenChoiceTopKRouter"));
    line("    setattr(parent, name, {}(router, {}))", use("config.transform", "convert_config_type"),
         use("models.common.moe", "RoundRobinTokenChoiceTopKRouter"));
  }

  std::string attention_map() {
    layout_.refuse_if(parallel_.cp_comm == ContextComm::kRing, "parallel.cp_comm", "it has all_gather and all_to_all");
    const bool gathers = parallel_.cp_comm == ContextComm::kAllGather;
    if (flavor_.name == "deepseek_v3") {
      if (gathers)
        layout_.notes.emplace_back("It gathers MLA's latents, where the prediction gathers keys and values.");
      return fmt::format(
          "inner_attention_map={{{}: {}}}", use("models.common.attention.mla", "MLAAttention"),
          use("models.common.attention.cp_mla", gathers ? "AllGatherKVMLAFlexAttention" : "UlyssesMLAAttention"));
    }
    const std::string kind = gathers ? "AllGatherKV" : "Ulysses";
    return fmt::format("inner_attention_map={{{}: {}}}", use("models.common.attention", "FlexInnerAttention"),
                       use("models.common.attention.cp_attention", kind + "FlexInnerAttention"));
  }
};

void limit_recipe(Limits& layout) {
  limit_layout(layout);
  const TrainJob& job = layout.job;
  const Parallelism& parallel = job.parallel;
  const Recompute::Kind kind = job.recompute.kind;
  layout.refuse_if(layout.recomputes() &&
                       (job.recompute.layers || (kind != Recompute::Kind::kFull && kind != Recompute::Kind::kPerOp)),
                   "recompute", "it checkpoints every block, in full or per_op");
  layout.refuse_if(job.network->experts() > 0 && parallel.expert_tp() != (parallel.ep > 1 ? 1 : parallel.tp),
                   "parallel.etp", "it is 1 with expert parallelism, and else tp");
  layout.refuse_if(job.loss == LossKind::kChunked && job.batch.seq / parallel.cp % job.framework.loss_chunks != 0,
                   "parallel.cp", "the loss's chunks must divide a rank's part of the sequence");
  layout.refuse_if(job.cuda_graphs.full && parallel.ep > 1, "parallel.ep",
                   "its dispatch waits for the host, which a CUDA graph cannot");
  layout.refuse_if(job.cuda_graphs.full && parallel.pp > 1, "parallel.pp",
                   "this form has no CUDA graphs in a pipeline");
}

}  // namespace

void limit_torchtitan_3(Limits& layout) { limit_recipe(layout); }
std::string write_torchtitan_3(Handover& layout) { return Recipe3(layout).write(); }

void limit_torchtitan_4(Limits& layout) {
  limit_recipe(layout);
  const TrainJob& job = layout.job;
  layout.refuse_if(job.recompute.kind == Recompute::Kind::kPerOp, "recompute", "it has no per_op");
  layout.refuse_if(job.network->experts() > 0 && job.parallel.ep < job.parallel.tp, "parallel.ep",
                   "it must be at least tp");
}
std::string write_torchtitan_4(Handover& layout) { return Recipe4(layout).write(); }

}  // namespace meshwright::exchange
