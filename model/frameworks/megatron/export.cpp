#include <algorithm>
#include <cmath>

#include "model/base/text.h"
#include "model/frameworks/common/handover.h"
#include "model/frameworks/common/llama_like.h"
#include "model/nn/modules/rotary.h"

namespace meshwright::exchange {
namespace {

/// Only numbers and our own words go into the command, so nothing of the user's needs quoting.
class Command {
 public:
  explicit Command(Handover& layout)
      : layout_(layout), job_(layout.job), parallel_(job_.parallel), network_(*job_.network) {}

  std::string write() {
    add_sizes();
    add_attention();
    add_positions();
    if (const auto* experts = network_.find<nn::Moe>()) add_experts(experts->config);
    add("micro-batch-size", job_.batch.micro);
    add("global-batch-size", job_.batch.global);
    add("seq-length", job_.batch.seq);
    add_degrees();
    add_stages();
    add_sharding();
    add_recomputation();
    add_precision();
    add_optimizer();
    layout_.refuse_if(job_.lora.has_value(), "lora", "pretrain_gpt.py trains every weight");
    layout_.notes.emplace_back("Give the script your data, tokenizer and checkpoint arguments; it passes them on.");
    return launcher() + text_ + "  \"$@\"\n";
  }

 private:
  template <typename Number>
  void add(std::string_view flag, const Number& value) {
    text_ += fmt::format("  --{} {} \\\n", flag, value);
  }
  void add_if(bool on, std::string_view flag) {
    if (on) text_ += fmt::format("  --{} \\\n", flag);
  }
  bool uses_fsdp() const { return parallel_.zero >= 2; }

  std::string launcher() {
    const std::int64_t ranks = parallel_.ranks();
    const std::int64_t per_node = std::min<std::int64_t>(ranks, layout_.cluster.devices_per_node);
    const std::int64_t nodes = (ranks + per_node - 1) / per_node, left = ranks % per_node;
    const bool one_connection = !uses_fsdp() && (parallel_.tp > 1 || parallel_.cp > 1);
    std::string processes = std::to_string(per_node);
    std::string meeting = nodes > 1 ? R"( --rdzv-backend c10d --rdzv-endpoint "$MASTER_ADDR")" : "";
    if (left > 0) {
      // Numbered nodes keep the short one last, as in the prediction.
      processes = fmt::format("$((NODE_RANK == {} ? {} : {}))", nodes - 1, left, per_node);
      meeting = R"( --node-rank "${NODE_RANK:?}" --master-addr "$MASTER_ADDR")";
      layout_.notes.push_back(
          fmt::format("Set NODE_RANK on each node, from 0 to {}; the last uses {} of its GPUs.", nodes - 1, left));
    }
    return fmt::format(
        "#!/bin/sh\n# Run it on each node, in the root of Megatron-LM.\n{}"
        "exec torchrun --nnodes {} --nproc-per-node {}{} pretrain_gpt.py \\\n",
        one_connection ? "export CUDA_DEVICE_MAX_CONNECTIONS=1\n" : "", nodes, processes, meeting);
  }

  void add_sizes() {
    const auto dense = std::ranges::find_if(
        network_.layers, [](const Layer& layer) { return layer.is_block() && layer.find<nn::Moe>() == nullptr; });
    const nn::Mlp::Config& mlp =
        dense != network_.layers.end() ? dense->find<nn::Mlp>()->config : network_.find<nn::Moe>()->config.expert;
    const nn::NormStyle& norm = network_.layers[network_.layers.size() - 2].find<nn::Norm>()->style;
    const auto* attention = network_.find<nn::Attention>();
    const auto* latent = network_.find<nn::LatentAttention>();
    add("num-layers", network_.blocks());
    add("hidden-size", network_.hidden);
    add("ffn-hidden-size",
        dense != network_.layers.end() ? mlp.width : Field(network_.config)["intermediate_size"].integer_or(mlp.width));
    add("vocab-size", network_.vocabulary);
    add_if(!network_.tied(), "untie-embeddings-and-output-weights");
    add("normalization", norm.centred ? "LayerNorm" : "RMSNorm");
    add("norm-epsilon", norm.epsilon);
    add("init-method-std", network_.initializer_range);
    const bool known = mlp.activation.gated ? mlp.activation.is_swiglu() : mlp.activation.name.starts_with("gelu");
    layout_.refuse_if(!known, "model", fmt::format("it has no flag for the activation {}", mlp.activation.name));
    add_if(mlp.activation.gated, "swiglu");
    layout_.refuse_if((attention != nullptr ? attention->config.output_bias : latent->config.bias) != mlp.bias, "model",
                      "biases go on all linear layers, or on qkv alone");
    add_if(!mlp.bias, "disable-bias-linear");
    add_if(attention != nullptr && attention->config.bias && !mlp.bias, "add-qkv-bias");
    add("attention-dropout", network_.find<nn::AttentionCore>()->dropout);
    add("hidden-dropout", network_.find<nn::Block>()->dropout);
  }

