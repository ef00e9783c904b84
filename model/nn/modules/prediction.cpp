#include "model/nn/modules/prediction.h"

#include <algorithm>

#include "model/nn/modules/attention_core.h"
#include "model/nn/modules/block.h"
#include "model/nn/modules/embedding.h"
#include "model/nn/modules/head.h"
#include "model/nn/operators.h"

namespace meshwright::nn {
namespace {

/// The last block with attention. Where blocks have one part each, the last that has a feed-forward part follows it.
std::vector<ModulePtr> blocks_to_repeat(const Network& network) {
  const auto last = [&](const auto& test) {
    const auto found = std::find_if(network.layers.rbegin(), network.layers.rend(),
                                    [&](const Layer& layer) { return layer.is_block() && test(layer); });
    return found == network.layers.rend() ? nullptr : &*found;
  };
  const auto feeds_forward = [](const Layer& layer) { return bool(layer.find<Block>()->feed_forward.body); };
  const Layer* mixing = last([](const Layer& layer) { return layer.find<AttentionCore>() != nullptr; });
  std::vector<ModulePtr> blocks;
  if (mixing != nullptr) blocks.push_back(mixing->body->root);
  const Layer* feeding = mixing != nullptr && feeds_forward(*mixing) ? nullptr : last(feeds_forward);
  if (feeding != nullptr) blocks.push_back(feeding->body->root);
  return blocks;
}

}  // namespace

Prediction::Prediction(std::int64_t hidden, const NormStyle& style, std::vector<ModulePtr> its_blocks)
    : embedding_norm("enorm", hidden, style),
      hidden_norm("hnorm", hidden, style),
      projection(Linear::column("eh_proj", {{hidden, "hidden size"}}, 2 * hidden)),
      blocks(std::move(its_blocks)),
      norm("shared_head.norm", hidden, style) {}

Matrix Prediction::forward(Builder& b, const Matrix& x) const {
  const Matrix embedded = embedding_norm.forward(b, {b.inputs.back().at, x.rows, x.width, x.dtype});
  Matrix hidden = projection.forward(b, join_columns(b, {embedded, hidden_norm.forward(b, x)}));
  if (b.context.tp) {
    // Each rank has some columns of every token, and needs every column of its tokens.
    const CollectiveKind kind = b.context.sequence_parallel ? CollectiveKind::kAllToAll : CollectiveKind::kAllGather;
    if (hidden.rows % b.context.tp.size != 0)
      hidden = timed_operator(b, "pad", {hidden}, round_up(hidden.rows, b.context.tp.size), hidden.width, false);
    hidden = timed_operator(b, "rearrange", {exchange(b, kind, b.context.tp, hidden)}, x.rows, x.width, false);
  }
  for (const ModulePtr& block : blocks) hidden = block->forward(b, hidden);
  return norm.forward(b, hidden);
}

Network with_predictions(const Network& network, std::int32_t depth, const Field& key) {
  if (!network.is_language_model() || network.layers.back().find<LanguageHead>() == nullptr)
    key.fail("only a language model with its own head predicts further tokens");
  Network longer = network;
  Layer head = longer.layers.back();
  longer.layers.pop_back();
  const Layer norm = longer.layers.back();
  const auto last_norm = static_cast<std::int32_t>(longer.layers.size()) - 1;
  const std::vector<std::int32_t> reads = longer.layers[last_norm - 1].reads;
  const auto add = [&](std::string name, Layer::Kind kind, std::shared_ptr<const LayerBody> body,
                       std::int32_t follows) {
    return longer.add({.name = std::move(name),
                       .kind = kind,
                       .body = std::move(body),
                       .follows = follows,
                       .aside = true,
                       .output = norm.output});
  };
  Embedding embedding = *network.find<Embedding>();
  embedding.table.tied = true;
  const auto table = std::make_shared<const LayerBody>(share(std::move(embedding)));
  const auto body = std::make_shared<const LayerBody>(
      share(Prediction(network.hidden, norm.find<Norm>()->style, blocks_to_repeat(network))));
  std::int32_t hidden = last_norm;
  for (std::int32_t i = 0; i < depth; ++i) {
    const std::int32_t embedded = add(fmt::format("mtp.embed_tokens.{}", i), Layer::Kind::kEmbedding, table, -1);
    hidden = add(fmt::format("mtp.layers.{}", i), Layer::Kind::kPrediction, body, hidden);
    longer.layers.back().reads = reads;
    longer.layers.back().reads.push_back(embedded);
    head.reads.push_back(hidden);
  }
  longer.add(std::move(head));
  return longer;
}

}  // namespace meshwright::nn
