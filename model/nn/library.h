#pragma once

#include <map>
#include <utility>

#include "model/nn/builder.h"

namespace meshwright::nn {

/// Builds the code of each distinct layer once.
class LayerLibrary {
 public:
  explicit LayerLibrary(Context context) : context_(std::move(context)) {}

  const Context& context() const { return context_; }
  /// Valid for as long as the library and the layer's network are.
  const LayerCode& code(const Layer& layer, const Variant& variant);
  /// One rank's part of a layer's output. The head has none: it ends in the loss.
  Variant::Input output_of(const Layer& layer) const;

 private:
  Context context_;
  std::map<const LayerBody*, std::map<Variant, LayerCode>> built_;
};

}  // namespace meshwright::nn
