#include "model/training/job/key_advice.h"

#include "model/base/text.h"
#include "model/nn/modules/latent_attention.h"
#include "model/nn/modules/moe.h"
#include "model/training/job/rates.h"

namespace meshwright {
namespace {

/// The keys of each section that people also write at the top.
constexpr std::pair<std::string_view, std::string_view> kSectionKeys[] = {
    {"parallel", "dp tp pp cp ep etp zero sequence_parallel offload cp_comm offload_activations"},
    {"moe", "dispatcher routing imbalance"},
    {"batch", "global micro seq"},
    {"pipeline", "schedule chunks split_spec global_spec"},
    {"optimizer", "lr"},
    {"data", "weights tokens steps"}};

/// Our key, and what Megatron, torchtitan, DeepSpeed and transformers call it.
constexpr std::pair<std::string_view, std::string_view> kSynonyms[] = {
    {"gpus", "world_size num_gpus nodes nnodes ranks"},
    {"batch.global", "batch_size global_batch_size train_batch_size gbs"},
    {"batch.micro", "micro_batch_size local_batch_size per_device_train_batch_size mbs"},
    {"batch.seq", "seq_len seq_length sequence_length max_seq_len"},
    {"parallel.dp", "data_parallel ddp"},
    {"parallel.tp", "tensor tensor_parallel tensor_parallel_size tensor_parallel_degree tensor_model_parallel_size"},
    {"parallel.pp", "pipeline_parallel pipeline_parallel_size pipeline_parallel_degree pipeline_model_parallel_size"},
    {"parallel.cp", "context_parallel context_parallel_size context_parallel_degree"},
    {"parallel.ep", "expert_parallel expert_parallel_degree expert_model_parallel_size"},
    {"parallel.sequence_parallel", "sp"},
    {"parallel.zero", "fsdp zero_stage"},
    {"parallel.shard", "hsdp dp_shard"},
    {"pipeline.chunks", "vp vpp virtual_stages virtual_pipeline_model_parallel_size"},
    {"recompute", "activation_checkpoint activation_checkpointing gradient_checkpointing"},
    {"precision", "dtype mixed_precision"}};

void refuse_for(const Field& given, std::string_view ours) {
  if (given) given.fail("unknown key; did you mean '{}'?", ours);
}

/// Why the network has no such part, or empty if it may have.
std::string_view lack_of(BlockPart part, const Network& network) {
  using enum BlockPart;
  const auto* moe = network.find<nn::Moe>();
  const bool of_experts = part == kMoeActivation || part == kMoe || part == kSharedExperts || part == kExpertFc1;
  if (of_experts && moe == nullptr) return "the model has no experts";
  if (part == kSharedExperts && !moe->shared) return "the model has no shared experts";
  if (part == kMlaUpProjection && network.find<nn::LatentAttention>() == nullptr) return "the model has no MLA";
  return part == kMlp && network.find<nn::Mlp>() == nullptr ? "the model has no dense MLP" : "";
}

}  // namespace

void refuse_misplaced_keys(const Field& job) {
  for (const auto& [section, keys] : kSectionKeys) {
    for (const std::string_view key : split(keys, ' ')) refuse_for(job[key], fmt::format("{}.{}", section, key));
  }
  for (const auto& [ours, theirs] : kSynonyms) {
    for (const std::string_view key : split(theirs, ' ')) {
      refuse_for(job[key], ours);
      for (const std::string_view section : {"parallel", "batch", "pipeline"}) {
        if (job[section].value().is_map()) refuse_for(job[section][key], ours);
      }
    }
  }
}

std::vector<std::string> idle_key_notes(const Field& job, const TrainJob& read, std::int64_t stages) {
  std::vector<std::string> notes;
  const auto idle_if = [&](bool idle, std::string_view key, std::string_view why) {
    if (idle) notes.push_back(fmt::format("{} changes nothing: {}.", key, why));
  };
  const Network& network = *read.network;
  const Parallelism& parallel = read.parallel;
  const bool dense = network.experts() == 0;
  idle_if(dense && job["moe"].value().size() > 0, "moe", "the model has no experts");
  idle_if(dense && parallel.etp > 1, "parallel.etp", "the model has no experts");
  const bool together = !dense && parallel.ep == 1 && parallel.expert_tp() == 1;
  idle_if(together && job["moe"]["dispatcher"], "moe.dispatcher", "parallel.ep is 1");
  idle_if(together && read.moe.imbalance > 1, "moe.imbalance", "parallel.ep is 1");
  if (const auto* moe = network.find<nn::Moe>(); moe != nullptr && parallel.ep > 1) {
    const nn::Routing& routing = moe->config.routing;
    const double most =
        std::min<double>(parallel.ep, static_cast<double>(routing.experts) / static_cast<double>(routing.per_token));
    idle_if(read.moe.imbalance > most, fmt::format("moe.imbalance above {:g}", most),
            "that is all that a rank can be sent");
  }
  idle_if(dense && read.cuda_graphs.moe_router, "moe_router in cuda_graphs", "the model has no experts");
  idle_if(!dense && read.cuda_graphs.mlp, "mlp in cuda_graphs", "in an MoE model, moe_router takes its place");
  for (int index = 0; index <= static_cast<int>(BlockPart::kExpertFc1); ++index) {
    const auto part = static_cast<BlockPart>(index);
    const std::string_view why = lack_of(part, network);
    if (why.empty()) continue;
    idle_if(read.recompute.modules.has(part), fmt::format("{} in recompute.modules", name_of(part)), why);
    idle_if(parallel.offload_activations.modules.has(part),
            fmt::format("{} in parallel.offload_activations.modules", name_of(part)), why);
  }
  idle_if(parallel.sequence_parallel && parallel.tp == 1, "parallel.sequence_parallel", "parallel.tp is 1");
  idle_if(job["parallel"]["cp_comm"] && parallel.cp == 1, "parallel.cp_comm", "parallel.cp is 1");
  idle_if(read.batch.documents >= read.batch.seq, "batch.documents", "one document fills the whole sequence");
  const Field pipeline = job["pipeline"];
  idle_if(pipeline["split_spec"] && stages == 1, "pipeline.split_spec", "there is only one stage");
  idle_if(pipeline["max_activations"] && !same_name(pipeline["schedule"].value().text(), "auto"),
          "pipeline.max_activations", "only the schedule auto obeys it");
  const Value& own = job["framework"].value();
  idle_if(own["fp8_parameters"].flag() && !read.quantized(), "framework.fp8_parameters",
          fmt::format("the precision is {}", name_of(read.precision)));
  if (read.framework.release > kNewestRelease)
    notes.emplace_back("framework.release is later than any run behind the profile, so it counts as the newest.");
  return notes;
}

}  // namespace meshwright
