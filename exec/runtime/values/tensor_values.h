#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "exec/runtime/interpreter/rank_memory.h"

namespace meshwright {

struct StoredTensor;

/// The values of a plan's tensors: from the user's shards, else from each tensor's file, else made up. It fills a
/// rank's inputs, and says what its outputs should be. It knows the plan's tensors and bindings, and none of its ops.
class TensorValues {
 public:
  /// `input_folder` holds rank<N>.safetensors, or is empty.
  TensorValues(const RankProgram& program, std::string input_folder);
  ~TensorValues();

  /// `step` picks the index of a step input.
  void fill(const BoundRegion& input, const RankMemory& memory, std::int64_t step = 0);

  /// The type and partial terms that a tensor starts with; `output`'s type if the plan reads it from files itself.
  /// Throws InputError if nothing says what its values are.
  Binding origin_of(const BoundRegion& output);
  /// For a tensor that starts without partial terms: the region's elements, in the type that it starts with.
  void exact(const BoundRegion& output, const Region& region, std::byte* to);
  /// For any tensor. `magnitudes` are those of the terms, for judging rounding; zeros where no order of reducing
  /// rounds.
  void reduced(const BoundRegion& output, const Region& region, std::vector<double>& values,
               std::vector<double>& magnitudes);

 private:
  struct OpenCheckpoint;
  struct Shard {
    Rank rank;
    BoundRegion bound;
  };

  OpenCheckpoint& open(const std::string& path);
  std::string shard_path(Rank rank) const;
  void read_shard(const Shard& shard, const Region& local, std::byte* to);
  void read_term(const Binding& origin, std::int32_t term, const Region& region, std::byte* to);
  void produce(const Binding& input, const Region& region, std::byte* to);
  void make_up(const Binding& input, std::int32_t term, const Region& region, DType dtype, std::byte* to) const;

  const RankProgram& program_;
  const std::string input_folder_;
  std::vector<const Binding*> origins_;  // by tensor, as are the next two
  std::vector<int> exact_bits_;
  std::vector<std::vector<Shard>> shards_;
  std::map<std::string, std::unique_ptr<OpenCheckpoint>> checkpoints_;
};

std::vector<double> to_numbers(const void* data, DType dtype, std::int64_t count);

}  // namespace meshwright
