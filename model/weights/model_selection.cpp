#include "model/weights/model_selection.h"

#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/mesh/read_layout.h"

namespace meshwright {
namespace {

/// The model's weights, which the checkpoint must hold under their Hugging Face names once it is renamed.
Selection select_model(const Field& job, const Checkpoint& checkpoint, const PlanContext* context) {
  for (const char* key : {"tensors", "mesh", "ranks", "allow_missing"}) {
    if (job[key]) job[key].fail("does not go with `model`, which names the tensors itself");
  }
  auto sources = renamed_tensors(job, checkpoint);
  Checkpoint renamed{.path = checkpoint.path};
  for (const auto& [name, source] : sources)
    renamed.tensors.push_back({name, source->shape, source->dtype, source->foreign_type});
  ModelWeights weights = read_model_weights(job["model"]);
  use_stored_weights(weights, renamed, job["checkpoint"] ? job["checkpoint"] : job["model"]);
  if (job["dtype"]) weights.dtypes.assign(weights.dtypes.size(), read_dtype(job["dtype"]));

  Selection selection;
  if (names_model_layout(job["dst"])) selection.model_layout = arrange_model(weights, job["dst"], context);
  for (std::size_t i = 0; i < weights.tensors.size(); ++i) {
    const std::string& name = weights.tensors[i].name;
    if (selection.model_layout) {
      require_readable(checkpoint, *sources.at(name), stored::whole(weights.tensors[i].shape));
      selection.tensors.push_back({name, sources.at(name), selection.model_layout->forms[i].dtype});
    } else {
      selection.tensors.push_back(want_tensor(job, checkpoint, *sources.at(name), name));
    }
  }
  for (const Tensor& tensor : weights.tensors) sources.erase(tensor.name);
  for (const auto& [name, source] : sources) selection.unused.push_back(source->name);
  return selection;
}

}  // namespace

std::vector<std::string> selection_keys() {
  return {"tensors", "dst", "mesh", "ranks", "dtype", "rename", "allow_missing", "model"};
}

Selection select_weights(const Field& job, Checkpoint& checkpoint, const PlanContext* context) {
  if (job["model"]) return select_model(job, checkpoint, context);
  if (names_model_layout(job["dst"]))
    job["model"].fail("missing; a whole-model layout needs a preset or a config.json");
  return select_tensors(job, checkpoint);
}

}  // namespace meshwright
