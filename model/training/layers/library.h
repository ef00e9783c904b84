#pragma once

#include <map>
#include <utility>

#include "model/training/layers/builder.h"

namespace meshwright::training {

/// Builds the code of each distinct layer once.
class LayerLibrary {
 public:
  explicit LayerLibrary(const Setting& setting) : setting_(&setting) {}

  /// Valid for as long as the library is.
  const LayerCode& code(const Layer& layer, const Variant& variant);

 private:
  const Setting* setting_;
  std::map<std::pair<std::vector<double>, Variant>, LayerCode> built_;
};

/// One rank's part of a layer's output. The head has none: it ends in the loss.
Variant::Input output_of(const Setting& setting, const Layer& layer);

}  // namespace meshwright::training
