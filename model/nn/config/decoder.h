#pragma once

#include <functional>
#include <map>
#include <vector>

#include "model/nn/config/family.h"
#include "model/nn/modules/attention.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/moe.h"
#include "model/nn/modules/rotary.h"

namespace meshwright::nn {

/// A number for each block that sets it apart from others: its window, or whether it has experts.
using PerBlock = std::vector<std::int64_t>;

/// Reads what language models have in common, under Llama's keys and names. A family changes what it gets back.
class Decoder {
 public:
  /// With RMSNorm and a gated MLP, under Llama's keys.
  explicit Decoder(Config& its_config);
  /// For a family that reads those itself.
  Decoder(Config& its_config, std::int64_t its_hidden, std::int64_t its_blocks);

  Config& config;
  std::int64_t hidden, blocks;
  NormStyle norms;
  Activation activation;
  /// attention() sets it. Without one, there is no rotary table.
  std::optional<Rope> rope;
  /// Of a table of learned positions; 0 for none.
  std::int64_t learned_positions = 0;
  bool head_bias = false;
  bool soft_capped_logits = false;
  struct {
    std::string embedding = "model.embed_tokens", positions = "model.rotary_emb", blocks = "model.layers";
    std::string norm = "model.norm", head = "lm_head";
  } names;
  /// A layer between the embedding and the blocks, whose output every block reads.
  std::optional<Layer> side_input;

  void use_rms_norm(std::string_view epsilon_key = "rms_norm_eps");
  void use_layer_norm(std::string_view epsilon_key, bool bias = true);
  void use_activation(std::string_view key, bool gated = true);

  Norm norm(const std::string& name) const { return {name, hidden, norms}; }
  /// Without biases, a mask, norms or rotation.
  Attention::Config attention_sizes(const Field& heads, const Field& key_value_heads, const Field& head_dim);
  /// Rotary, with Llama's keys.
  Attention::Config attention();
  /// Reads the rotary embedding of heads of that width into `rope`.
  void read_rope(std::int64_t head_dim);
  Mlp::Config mlp(std::int64_t width) const { return {hidden, width, activation}; }
  Mlp::Config mlp(std::string_view width_key = "intermediate_size") { return mlp(config.width(width_key)); }
  /// With a softmax router, and no shared expert.
  Moe::Config experts(std::string_view width_key = "moe_intermediate_size");
  /// A norm before each part.
  Block block(ModulePtr mixer, ModulePtr feed_forward) const;
  Block block(const Attention::Config& mixer, const Mlp::Config& feed_forward) const;
  Block block(const Attention::Config& mixer, const Moe::Config& feed_forward) const;

  PerBlock each(const std::function<std::int64_t(std::int64_t index)>& rule) const;
  /// 1 for the blocks that a list of the config calls `word`, and 0 for `otherwise`. The rule stands in where the
  /// list is absent or ends.
  PerBlock listed(std::string_view key, std::string_view word, std::string_view otherwise,
                  const std::function<bool(std::int64_t index)>& rule);
  /// Each block's sliding window, or 0: layer_types or the rule says which have sliding_window.
  PerBlock windows(const std::function<bool(std::int64_t index)>& rule);
  /// 1 for the blocks with experts: as the rule says, less those that the config lists as dense.
  PerBlock routed(const std::function<bool(std::int64_t index)>& rule);

  /// Calls `make` once for each distinct row of the traits, with that row as its arguments. It gives a Block.
  template <typename Make, typename... Traits>
  Network build(const Make& make, const Traits&... traits) {
    std::map<PerBlock, std::shared_ptr<const LayerBody>> made;
    std::vector<std::shared_ptr<const LayerBody>> bodies;
    for (std::int64_t i = 0; i < blocks; ++i) {
      std::shared_ptr<const LayerBody>& body = made[{traits[i]...}];
      if (!body) body = std::make_shared<const LayerBody>(share<Block>(make(traits[i]...)));
      bodies.push_back(body);
    }
    return assemble(bodies);
  }

 private:
  Network assemble(const std::vector<std::shared_ptr<const LayerBody>>& bodies);
  Layer head(std::int64_t vocabulary);
};

/// A layer whose output has `width` numbers for each token.
Layer token_layer(std::string name, Layer::Kind kind, std::int64_t width, ModulePtr module);

}  // namespace meshwright::nn
