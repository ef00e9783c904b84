#include <algorithm>

#include "model/base/text.h"
#include "model/cluster/cluster.h"
#include "model/frameworks/common/targets.h"
#include "model/frameworks/megatron/flags.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"

namespace meshwright::exchange {
namespace {

using Dispatcher = MoeOptions::Dispatcher;
using Routing = MoeOptions::Routing;

class Command : FlagList {
 public:
  explicit Command(Handover& layout)
      : layout_(layout), job_(layout.job), parallel_(job_.parallel), experts_(job_.network->find<nn::Moe>()) {}

  std::string write() {
    add_network_flags(layout_, *this);
    if (job_.mtp > 0) add("mtp-num-layers", job_.mtp);
    add("micro-batch-size", job_.batch.micro);
    add("global-batch-size", job_.batch.global);
    add("seq-length", job_.batch.seq);
    add_degrees();
    add_stages();
    add_sharding();
    if (experts_ != nullptr) add_experts();
    add_recomputation();
    add_activation_offload();
    add_precision();
    add_kernels();
    add_optimizer();
    layout_.refuse_if(job_.lora.has_value(), "lora", "pretrain_gpt.py trains every weight");
    layout_.notes.emplace_back("Give the script your data, tokenizer and checkpoint arguments; it passes them on.");
    std::string text = environment() + launcher();
    for (const auto& [name, value] : all()) {
      const std::string_view quote = value.find_first_of("[|*") != std::string::npos ? "'" : "";
      text += fmt::format("  {}{}{}{}{} \\\n", name, value.empty() ? "" : " ", quote, value, quote);
    }
    return text + "  \"$@\"\n";
  }

 private:
  bool uses_fsdp() const { return parallel_.zero >= 2; }
  bool overlaps_experts() const { return experts_ != nullptr && job_.moe.overlap; }

  /// One connection makes the device start kernels in the host's order, which its tensor-parallel overlap relies on.
  std::string environment() const {
    std::string text = "#!/bin/sh\n# Run it on each node, in the root of Megatron-LM.\n";
    if (uses_fsdp() || overlaps_experts()) {
      text += "export CUDA_DEVICE_MAX_CONNECTIONS=32\n";
    } else if (parallel_.tp > 1 || parallel_.cp > 1) {
      text += "export CUDA_DEVICE_MAX_CONNECTIONS=1\n";
    }
    if (job_.framework.allocator != "expandable") return text;
    text += "export PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True\n";
    return job_.cuda_graphs.any() ? text + "export NCCL_GRAPH_REGISTER=0\n" : text;
  }

  std::string launcher() {
    const std::int64_t ranks = parallel_.ranks();
    const std::int64_t per_node = std::min<std::int64_t>(ranks, layout_.cluster.devices_per_node);
    const std::int64_t nodes = (ranks + per_node - 1) / per_node, left = ranks % per_node;
    std::string processes = std::to_string(per_node), count;
    std::string meeting = nodes > 1 ? R"( --rdzv-backend c10d --rdzv-endpoint "$MASTER_ADDR")" : "";
    if (left > 0) {
      // Numbered nodes keep the short one last, as in the prediction.
      count = fmt::format("export WORLD_SIZE={}\n", ranks);
      processes = fmt::format("$((NODE_RANK == {} ? {} : {}))", nodes - 1, left, per_node);
      meeting = R"( --node-rank "${NODE_RANK:?}" --master-addr "$MASTER_ADDR")";
      layout_.notes.push_back(
          fmt::format("Set NODE_RANK on each node, from 0 to {}; the last uses {} of its GPUs.", nodes - 1, left));
    }
    return fmt::format("{}exec torchrun --nnodes {} --nproc-per-node {}{} pretrain_gpt.py \\\n", count, nodes,
                       processes, meeting);
  }

