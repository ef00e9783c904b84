#include "model/reshard/reshard_job.h"

#include <algorithm>
#include <set>

#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/checkpoint.h"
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
void add_tensor(ReshardJob& result, const Field& job, const Field& entry, Tensor tensor, DType stored_as) {
  const bool spared = tensor.shape.empty() && !tensor.source.empty();
  const int dims = spared ? kScalarStaysWhole : static_cast<int>(tensor.shape.size());
  const DType dtype = first_dtype({entry["src"], entry, job["src"], job}, stored_as);
  const Layout src = read_layout(entry["src"], dims, {entry, job["src"], job});
  const Layout dst = read_layout(entry["dst"], dims, {entry, job["dst"], job});
  const std::size_t shards = result.src.locals.size() + result.dst.locals.size();
  if (shards + src.mesh.ranks.size() + dst.mesh.ranks.size() > kMostShards) {
    entry.fail("the job has more than {} shards", format_count(kMostShards));
  }
  result.src.add(tensor.name, tensor.shape, dtype, src);
  result.dst.add(tensor.name, tensor.shape, first_dtype({entry["dst"], job["dst"]}, dtype), dst);
  result.tensors.push_back(std::move(tensor));
}

void add_listed_tensors(ReshardJob& result, const Field& job) {
  std::set<std::string> names;
  for (const Field& entry : job["tensors"].items()) {
    const std::string name = entry["name"].text();
    if (!names.insert(name).second) entry["name"].fail("this name is given twice");
    add_tensor(result, job, entry, {name, read_shape(entry["shape"])}, DType::kFloat32);
  }
}

void add_stored_tensor(ReshardJob& result, const Field& job, const Field& entry, const StoredTensor& stored) {
  if (entry["shape"] && read_shape(entry["shape"]) != stored.shape) {
    entry["shape"].fail("{} has the shape {} in the weights", printable(stored.name), format_shape(stored.shape));
  }
  if (stored.shape.size() > limits::kTensorDims) job["weights"].fail("{} has too many dims", printable(stored.name));
  try {
    add_tensor(result, job, entry, {stored.name, stored.shape, job["weights"].path()}, stored.dtype);
  } catch (const FieldError& error) {
    throw InputError("{} (for {}, of shape {})", error.what(), printable(stored.name), format_shape(stored.shape));
  }
  const bool cast = result.src.forms.back().dtype != stored.dtype || result.dst.forms.back().dtype != stored.dtype;
  if (cast && !stored.foreign_type.empty()) {
    entry["dtype"].fail("{} is {}, which can be moved but not cast", printable(stored.name), stored.foreign_type);
  }
}

/// Each stored tensor goes to the first entry whose name matches it, and is left out if none does.
void add_stored_tensors(ReshardJob& result, const Field& job) {
  Checkpoint weights;
  const std::string path = job["weights"].path();
  try {
    weights = open_checkpoint(path);
  } catch (const InputError& error) {
    job["weights"].fail(error.what());
  }
  const std::vector<Field> entries = job["tensors"].items();
  std::vector<std::string> patterns, names;
  for (const Field& entry : entries) patterns.push_back(entry["name"].text());
  for (const StoredTensor& stored : weights.tensors) {
    const auto matches = [&](const std::string& pattern) { return glob_matches(pattern, stored.name); };
    const auto index = std::find_if(patterns.begin(), patterns.end(), matches) - patterns.begin();
    if (entries.empty() || index < std::ssize(entries)) {
      add_stored_tensor(result, job, entries.empty() ? job : entries[index], stored);
    }
    names.push_back(stored.name);
  }
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const auto matched = [&](const std::string& name) { return glob_matches(patterns[index], name); };
    if (std::none_of(names.begin(), names.end(), matched)) {
      entries[index]["name"].fail("no tensor in the weights matches; {}", suggest(patterns[index], names));
    }
  }
  if (result.tensors.empty()) job["weights"].fail("it holds no tensors");
}

}  // namespace

std::string_view name_of(Strategy strategy) { return strategy_names()[static_cast<int>(strategy)]; }

ReshardJob read_reshard_job(const Field& job) {
  job.allow_only(with_common_keys({"shape", "dtype", "mesh", "ranks", "split", "src", "dst", "tensors", "weights",
                                   "strategy", "max_scratch", "ranks_per_node"}));
  ReshardJob result;
  if (job["strategy"]) result.strategy = static_cast<Strategy>(job["strategy"].choice(strategy_names()));
  if (job["max_scratch"]) result.max_scratch = job["max_scratch"].bytes();
  if (result.max_scratch.value_or(kLeastScratch) < kLeastScratch) {
    job["max_scratch"].fail("give at least {} bytes", kLeastScratch);
  }
  if (job["tensors"] && job["shape"]) job["shape"].fail("with a list of tensors, each has its own shape");
  if (job["tensors"] && job["tensors"].items().empty()) job["tensors"].fail("the list is empty");
  for (const Field& entry : job["tensors"].items()) {
    entry.allow_only({"name", "shape", "dtype", "mesh", "ranks", "split", "src", "dst"});
  }
  if (job["weights"]) {
    add_stored_tensors(result, job);
  } else if (job["tensors"]) {
    add_listed_tensors(result, job);
  } else {
    add_tensor(result, job, job, {"tensor", read_shape(job["shape"])}, DType::kFloat32);
  }
  return result;
}

}  // namespace meshwright
