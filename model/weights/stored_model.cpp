#include "model/weights/stored_model.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/views.h"
#include "model/frameworks/megatron/checkpoint.h"
#include "model/frameworks/transformers/fused_experts.h"

namespace meshwright {
namespace {

class Finder {
 public:
  Finder(ModelWeights& weights, const Checkpoint& checkpoint, const std::map<std::string, std::string>& names,
         const Field& field)
      : weights_(weights), checkpoint_(checkpoint), names_(names), field_(field) {}

  /// By tensor, the name of the stored tensor or of the slices that it is.
  std::vector<std::string> run() {
    std::vector<std::string> all;
    for (const auto& [name, stored] : names_) all.push_back(name);
    if (const std::optional<MegatronNaming> naming = find_megatron_naming(all)) {
      check_megatron_arguments(checkpoint_, weights_);
      for (const PackedTensor& packed : megatron_tensors(weights_, *naming)) unpack(packed, require(packed.names));
    }
    for (std::size_t layer = 0; layer < weights_.network.layers.size(); ++layer) {
      for (const PackedTensor& packed : fused_experts(weights_, layer)) {
        if (const StoredTensor* stored = find(packed.names)) unpack(packed, *stored);
      }
    }
    std::vector<std::string> found;
    for (TensorId id = 0; id < std::ssize(weights_.tensors); ++id) {
      Tensor& tensor = weights_.tensors[id];
      std::vector<TensorSlice> slices;
      for (const auto& [start, slice] : slices_[id]) slices.push_back(slice);
      if (!slices.empty()) {
        found.push_back(name_of_slices(slices, tensor.shape.size()));
        continue;
      }
      const StoredTensor& stored = require({tensor.name, name_in_transformers(tensor.name)});
      if (stored.shape != tensor.shape) refuse_shape(stored, tensor.shape);
      found.push_back(stored.name);
      const std::string bare = tensor.name.substr(tensor.name.find('.') + 1);
      if (!names_.contains(tensor.name) && names_.contains(bare)) tensor.name = bare;
    }
    return found;
  }

  std::set<std::string> used;

 private:
  const StoredTensor* find(const std::vector<std::string>& names) {
    for (const std::string& name : names) {
      for (const std::string& spelling : {name, name.substr(name.find('.') + 1)}) {
        const auto found = names_.find(spelling);
        if (found == names_.end()) continue;
        const StoredTensor& stored = checkpoint_.tensor(*used.insert(found->second).first);
        if (!stored.foreign_type.empty())
          field_.fail("{} is {}, which is no weight's type", stored.name, stored.foreign_type);
        return &stored;
      }
    }
    return nullptr;
  }

  const StoredTensor& require(const std::vector<std::string>& names) {
    const StoredTensor* stored = find(names);
    if (stored == nullptr) field_.fail("it lacks {}, which {} has", names.front(), weights_.network.name);
    return *stored;
  }

  [[noreturn]] void refuse_shape(const StoredTensor& stored, const Shape& wanted) const {
    field_.fail("{} is {} here, and {} in {}", stored.name, format_shape(stored.shape), format_shape(wanted),
                weights_.network.name);
  }

  void unpack(const PackedTensor& packed, const StoredTensor& stored) {
    Shape shape = stored.shape;
    if (packed.padded && !shape.empty()) shape.front() = std::min(shape.front(), packed.shape.front());
    if (shape != packed.shape) refuse_shape(stored, packed.shape);
    const std::vector<Box> places = places_of(packed);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const WeightBlock& block = packed.blocks[i];
      slices_[block.tensor][block.region.front().front().start] = {stored.name, places[i]};
    }
  }

  ModelWeights& weights_;
  const Checkpoint& checkpoint_;
  const std::map<std::string, std::string>& names_;
  const Field& field_;
  std::map<TensorId, std::map<std::int64_t, TensorSlice>> slices_;  // by their first row
};

}  // namespace

std::vector<std::string> use_stored_weights(ModelWeights& weights, Checkpoint& checkpoint,
                                            const std::map<std::string, std::string>& names, const Field& field) {
  Finder finder(weights, checkpoint, names, field);
  const std::vector<std::string> found = finder.run();
  std::vector<std::string> unused;
  for (const StoredTensor& stored : checkpoint.tensors) {
    if (!finder.used.contains(stored.name)) unused.push_back(stored.name);
  }
  add_slices(checkpoint, found);
  for (std::size_t id = 0; id < found.size(); ++id) {
    Tensor& tensor = weights.tensors[id];
    tensor.source = checkpoint.path;
    if (found[id] != tensor.name) tensor.stored_name = found[id];
    weights.dtypes[id] = checkpoint.tensor(found[id]).dtype;
  }
  return unused;
}

void keep_scales(ModelWeights& weights, const std::vector<DType>& dtypes, const Checkpoint* checkpoint,
                 std::vector<std::string>& unused) {
  std::vector<bool> scaled;
  for (std::size_t id = 0; id < dtypes.size(); ++id) {
    const Tensor& tensor = weights.tensors[id];
    scaled.push_back(is_float8(dtypes[id]) && dtypes[id] == weights.dtypes[id] && tensor.shape.size() > 1 &&
                     (checkpoint == nullptr || is_scaled(checkpoint->tensor(tensor.name_in_source()))));
  }
  if (std::find(scaled.begin(), scaled.end(), true) == scaled.end()) return;
  weights.add_scales(scaled);
  std::set<std::string_view> used;
  for (std::size_t id = 0; id < weights.tensors.size() && checkpoint != nullptr; ++id) {
    if (weights.scales[id] == kNone) continue;
    Tensor& scales = weights.tensors[weights.scales[id]];
    const auto stored = scale_tensors_of(*checkpoint, checkpoint->tensor(weights.tensors[id].name_in_source()));
    if (stored.empty() || stored.front()->shape != scales.shape || !is_floating(stored.front()->dtype)) {
      weights.field.fail(
          "{} has no scale of its own for each block of {}, as layouts need; convert it to a wider dtype",
          weights.tensors[id].name, kScaleBlock);
    }
    scales.source = checkpoint->path;
    if (stored.front()->name != scales.name) scales.stored_name = stored.front()->name;
    used.insert(stored.front()->name);
  }
  std::erase_if(unused, [&](const std::string& name) { return used.contains(name); });
}

std::vector<Box> places_of(const PackedTensor& packed) {
  std::vector<Box> places;
  const Box whole = stored::whole(packed.shape);
  std::int64_t passed = 0;
  for (const WeightBlock& block : packed.blocks) {
    const std::int64_t count = elements(local_shape(block.region));
    places.push_back(stored::boxes_of_range(whole, {passed, count}).at(0).box);
    passed += count;
  }
  return places;
}

}  // namespace meshwright