  void add_degrees() {
    add("tensor-model-parallel-size", parallel_.tp);
    add("pipeline-model-parallel-size", parallel_.pp);
    add("context-parallel-size", parallel_.cp);
    constexpr std::string_view kContextComms[] = {"p2p", "all_gather", "a2a"};
    if (parallel_.cp > 1) add("cp-comm-type", kContextComms[static_cast<int>(parallel_.cp_comm)]);
    const bool sequence_parallel = parallel_.sequence_parallel && parallel_.tp > 1;
    add_if(sequence_parallel, "sequence-parallel");
    add_if(sequence_parallel && job_.framework.overlap_tensor && job_.framework.tensor_pipelining > 0,
           "tp-comm-overlap");
    add_if(!layout_.has_order(kUsualOrder), "use-tp-pp-dp-mapping");
    if (job_.framework.vocabulary_multiple != 128)
      add("make-vocab-size-divisible-by", std::max<std::int64_t>(1, job_.framework.vocabulary_multiple));
  }

  /// E is the embedding, t a block, m a multi-token prediction layer and L the loss; a bar ends a stage.
  std::string stage_layout() const {
    std::vector<std::string> stages;
    for (std::size_t stage = 0; const std::int64_t count : layout_.blocks()) {
      stages.push_back(count > 3 ? fmt::format("t*{}", count) : std::string(count, 't'));
      stages.back().append(std::ranges::count(layout_.stages[stage++], Layer::Kind::kPrediction, &Layer::kind), 'm');
    }
    return "E" + join(stages, "|") + "L";
  }

  void add_stages() {
    layout_.refuse_if(job_.pipeline["global_spec"].size() > 0 || job_.pipeline["global_spec"].is_text(),
                      "pipeline.global_spec", "each of its stages makes its own rotary table");
    if (parallel_.pp == 1) return;
    const std::vector<std::int64_t> blocks = layout_.blocks();
    if (std::count(blocks.begin(), blocks.end(), blocks.front()) != std::ssize(blocks))
      return add("pipeline-model-parallel-layout", stage_layout());
    if (layout_.chunks > 1) add("num-layers-per-virtual-pipeline-stage", blocks.front());
  }

  void add_sharding() {
    const Framework& framework = job_.framework;
    add_if(parallel_.zero > 0, "use-distributed-optimizer");
    add_if(framework.overlap_reduce, "overlap-grad-reduce");
    add_if(parallel_.zero > 0 && framework.overlap_reduce && framework.overlap_gather, "overlap-param-gather");
    if (parallel_.zero > 0 && framework.overlap_gather && !framework.overlap_reduce)
      layout_.notes.emplace_back("It overlaps its gathers only if it overlaps its reductions: slower than predicted.");
    if (framework.overlap_reduce && !uses_fsdp())
      add("ddp-bucket-size", std::max<std::int64_t>(1, framework.bucket_bytes / (framework.fp32_gradients ? 4 : 2)));
    add_if(!framework.fused_accumulation, "no-gradient-accumulation-fusion");
    if (parallel_.shard > 0 && parallel_.zero > 0)
      add("num-distributed-optimizer-instances", parallel_.dp * parallel_.cp / parallel_.shard);
    if (uses_fsdp()) {
      add_if(true, "use-megatron-fsdp");
      add("data-parallel-sharding-strategy", parallel_.zero == 2 ? "optim_grads" : "optim_grads_params");
      add("ckpt-format", "fsdp_dtensor");
      if (framework.fp32_gradients) add("megatron-fsdp-main-grads-dtype", "fp32");
    }
    const bool offloaded = parallel_.offload != Offload::kNone, narrow = job_.optimizer.moments != DType::kFloat32;
    add_if(offloaded, "optimizer-cpu-offload");
    add_if(offloaded, "overlap-cpu-optimizer-d2h-h2d");
    add_if(offloaded || narrow, "use-precision-aware-optimizer");
    if (!narrow) return;
    add("exp-avg-dtype", "bf16");
    add("exp-avg-sq-dtype", "bf16");
  }

  /// A router that nothing holds back sends every token to a few experts. Where a bias does that, DeepSeek-V3's report
  /// adds a slight loss over each sequence.
  void add_load_balancing() {
    const bool biased = experts_->config.correction_bias.has_value();
    double weight = job_.moe.aux_loss > 0 ? job_.moe.aux_loss : experts_->config.routing.auxiliary_coefficient;
    if (weight == 0) {
      weight = biased ? 1e-4 : 1e-2;
      layout_.notes.push_back(
          fmt::format("The load-balancing loss has a weight of {:g}; moe.aux_loss sets it.", weight));
    }
    add("moe-router-load-balancing-type", biased ? "seq_aux_loss" : "aux_loss");
    add("moe-aux-loss-coeff", weight);
    layout_.note_routing();
    add_if(job_.moe.routing == Routing::kBalanced, "moe-router-force-load-balancing");
    if (job_.moe.drops()) add("moe-expert-capacity-factor", job_.moe.capacity.value_or(1));
    add_if(job_.moe.routing == Routing::kDropAndPad, "moe-pad-expert-input-to-capacity");
  }

