#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/base/field.h"
#include "model/checkpoint/checkpoint.h"
#include "model/reshard/arrangement.h"

namespace meshwright {

struct WantedTensor {
  std::string name;  // after renaming
  const StoredTensor* source = nullptr;
  DType dtype = DType::kFloat32;
  /// Absent if the job gives it no `dst`, or gives a whole-model layout.
  std::optional<Layout> layout;
};

/// What a load or a conversion takes from a checkpoint, which must outlive it.
struct Selection {
  std::vector<WantedTensor> tensors;
  std::vector<std::pair<std::string, const StoredItem*>> items;  // by their new names
  /// The names that matched nothing, as the job allows.
  std::vector<std::string> missing;
  /// The stored tensors that it does not take.
  std::vector<std::string> unused;
  /// Where a whole-model layout puts the tensors.
  std::optional<Arrangement> model_layout;
};

/// Throws InputError, by name, for a tensor that is missing, has another shape, has a hole, or lies in a file that
/// is missing or damaged.
Selection select_tensors(const Field& job, const Checkpoint& checkpoint);
/// For a job without `tensors`: every tensor under the name that `rename` gives it, and one of them as the job takes
/// it.
std::map<std::string, const StoredTensor*> renamed_tensors(const Field& job, const Checkpoint& checkpoint);
WantedTensor want_tensor(const Field& job, const Checkpoint& checkpoint, const StoredTensor& source, std::string name);

/// Whether a type given for many tensors at once applies to this one. It spares integers, and an optimiser's counters
/// and loss scale, which are kept as floats but must stay exact.
bool takes_blanket_cast(std::string_view name, const Shape& shape, DType dtype);

/// The dims along which the tensor was cut when it was saved.
std::vector<int> cut_dims(const StoredTensor& tensor);

}  // namespace meshwright
