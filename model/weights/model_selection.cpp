#include "model/weights/model_selection.h"

#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/mesh/read_layout.h"
#include "model/weights/stored_model.h"

namespace meshwright {
namespace {

WeightSelection select_model(const Field& job, Checkpoint& checkpoint, const PlanContext* context) {
  for (const char* key : {"tensors", "mesh", "ranks", "allow_missing"}) {
    if (job[key]) job[key].fail("does not go with `model`, which names the tensors itself");
  }
  WeightSelection selection;
  ModelWeights weights = read_model_weights(job["model"]);
  selection.unused = use_stored_weights(weights, checkpoint, renamed_tensors(job, checkpoint),
                                        job["checkpoint"] ? job["checkpoint"] : job["model"]);
  const Field dtype = has_key(job["dst"], "dtype") ? job["dst"]["dtype"] : job["dtype"];
  if (names_model_layout(job["dst"])) {
    keep_scales(weights, weights.dtypes_under(dtype), &checkpoint, selection.unused);
    selection.model_layout =
        arrange_model(weights, {{job["dst"], weights.dtypes_under(dtype)}}, false, context).front();
  }
  const std::vector<DType> dtypes = weights.dtypes_under(dtype);
  for (std::size_t id = 0; id < weights.tensors.size(); ++id) {
    const Tensor& tensor = weights.tensors[id];
    const StoredTensor& source = checkpoint.tensor(tensor.name_in_source());
    if (selection.model_layout) require_readable(checkpoint, source, stored::whole(source.shape));
    selection.tensors.push_back(selection.model_layout ? WantedTensor{tensor.name, &source}
                                                       : want_tensor(job, checkpoint, source, tensor.name));
    selection.tensors.back().dtype = dtypes[id];
  }
  settle_scales(checkpoint, selection);
  selection.model = std::move(weights);
  return selection;
}

}  // namespace

std::vector<std::string> selection_keys() {
  return {"tensors", "dst", "mesh", "ranks", "dtype", "rename", "allow_missing", "model"};
}

WeightSelection select_weights(const Field& job, Checkpoint& checkpoint, const PlanContext* context) {
  if (job["model"]) return select_model(job, checkpoint, context);
  if (names_model_layout(job["dst"]))
    job["model"].fail("missing; a whole-model layout needs a preset or a config.json");
  return {select_tensors(job, checkpoint)};
}

}  // namespace meshwright