  void add_experts() {
    const MoeOptions& moe = job_.moe;
    add("expert-model-parallel-size", parallel_.ep);
    add("expert-tensor-parallel-size", parallel_.expert_tp());
    const bool flexible = moe.dispatcher != Dispatcher::kAllToAll && parallel_.ep > 1;
    add("moe-token-dispatcher-type", flexible ? "flex" : "alltoall");
    if (flexible) add("moe-flex-dispatcher-backend", name_of(moe.dispatcher));
    layout_.refuse_if(flexible && moe.dispatcher == Dispatcher::kDeepEp && moe.routing == Routing::kDropAndPad,
                      "moe.routing", "its DeepEP dispatcher does not pad; moe.dispatcher=alltoall does");
    add("moe-router-dtype", "fp32");
    add_if(true, "moe-permute-fusion");
    add_if(moe.kernels != MoeOptions::Kernels::kSequential, "moe-grouped-gemm");
    add_if(moe.kernels == MoeOptions::Kernels::kFused, "use-transformer-engine-op-fuser");
    add_if(moe.overlap, "overlap-moe-expert-parallel-comm");
    layout_.refuse_if(moe.overlap && job_.mtp > 1, "mtp", "moe.overlap takes one such layer at most");
    add_load_balancing();
  }

  /// Those that the network lacks are left out, as the planner does.
  std::vector<std::string> recomputed_modules() {
    const Recompute& recompute = job_.recompute;
    if (recompute.kind == Recompute::Kind::kSelective && !job_.flash_attention) return {"core_attn"};
    const bool grouped = job_.moe.kernels != MoeOptions::Kernels::kSequential;
    std::vector<std::string> modules;
    for (const BlockPart part :
         {BlockPart::kCoreAttention, BlockPart::kLayerNorm, BlockPart::kMoeActivation, BlockPart::kMlaUpProjection,
          BlockPart::kMlp, BlockPart::kMoe, BlockPart::kSharedExperts}) {
      const bool selective = recompute.kind == Recompute::Kind::kSelective &&
                             (part == BlockPart::kLayerNorm || part == BlockPart::kMoeActivation);
      if (!selective && !recompute.modules.has(part)) continue;
      if (part == BlockPart::kMoeActivation && experts_ == nullptr) continue;
      if (part == BlockPart::kMlaUpProjection && job_.network->find<nn::LatentAttention>() == nullptr) continue;
      layout_.refuse_if(part == BlockPart::kMoeActivation && !grouped, "recompute",
                        "moe_act needs grouped moe.kernels");
      modules.emplace_back(name_of(part));
    }
    return modules;
  }

  void add_recomputation() {
    const Recompute& recompute = job_.recompute;
    if (recompute.kind == Recompute::Kind::kFull && layout_.recomputes()) {
      add("recompute-granularity", "full");
      add("recompute-method", recompute.layers ? "block" : "uniform");
      add("recompute-num-layers", recompute.layers.value_or(1));
    } else if (const std::vector<std::string> modules = recomputed_modules(); !modules.empty()) {
      add("recompute-granularity", "selective");
      add("recompute-modules", join(modules, " "));
    }
  }

  void add_activation_offload() {
    const ActivationOffload& offload = parallel_.offload_activations;
    if (offload.layers > 0) {
      add("cpu-offloading-num-layers", offload.layers);
      layout_.refuse_if(offload.layers >= job_.network->blocks(), "parallel.offload_activations",
                        "it keeps the last layer's on the device");
    }
    if (!offload.modules) return;
    std::vector<std::string> modules;
    for (const BlockPart part : {BlockPart::kCoreAttention, BlockPart::kMoeActivation, BlockPart::kExpertFc1}) {
      if (offload.modules.has(part)) modules.emplace_back(name_of(part));
    }
    if (offload.modules.has(BlockPart::kLayerNorm)) modules.emplace_back("attn_norm mlp_norm");
    add_if(true, "fine-grained-activation-offloading");
    add("offload-modules", join(modules, " "));
  }

