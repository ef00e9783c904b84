#pragma once

#include <fmt/core.h>

#include <numeric>
#include <string>
#include <vector>

#include "model/base/document.h"
#include "tests/support/property.h"

namespace meshwright::testing {

inline Value yaml(const std::string& text) { return parse_document(text, {.name = "test"}); }

/// A small model that has real kernels. Its vocabulary and MLP need not divide by anything.
inline Value random_llama(Random& random) {
  const std::string type = random.pick(std::vector<std::string>{"llama", "mistral", "qwen2", "qwen3"});
  Value model = yaml(fmt::format(
      "{{model_type: {}, num_hidden_layers: {}, hidden_size: 16, intermediate_size: {}, num_attention_heads: 4, "
      "num_key_value_heads: {}, head_dim: {}, vocab_size: {}, tie_word_embeddings: {}, initializer_range: 0.2}}",
      type, random.between(6, 9), random.between(22, 25), random.chance() ? 2 : 4, random.chance() ? 4 : 6,
      random.between(29, 32), random.chance()));
  if (type == "llama") model.merge(Value::map({{"attention_bias", random.chance()}, {"mlp_bias", random.chance()}}));
  if (type == "mistral") model.set("sliding_window", 3);
  return model;
}

/// Everything about a job that must not change its result. The global batch is 8 or 12.
inline void add_random_layout(Random& random, Value& job, int most_ranks) {
  const std::int64_t global = job["batch"]["global"].integer();
  int dp = 0, tp = 0, pp = 0;
  do {
    dp = random.between(1, 4), tp = random.between(1, 2), pp = random.between(1, 3);
  } while (global % dp != 0 || dp * tp * pp > most_ranks);
  const int zero = random.between(0, 3), micro = global / dp % 2 == 0 ? random.between(1, 2) : 1;
  job.find("batch")->set("micro", micro);
  Value& parallel = job.set("parallel", Value::map({{"dp", dp}, {"tp", tp}, {"pp", pp}, {"zero", zero}}));
  parallel.set("sequence_parallel", random.chance());
  if (random.chance(0.3)) parallel.set("offload", random.chance() ? Value(true) : Value("optimizer"));
  if (zero > 0 && dp % 2 == 0 && random.chance(0.4)) parallel.set("shard", 2);
  if (random.chance(0.3)) parallel.set("order", random.chance() ? "pp,dp,tp" : "dp,pp");

  std::vector<std::string> schedules = {"gpipe", "1f1b", "zb-h1", "zb-h2", "zb-v", "auto"};
  if (global / dp / micro % pp == 0) schedules.emplace_back("interleaved");
  if (global / dp / micro >= 2 * pp) schedules.emplace_back("dualpipev");
  Value& pipeline = job.set("pipeline", Value::map({{"schedule", random.pick(schedules)}}));
  if (job["model"].contains("num_hidden_layers") && random.chance(0.4))
    pipeline.set("global_spec", random.chance() ? "model.rotary_emb" : "model.embed_tokens");
  job.set("recompute", yaml(random.pick(std::vector<std::string>{"none", "none", "selective", "full", "{layers: 1}"})));

  Value& framework = job.set("framework", Value::map({{"preset", "meshwright"}}));
  for (const char* habit : {"fused_accumulation", "holds_gradients", "gradient_norm", "overlap_reduce",
                            "overlap_gather", "zero1_all_reduce", "overlap_tensor", "regather", "overlap_pipeline",
                            "scatter_pipeline", "recompute_whole", "staging_copy", "dispatch_by_node"}) {
    framework.set(habit, random.chance());
  }
  framework.set("bucket_bytes", random.chance() ? 1000 : 1 << 20);
  if (random.chance()) {
    framework.set("tensor_pipelining", 0.5);
    framework.set("sharding_traffic", 4);
    framework.set("block_issue", "10us");
  }
  framework.set("prefetch", random.between(0, 2));
  framework.set("split", random.pick(std::vector{"balanced", "even", "slots", "threshold"}));
}

/// Adds context parallelism to a layout if there is room, and how activations and logits are kept.
inline void add_random_context(Random& random, Value& job, int most_ranks, double chance = 0.4) {
  Value& parallel = *job.find("parallel");
  const std::int64_t tp = parallel["tp"].integer(), ranks = parallel["dp"].integer() * tp * parallel["pp"].integer();
  const int cp = random.pick(std::vector{2, 2, 3, 4, 4});
  if (random.chance(chance) && ranks * cp <= most_ranks && job["batch"]["seq"].integer() % cp == 0) {
    parallel.set("cp", cp);
    const std::string comm = random.pick(std::vector{"ring", "ring", "all_gather", "all_to_all"});
    parallel.set("cp_comm", comm == "all_to_all" && 4 % (cp * tp) != 0 ? "ring" : comm);
  }
  job.set("loss", random.pick(std::vector{"plain", "fused", "chunked"}));
  if (random.chance(0.4))
    parallel.set("offload_activations",
                 yaml(random.chance() ? "{layers: 2}" : "{modules: [expert_fc1, moe_act, core_attn, layernorm]}"));
  if (random.chance()) return;
  Value modules = Value::list();
  for (const char* name : {"core_attn", "layernorm", "moe_act", "mla_up_proj", "mlp", "moe", "shared_experts"}) {
    if (random.chance()) modules.push(name);
  }
  job.set("recompute", random.chance(0.3) ? Value("per_op") : Value::map({{"modules", modules}}));
}

/// Adds expert parallelism to a layout, on nodes of two ranks so that dispatchers cross them.
inline void add_random_experts(Random& random, Value& job, int experts) {
  Value& parallel = *job.find("parallel");
  const std::int64_t ranks =
      parallel["dp"].integer() * parallel["tp"].integer() * std::max<std::int64_t>(1, parallel["cp"].integer());
  const int etp = ranks % 2 == 0 && random.chance(0.3) ? 2 : 1;
  const std::int64_t most = std::gcd<std::int64_t>(ranks / etp, experts);
  parallel.set("etp", etp);
  parallel.set("ep", most % 2 == 0 && random.chance(0.3) ? most / 2 : most);
  const std::string schedule = job["pipeline"]["schedule"].text();
  const bool pairs = schedule == "1f1b" || schedule == "interleaved" || schedule == "dualpipev";
  job.set("moe", Value::map({{"dispatcher", random.pick(std::vector{"alltoall", "deepep", "hybridep"})},
                             {"kernels", random.pick(std::vector{"sequential", "grouped", "fused"})},
                             {"overlap", pairs && random.chance(0.7)}}));
  job.set("cluster", yaml("{preset: dgx-h100, devices_per_node: 2}"));
  job.find("framework")->set("keeps_expert_outputs", random.chance(0.3));
}

}  // namespace meshwright::testing
