#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/mesh/layout.h"
#include "model/plan/plan.h"
#include "model/reshard/transfers.h"

namespace meshwright {

/// On one side of a job.
inline constexpr std::int64_t kMostShards = 5'000'000;

/// An array on one rank, as its owner names it: a plain shard, or a fused weight or flat bucket of several.
struct LocalTensor {
  Rank rank = 0;
  std::string name;
  Shape shape;
  DType dtype = DType::kFloat32;
  /// Into Arrangement::series. It then stands for each member's, and its name has a `*`.
  std::int32_t series = kNone;
};

/// A region of a global tensor that lies row-major inside a local one.
struct Holding {
  TensorId tensor = 0;
  Rank rank = 0;
  Region region;
  std::int32_t local = 0;   // into Arrangement::locals
  std::int64_t offset = 0;  // in elements
  std::int32_t term = 0;
};

/// Where a set of tensors lives, however it came to be laid out.
struct Arrangement {
  /// What all the holdings of a tensor have in common.
  struct Form {
    DType dtype = DType::kFloat32;
    std::int32_t terms = 1;
    Reduction reduction = Reduction::kSum;
    std::optional<Layout> layout;  // if placements on a mesh describe it
  };

  std::vector<Form> forms;  // by tensor
  std::vector<LocalTensor> locals;
  std::vector<Holding> holdings;
  /// Identical layers, of which only the first has local tensors and holdings.
  std::vector<Series> series;
  std::string description;  // for people
  std::vector<std::string> notes;

  /// Adds the next tensor, with one local tensor on each rank of the mesh.
  void add(const std::string& name, const Shape& shape, DType dtype, const Layout& layout);
  /// The same for a tensor that has its form already.
  void place(TensorId tensor, const std::string& name, const Shape& shape, const Layout& layout);
  /// The highest rank, plus one.
  Rank ranks() const;
};

/// Gives a plan with one program a rank a buffer for each local tensor, and returns each tensor's shards. Inputs and
/// outputs are bound to the plan's tensors, which must be in the arrangement's order; any other kind is transient.
std::vector<ShardSet> allocate(Plan& plan, const Arrangement& arrangement, BufferKind kind);

}  // namespace meshwright
