#include "model/training/job/data_files.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/checkpoint/formats/safetensors.h"
#include "model/checkpoint/reader.h"
#include "model/training/job/resumed_config.h"

namespace meshwright {
namespace {

/// Gives an error in the file the place of the key that names it.
template <typename Check>
void check_at(const Field& key, const std::string& path, const Check& check) {
  if (path.empty()) return;
  try {
    check(open_checkpoint(path));
  } catch (const InputError& error) {
    key.fail(error.what());
  }
}

void check_weights(const Checkpoint& file, const std::string& path, Plan& plan) {
  std::set<std::string_view> used;
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.source != path) continue;
    used.insert(tensor.name);
    if (tensor.name == kTokensName) continue;
    const StoredTensor& stored = file.tensor(tensor.name);
    if (stored.shape != tensor.shape)
      throw InputError("{} has shape {}, but the model's is {}", tensor.name, format_shape(stored.shape),
                       format_shape(tensor.shape));
    if (!is_floating(stored.dtype) || size_of(stored.dtype) == 1)
      throw InputError("{} is stored as {}; quantised weights cannot be trained", tensor.name, name_of(stored.dtype));
  }
  if (used.empty()) return;
  for (const StoredTensor& stored : file.tensors) {
    if (!used.contains(stored.name) && !stored.name.starts_with(kOptimizerPrefix)) plan.unused.push_back(stored.name);
  }
}

void check_tokens(const Checkpoint& file, const TrainJob& job) {
  const StoredTensor& stored = file.tensor(kTokensName);
  const std::int64_t width = job.batch.seq + 1, vocabulary = job.network->vocabulary;
  const Shape& shape = stored.shape;
  if (shape.size() != 3 || shape[1] != job.batch.global || shape[2] != width) {
    throw InputError("{} has shape {}, but the job needs [steps, batch.global, batch.seq + 1] = [steps, {}, {}]",
                     stored.name, format_shape(shape), job.batch.global, width);
  }
  if (is_floating(stored.dtype) || stored.dtype == DType::kBool)
    throw InputError("{} is stored as {}, but tokens are whole numbers", stored.name, name_of(stored.dtype));
  const std::int64_t first = job.data.first_step, end = first + job.data.steps.value_or(1);
  if (shape[0] < end) {
    throw InputError("{} holds {} steps, but the job takes steps {} to {}{}", stored.name, shape[0], first + 1, end,
                     first > 0 ? "; for a file of new tokens, set data.first_step=0" : "");
  }
  CheckpointReader reader(file);
  std::vector<std::int64_t> ids(job.batch.global * width);
  for (std::int64_t step = first; step < (job.data.steps ? end : shape[0]); ++step) {
    reader.read(stored, {{{step, 1}}, {{0, job.batch.global}}, {{0, width}}}, DType::kInt64, ids.data());
    const auto bad = std::find_if(ids.begin(), ids.end(), [&](std::int64_t id) { return id < 0 || id >= vocabulary; });
    if (bad == ids.end()) continue;
    throw InputError("{}[{}, {}, {}] is token {}, outside the vocabulary of {}", stored.name, step,
                     (bad - ids.begin()) / width, (bad - ids.begin()) % width, *bad, vocabulary);
  }
}

}  // namespace

std::int64_t saved_batches(const Field& folder) {
  double count = 0;
  check_at(folder, folder.path(), [&](const Checkpoint& file) {
    const StoredTensor* stored = file.find(kBatchesName);
    if (stored == nullptr || stored->shape != Shape{1})
      throw InputError(
          "it holds no optimiser state, as `run --save` writes it; to start from weights alone, give data.weights");
    CheckpointReader(file).read(*stored, whole_region({1}), DType::kFloat64, &count);
    if (!(count >= 0 && count <= 1e9)) throw InputError("{} is {}, which is no count of steps", kBatchesName, count);
  });
  return static_cast<std::int64_t>(count);
}

void check_data_files(const Field& field, const TrainJob& job, Plan& plan) {
  if (plan.tensors.empty()) return;
  require_same_architecture(field["data"]["resume"], job.lora ? "adapter_config.json" : "config.json",
                            job.lora ? job.lora->config : job.network->config);
  const auto weights_in = [&](const Field& key, const std::string& path) {
    check_at(key, path, [&](const Checkpoint& file) { check_weights(file, path, plan); });
  };
  weights_in(field["data"]["weights"], job.data.weights);
  weights_in(field["data"]["resume"], job.data.resume);
  if (job.lora) weights_in(field["lora"]["adapter"], job.lora->adapter);
  check_at(field["data"]["tokens"], job.data.tokens, [&](const Checkpoint& file) {
    check_tokens(file, job);
    plan.stepping.input_steps = file.tensor(kTokensName).shape[0] - job.data.first_step;
  });
}

}  // namespace meshwright
