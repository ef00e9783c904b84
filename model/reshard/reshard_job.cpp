#include "model/reshard/reshard_job.h"

#include <set>

#include "model/job/job.h"
#include "model/mesh/read_layout.h"

namespace meshwright {
namespace {

const std::vector<std::string>& strategy_names() {
  static const std::vector<std::string> kNames = {"auto", "direct", "collectives", "paddle"};
  return kNames;
}

/// The `dtype` of the first of these maps that has one.
DType first_dtype(const std::vector<Field>& maps, DType fallback) {
  for (const Field& map : maps) {
    if (map.value().is_map() && map["dtype"]) return read_dtype(map["dtype"]);
  }
  return fallback;
}

/// `entry` is an item of `tensors`, or the job itself.
TensorMove read_tensor(const Field& job, const Field& entry, std::string name) {
  TensorMove tensor;
  tensor.name = std::move(name);
  tensor.shape = read_shape(entry["shape"]);
  tensor.dtype = first_dtype({entry["src"], entry, job["src"], job}, DType::kFloat32);
  tensor.dst_dtype = first_dtype({entry["dst"], job["dst"]}, tensor.dtype);
  const int dims = static_cast<int>(tensor.shape.size());
  tensor.src = read_layout(entry["src"], dims, {entry, job["src"], job});
  tensor.dst = read_layout(entry["dst"], dims, {entry, job["dst"], job});
  return tensor;
}

}  // namespace

std::string_view name_of(Strategy strategy) { return strategy_names()[static_cast<int>(strategy)]; }

ReshardJob read_reshard_job(const Field& job) {
  job.allow_only(with_common_keys(
      {"shape", "dtype", "mesh", "ranks", "split", "src", "dst", "tensors", "strategy", "max_scratch"}));
  ReshardJob result;
  if (job["strategy"]) result.strategy = static_cast<Strategy>(job["strategy"].choice(strategy_names()));
  if (job["max_scratch"]) result.max_scratch = job["max_scratch"].bytes();
  if (!job["tensors"]) result.tensors.push_back(read_tensor(job, job, "tensor"));
  std::set<std::string> names;
  for (const Field& entry : job["tensors"].items()) {
    entry.allow_only({"name", "shape", "dtype", "mesh", "ranks", "split", "src", "dst"});
    result.tensors.push_back(read_tensor(job, entry, entry["name"].text()));
    if (!names.insert(entry["name"].text()).second) entry["name"].fail("this name is given twice");
  }
  if (result.tensors.empty()) job["tensors"].fail("the list is empty");
  return result;
}

}  // namespace meshwright