  /// A list with a 1 for each block that passes the test, as Megatron's patterns are written.
  template <typename Test>
  std::string pattern(const Test& test) const {
    std::vector<std::string> marks;
    for (const Layer& layer : job_.network->layers) {
      if (layer.kind == Layer::Kind::kBlock) marks.emplace_back(test(layer) ? "1" : "0");
    }
    return "'[" + join(marks, ",") + "]'";
  }

  void add_attention() {
    const nn::AttentionCore& core = *network_.find<nn::AttentionCore>();
    const auto* latent = network_.find<nn::LatentAttention>();
    add("num-attention-heads", core.heads);
    if (!job_.flash_attention) add("attention-backend", "unfused");
    add_if(latent != nullptr || network_.find<nn::Attention>()->query_norm, "qk-layernorm");
    if (latent != nullptr) {
      add_if(true, "multi-latent-attention");
      if (latent->query_down) add("q-lora-rank", latent->config.query_rank);
      add("kv-lora-rank", latent->config.key_value_rank);
      add("qk-head-dim", latent->config.plain_dim);
      add("qk-pos-emb-head-dim", latent->config.rope_dim);
      add("v-head-dim", core.value_dim);
      return;
    }
    add("kv-channels", core.head_dim);
    add_if(core.key_value_heads != core.heads, "group-query-attention");
    if (core.key_value_heads != core.heads) add("num-query-groups", core.key_value_heads);
    const auto window_of = [](const Layer& layer) {
      return layer.is_block() ? layer.find<nn::AttentionCore>()->mask.window : 0;
    };
    std::int64_t window = 0;
    for (const Layer& layer : network_.layers) window = std::max(window, window_of(layer));
    if (window == 0) return;
    add("window-size", fmt::format("{},0", window - 1));  // positions before and after a query's own
    const std::string sliding = pattern(window_of);
    if (sliding.find('0') != std::string::npos) add("window-attn-skip-freq", sliding);
  }

  void add_positions() {
    const auto* rotary = network_.find<nn::Rotary>();
    add("max-position-embeddings", std::max(network_.positions, job_.batch.seq));
    add("position-embedding-type", rotary != nullptr ? "rope" : "learned_absolute");
    if (rotary == nullptr) return;
    const nn::Rope& rope = rotary->rope;
    layout_.refuse_if(rope.theta != std::floor(rope.theta), "model.rope_theta", "it takes whole numbers");
    add("rotary-base", fmt::format("{:.0f}", rope.theta));
    if (network_.find<nn::LatentAttention>() != nullptr && (rope.scaling == "yarn" || rope.scaling == "default")) {
      add("rope-type", rope.scaling == "yarn" ? "yarn" : "rope");
      if (rope.scaling != "yarn") return;
      add("rotary-scaling-factor", rope.factor);
      add("mscale", Field(job_.network->config)["rope_scaling"]["mscale"].number_or(1));
      add("mscale-all-dim", Field(job_.network->config)["rope_scaling"]["mscale_all_dim"].number_or(0));
    } else if (rope.scaling == "llama3") {
      add_if(true, "use-rope-scaling");
      add("rope-scaling-factor", rope.factor);
    } else {
      layout_.refuse_if(rope.scaling != "default", "model.rope_scaling", "it has flags for llama3 scaling alone");
    }
  }

