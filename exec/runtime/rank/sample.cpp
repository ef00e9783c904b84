#include <algorithm>

#include "exec/runtime/rank/services.h"
#include "exec/runtime/values/pieces.h"
#include "exec/runtime/values/tensor_values.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

constexpr std::int64_t kSamples = 256;

// Steps of the golden ratio spread evenly without falling into step with a tensor's rows.
std::vector<std::int64_t> sampled_indices(std::int64_t count) {
  std::vector<std::int64_t> indices;
  for (std::uint64_t i = 0; std::ssize(indices) < std::min(count, kSamples); ++i) {
    const double place = static_cast<double>(i * 0x9e3779b97f4a7c15 >> 11) * 0x1p-53;
    indices.push_back(count <= kSamples ? std::ssize(indices)
                                        : static_cast<std::int64_t>(place * static_cast<double>(count)));
  }
  std::sort(indices.begin(), indices.end());
  return indices;
}

}  // namespace

Value sample_outputs(const ServiceCall& call) {
  Value samples = Value::list();
  for (const BoundRegion& output : call.outputs()) {
    const Binding& binding = *output.binding;
    if (output.held.size == 0 || binding.terms > 1 || !glob_matches(call.request.text(), output.tensor->name)) continue;
    const std::vector<std::int64_t> wanted = sampled_indices(elements(output.tensor->shape));
    std::vector<std::int64_t> indices;
    std::vector<double> values;
    std::int64_t passed = 0;
    for_each_run(output.tensor->shape, output.region, [&](Interval run) {
      for (auto index = std::lower_bound(wanted.begin(), wanted.end(), run.start);
           index != wanted.end() && *index < run.end(); ++index) {
        const std::int64_t place = passed + *index - run.start;
        if (place < output.held.start || place >= output.held.end()) continue;
        std::int64_t element = 0;
        call.memory->read(binding.at + place * size_of(binding.dtype), size_of(binding.dtype), &element);
        indices.push_back(*index);
        values.push_back(to_numbers(&element, binding.dtype, 1)[0]);
      }
      passed += run.size;
    });
    samples.push(Value::map({{"name", output.tensor->name}, {"indices", pack(indices)}, {"values", pack(values)}}));
  }
  return samples;
}

}  // namespace meshwright