  void add_quantization() {
    const bool narrow = job_.framework.fp8_parameters;
    if (job_.precision == Precision::kNvFp4) {
      add("fp4-format", "e2m1");
      add("fp4-recipe", "nvfp4");
      return add_if(narrow, "fp4-param-gather");
    }
    const bool by_tensor = job_.precision == Precision::kFp8, micro = job_.precision == Precision::kMxFp8;
    add("fp8-format", by_tensor ? "hybrid" : "e4m3");
    add("fp8-recipe", by_tensor ? "tensorwise" : micro ? "mxfp8" : "blockwise");
    add_if(narrow, "fp8-param-gather");
    add_if(narrow && micro && !uses_fsdp(), "reuse-grad-buf-for-mxfp8-param-ag");
  }

  void add_precision() {
    add_if(job_.dtype() == DType::kBFloat16, "bf16");
    add_if(job_.dtype() == DType::kBFloat16 && !job_.framework.fp32_gradients, "grad-reduce-in-bf16");
    if (job_.quantized()) add_quantization();
    if (job_.precision != Precision::kFp16) return;
    add_if(true, "fp16");
    add_if(job_.framework.fp32_gradients, "accumulate-allreduce-grads-in-fp32");
    const bool dynamic = job_.optimizer.loss_scale_interval > 0;
    add(dynamic ? "initial-loss-scale" : "loss-scale", job_.optimizer.loss_scale);
    if (dynamic) add("loss-scale-window", job_.optimizer.loss_scale_interval);
  }

  void add_kernels() {
    if (!job_.flash_attention) add("attention-backend", "unfused");
    if (job_.fp8_attention)
      layout_.notes.emplace_back("fp8 attention has no flag: set fp8_dot_product_attention in its TransformerConfig.");
    add_if(job_.loss == LossKind::kFused, "cross-entropy-loss-fusion");
    layout_.refuse_if(job_.loss == LossKind::kChunked, "loss", "it has plain and fused");
    layout_.refuse_if(job_.compile, "compile", "its kernels are Transformer Engine's, and not compiled");
    const CudaGraphs& graphs = job_.cuda_graphs;
    if (!graphs.any()) return;
    add("cuda-graph-impl", graphs.full ? "full_iteration" : "transformer_engine");
    add_if(true, "te-rng-tracker");
    add_if(graphs.full, "no-check-for-nan-in-loss-and-grad");
    std::vector<std::string> scopes;
    const Value named = describe(graphs);
    for (const Value& scope : named.items()) scopes.push_back(scope.text());
    if (!scopes.empty()) add("cuda-graph-modules", join(scopes, " "));
    layout_.refuse_if(experts_ != nullptr && graphs.layers && job_.moe.routing != Routing::kDropAndPad, "cuda_graphs",
                      "whole MoE layers need the fixed shapes of moe.routing=drop_and_pad");
    layout_.refuse_if(experts_ == nullptr && graphs.moe_router, "cuda_graphs", "the model has no router");
    if (experts_ != nullptr && graphs.full && job_.moe.routing != Routing::kDropAndPad)
      layout_.notes.emplace_back("A whole-step graph needs bounded shapes: add --moe-expert-rank-capacity-factor.");
  }

  void add_optimizer() {
    const Optimizer& optimizer = job_.optimizer;
    if (optimizer.kind == Optimizer::Kind::kMuon) add("optimizer", "muon");
    add("lr", optimizer.lr);
    add("adam-beta1", optimizer.beta1);
    add("adam-beta2", optimizer.beta2);
    add("adam-eps", optimizer.epsilon);
    add("weight-decay", optimizer.weight_decay);
    add("clip-grad", layout_.clip());
    const std::int64_t steps = layout_.steps("--train-iters");
    add("train-iters", steps);
    add("eval-interval", steps);
  }

  Handover& layout_;
  const TrainJob& job_;
  const Parallelism& parallel_;
  const nn::Moe* experts_;
};

}  // namespace

std::string write_megatron(Handover& layout) { return Command(layout).write(); }

}  // namespace meshwright::exchange
