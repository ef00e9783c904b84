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
  /// For what is computed from the source: its blocks as FP8 of this type, or their scales.
  enum class Form : std::uint8_t { kCast, kQuantized, kScales } form = Form::kCast;
  DType quantized_as = DType::kFloat8E4M3;

  Shape shape() const;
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
  /// How many tensors have their scales multiplied in.
  std::int64_t widened = 0;
};

/// Throws InputError, by name, for a tensor that is missing, has another shape, has a hole, or lies in a file that
/// is missing or damaged.
Selection select_tensors(const Field& job, const Checkpoint& checkpoint);
/// For a job without `tensors`: what `rename` makes of each tensor's name, to that name; and a tensor as the job
/// takes it.
std::map<std::string, std::string> renamed_tensors(const Field& job, const Checkpoint& checkpoint);
WantedTensor want_tensor(const Field& job, const Checkpoint& checkpoint, const StoredTensor& source, std::string name);

/// Once the tensors and their types are chosen: scales go where their weight goes, unless a cast multiplies them in,
/// and a matrix that becomes FP8 gets new ones.
void settle_scales(const Checkpoint& checkpoint, Selection& selection);

/// Whether a type given for many tensors at once applies to this one. It spares integers, scales, a router's bias, and
/// an optimiser's counters and loss scale, which are kept as floats but must stay exact.
bool takes_blanket_cast(std::string_view name, const Shape& shape, DType dtype);

/// The dims along which the tensor was cut when it was saved.
std::vector<int> cut_dims(const StoredTensor& tensor);

}  // namespace meshwright