  void add_experts(const nn::Moe::Config& config) {
    const nn::Routing& experts = config.routing;
    add("num-experts", experts.experts);
    add("moe-router-topk", experts.per_token);
    add("moe-ffn-hidden-size", config.expert.width);
    if (config.shared) add("moe-shared-expert-intermediate-size", config.shared->width);
    const std::string routed = pattern([](const Layer& layer) { return layer.find<nn::Moe>() != nullptr; });
    if (routed.find('0') != std::string::npos) add("moe-layer-freq", routed);
    if (experts.sigmoid) add("moe-router-score-function", "sigmoid");
    add_if(!experts.normalize && !experts.sigmoid, "moe-router-pre-softmax");
    if (experts.scale != 1) add("moe-router-topk-scaling-factor", experts.scale);
    add("moe-token-dispatcher-type", "alltoall");
    add_if(job_.dtype() == DType::kBFloat16, "moe-grouped-gemm");
    add("expert-model-parallel-size", parallel_.ep);
    add("expert-tensor-parallel-size", parallel_.expert_tp());
    layout_.refuse_if(parallel_.tp > 1 && !parallel_.sequence_parallel, "parallel.sequence_parallel",
                      "experts with tensor parallelism need it");
    layout_.refuse_if(parallel_.ep > 1 && job_.precision == Precision::kFp16, "precision",
                      "expert parallelism does not take fp16");
  }

  void add_degrees() {
    add("tensor-model-parallel-size", parallel_.tp);
    add("pipeline-model-parallel-size", parallel_.pp);
    add("context-parallel-size", parallel_.cp);
    layout_.refuse_if(parallel_.cp > 1 && job_.batch.seq % (2 * std::int64_t{parallel_.cp}) != 0, "parallel.cp",
                      "the sequence must be a multiple of twice this");
    const bool sequence_parallel = parallel_.sequence_parallel && parallel_.tp > 1;
    add_if(sequence_parallel, "sequence-parallel");
    add_if(sequence_parallel && job_.framework.tensor_pipelining > 0, "tp-comm-overlap");
    if (layout_.has_order(kUsualOrder)) return;
    add_if(true, "use-tp-pp-dp-mapping");
    layout_.refuse_if(!layout_.has_order({Axis::kTensor, Axis::kContext, Axis::kPipeline, Axis::kData}),
                      "parallel.order", "it has tp-cp-dp-pp and tp-cp-pp-dp");
  }

  /// E is the embedding, t a block and L the loss; a bar ends a stage.
  std::string stage_layout() const {
    const std::vector<std::int64_t> blocks = layout_.blocks();
    std::vector<std::string> stages;
    stages.reserve(blocks.size());
    for (const std::int64_t count : blocks)
      stages.push_back(count > 3 ? fmt::format("t*{}", count) : std::string(count, 't'));
    return "'E" + join(stages, "|") + "L'";
  }

  void add_stages() {
    layout_.refuse_if(job_.pipeline["global_spec"].size() > 0 || job_.pipeline["global_spec"].is_text(),
                      "pipeline.global_spec", "each of its stages makes its own rotary table");
    if (parallel_.pp == 1) return layout_.refuse_if(layout_.chunks() > 1, "pipeline.chunks", "they need a pipeline");
    layout_.refuse_if(layout_.schedule != "1f1b" && layout_.schedule != "interleaved", "pipeline.schedule",
                      fmt::format("it runs 1f1b and interleaved, not {}", layout_.schedule));
    const bool interleaved = layout_.chunks() > 1;
    layout_.refuse_if(interleaved && job_.microbatches() % parallel_.pp != 0, "pipeline.chunks",
                      fmt::format("its rounds are ours only if pp divides the {} microbatches", job_.microbatches()));
    const std::vector<std::int64_t> blocks = layout_.blocks();
    if (std::count(blocks.begin(), blocks.end(), blocks.front()) != std::ssize(blocks))
      return add("pipeline-model-parallel-layout", stage_layout());
    if (interleaved) add("num-layers-per-virtual-pipeline-stage", blocks.front());
  }

