#pragma once

#include "model/nn/modules/linear.h"
#include "model/nn/modules/norm.h"
#include "model/nn/network.h"

namespace meshwright::nn {

/// One depth of multi-token prediction (MTP), as in DeepSeek-V3: it joins the hidden state with the embedding of the
/// next token, which is the layer's last input, and passes one more block. The network's head takes its result too.
class Prediction final : public Module {
 public:
  Prediction(std::int64_t hidden, const NormStyle& style, std::vector<ModulePtr> its_blocks);

  void list(Parts& parts) const override { parts.add_all(embedding_norm, hidden_norm, projection, blocks, norm); }
  Matrix forward(Builder& b, const Matrix& x) const override;
  std::string lacks_kernels() const override { return "multi-token prediction has no real kernels"; }

  Norm embedding_norm, hidden_norm;
  Linear projection;
  std::vector<ModulePtr> blocks;
  Norm norm;
};

/// The network with `depth` such layers before its head. `key` is the job's, for errors.
Network with_predictions(const Network& network, std::int32_t depth, const Field& key);

}  // namespace meshwright::nn