  void add_sharding() {
    add_if(parallel_.zero > 0, "use-distributed-optimizer");
    add_if(job_.framework.overlap_reduce, "overlap-grad-reduce");
    add_if(parallel_.zero > 0 && job_.framework.overlap_reduce && job_.framework.overlap_gather,
           "overlap-param-gather");
    if (parallel_.shard > 0 && parallel_.zero > 0)
      add("num-distributed-optimizer-instances", parallel_.dp * parallel_.cp / parallel_.shard);
    if (uses_fsdp()) {
      layout_.refuse_if(parallel_.pp > 1, "parallel.zero", "with a pipeline it shards the optimiser alone, as zero 1");
      add_if(true, "use-megatron-fsdp");
      add("data-parallel-sharding-strategy", parallel_.zero == 2 ? "optim_grads" : "optim_grads_params");
      add("ckpt-format", "fsdp_dtensor");
    }
    if (parallel_.offload == Offload::kNone) return;
    layout_.refuse_if(parallel_.zero != 1, "parallel.offload", "it offloads the optimiser, at zero 1");
    add_if(true, "optimizer-cpu-offload");
    add_if(true, "overlap-cpu-optimizer-d2h-h2d");
    add_if(true, "use-precision-aware-optimizer");
  }

  void add_recomputation() {
    const Recompute& recompute = job_.recompute;
    if (recompute.kind == Recompute::Kind::kSelective) {
      const bool grouped = network_.experts() > 0 && job_.dtype() == DType::kBFloat16;
      add("recompute-granularity", "selective");
      add("recompute-modules", !job_.flash_attention ? "core_attn" : grouped ? "layernorm moe_act" : "layernorm");
    } else if (recompute.kind == Recompute::Kind::kFull && recompute.layers != 0) {
      add("recompute-granularity", "full");
      add("recompute-method", recompute.layers ? "block" : "uniform");
      add("recompute-num-layers", recompute.layers.value_or(1));
    }
  }

  void add_precision() {
    add_if(job_.dtype() == DType::kBFloat16, "bf16");
    add_if(job_.dtype() == DType::kBFloat16 && !job_.framework.fp32_gradients, "grad-reduce-in-bf16");
    if (job_.precision == Precision::kFp8) {
      add("fp8-format", "hybrid");
      add("fp8-recipe", "tensorwise");
    }
    if (job_.precision != Precision::kFp16) return;
    add_if(true, "fp16");
    add_if(job_.framework.fp32_gradients, "accumulate-allreduce-grads-in-fp32");
    const bool dynamic = job_.optimizer.loss_scale_interval > 0;
    add(dynamic ? "initial-loss-scale" : "loss-scale", job_.optimizer.loss_scale);
    if (dynamic) add("loss-scale-window", job_.optimizer.loss_scale_interval);
  }

  void add_optimizer() {
    const Optimizer& optimizer = job_.optimizer;
    add("lr", optimizer.lr);
    add("adam-beta1", optimizer.beta1);
    add("adam-beta2", optimizer.beta2);
    add("adam-eps", optimizer.epsilon);
    add("weight-decay", optimizer.weight_decay);
    add("clip-grad", optimizer.clip);
    if (layout_.steps() > 0) add("train-iters", layout_.steps());
  }

  Handover& layout_;
  const TrainJob& job_;
  const Parallelism& parallel_;
  const Network& network_;
  std::string text_;
};

}  // namespace

std::string write_megatron(Handover& layout) {
  const Network& network = *layout.job.network;
  layout.refuse_if(!is_llama_like(network) && network.type != "gpt2", "model",
                   network.is_language_model() ? "we write no flags for a network of this kind"
                                               : "a network given layer by layer has no flags");
  return layout.refusals.empty() ? Command(layout).write() : "";
}

}  // namespace meshwright::exchange
