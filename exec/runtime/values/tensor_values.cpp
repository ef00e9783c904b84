#include "exec/runtime/values/tensor_values.h"

#include <cmath>
#include <set>

#include "exec/runtime/values/made_up.h"
#include "exec/runtime/values/pieces.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/cast.h"
#include "model/checkpoint/load/planner.h"
#include "model/checkpoint/reader.h"
#include "model/plan/arrays.h"

namespace meshwright {
namespace {

using Role = Binding::Role;

constexpr std::int64_t kPieceElements = std::int64_t{4} << 20;

void cast_numbers(const double* numbers, std::int64_t count, DType dtype, std::byte* to) {
  cast_elements(reinterpret_cast<const std::byte*>(numbers), DType::kFloat64, to, dtype, count);
}

// What two regions share, in the local indices of each.
std::pair<Region, Region> overlap(const Region& a, const Region& b) {
  Region in_a(a.size()), in_b(b.size());
  for (std::size_t dim = 0; dim < a.size(); ++dim) {
    std::int64_t a_passed = 0;
    for (const Interval& x : a[dim]) {
      std::int64_t b_passed = 0;
      for (const Interval& y : b[dim]) {
        const std::int64_t first = std::max(x.start, y.start), size = std::min(x.end(), y.end()) - first;
        if (size > 0) in_a[dim].push_back({a_passed + first - x.start, size});
        if (size > 0) in_b[dim].push_back({b_passed + first - y.start, size});
        b_passed += y.size;
      }
      a_passed += x.size;
    }
  }
  return {in_a, in_b};
}

}  // namespace

std::vector<double> to_numbers(const void* data, DType dtype, std::int64_t count) {
  std::vector<double> numbers(count);
  cast_elements(static_cast<const std::byte*>(data), dtype, reinterpret_cast<std::byte*>(numbers.data()),
                DType::kFloat64, count);
  return numbers;
}

struct TensorValues::OpenCheckpoint {
  OpenCheckpoint(const std::string& path, const Plan& plan)
      : index(with_slices_of(plan, open_checkpoint(path))), reader(index) {}

  Checkpoint index;
  CheckpointReader reader;
};

TensorValues::TensorValues(const RankProgram& program, std::string input_folder)
    : program_(program),
      input_folder_(std::move(input_folder)),
      origins_(program.plan.tensors.size()),
      exact_bits_(program.plan.tensors.size(), MadeUpValues::exact_bits(DType::kFloat64)) {
  for (const Program& any : program.plan.programs) {
    for (const Binding& binding : any.bindings) {
      if (binding.role == Role::kInput || binding.role == Role::kState) origins_[binding.tensor] = &binding;
      exact_bits_[binding.tensor] = std::min(exact_bits_[binding.tensor], MadeUpValues::exact_bits(binding.dtype));
    }
  }
}

TensorValues::~TensorValues() = default;

TensorValues::OpenCheckpoint& TensorValues::open(const std::string& path) {
  constexpr std::size_t kMostOpen = 128;
  if (checkpoints_.size() >= kMostOpen && !checkpoints_.contains(path)) checkpoints_.clear();
  std::unique_ptr<OpenCheckpoint>& found = checkpoints_[path];
  if (!found) found = std::make_unique<OpenCheckpoint>(path, program_.plan);
  return *found;
}

std::string TensorValues::shard_path(Rank rank) const {
  return fmt::format("{}/rank{}.safetensors", input_folder_, rank);
}

void TensorValues::read_shard(const Shard& shard, const Region& local, std::byte* to) {
  OpenCheckpoint& file = open(shard_path(shard.rank));
  const auto array = array_holding(program_.plan, program_.plan.program_of(shard.rank), *shard.bound.binding);
  StoredTensor stored = file.index.tensor(array ? array->name : shard.bound.tensor->name);
  const Shape shape = array ? array->shape : local_shape(shard.bound.region);
  const DType dtype = shard.bound.binding->dtype;
  if (stored.shape != shape || stored.dtype != dtype) {
    throw InputError("{}: {} is {} {}, but the shard of rank {} is {} {}", file.index.path, stored.name,
                     name_of(stored.dtype), format_shape(stored.shape), shard.rank, name_of(dtype),
                     format_shape(shape));
  }
  if (array && !stored.chunks.empty()) {
    stored.shape = local_shape(shard.bound.region);
    Chunk& part = stored.chunks.front();
    part = {stored::whole(stored.shape), part.file, part.offset + shard.bound.binding->at.offset,
            stored::row_major_strides(stored.shape)};
  }
  file.reader.read(stored, local, dtype, to);
}

void TensorValues::make_up(const Binding& input, std::int32_t term, const Region& region, DType dtype,
                           std::byte* to) const {
  const Tensor& tensor = program_.plan.tensors[input.tensor];
  const MadeUpValues values(tensor, input, exact_bits_[input.tensor]);
  constexpr std::int64_t kBlock = 2048;
  double block[kBlock];
  for_each_run(tensor.shape, region, [&](Interval run) {
    for (std::int64_t at = run.start; at < run.end(); at += kBlock) {
      const std::int64_t count = std::min(kBlock, run.end() - at);
      values.generate({at, count}, term, block);
      cast_numbers(block, count, dtype, to);
      to += count * size_of(dtype);
    }
  });
}

// A stored tensor is whole. Of a sum or a product, the first term takes it; of the other reductions, every term.
void TensorValues::produce(const Binding& input, const Region& region, std::byte* to) {
  const Tensor& tensor = program_.plan.tensors[input.tensor];
  if (tensor.source.empty()) return make_up(input, input.term, region, input.dtype, to);
  if (input.term > 0 && (input.reduction == Reduction::kSum || input.reduction == Reduction::kProd)) {
    const std::vector<double> identity(elements(local_shape(region)), input.reduction == Reduction::kProd ? 1 : 0);
    return cast_numbers(identity.data(), std::ssize(identity), input.dtype, to);
  }
  OpenCheckpoint& file = open(tensor.source);
  const StoredTensor& stored = file.index.tensor(program_.plan.tensors[input.tensor].name_in_source());
  Shape wanted = tensor.shape;
  if (input.role == Role::kStepInput && !stored.shape.empty())
    wanted[0] = std::max(stored.shape[0], region[0][0].end());
  if (stored.shape != wanted) {
    throw InputError("{}: {} has shape {}, but the run needs {}", tensor.source, tensor.name,
                     format_shape(stored.shape), format_shape(wanted));
  }
  file.reader.read(stored, region, input.dtype, to);
}

void TensorValues::fill(const BoundRegion& input, const RankMemory& memory, std::int64_t step) {
  Binding binding = *input.binding;
  binding.tensor = input.id;
  const bool from_shard = !input_folder_.empty() && binding.role != Role::kStepInput;
  Region region = from_shard ? whole_region(local_shape(input.region)) : input.region;
  if (binding.role == Role::kStepInput) region.insert(region.begin(), {Interval{step, 1}});
  const std::int64_t size = size_of(binding.dtype);
  for_each_piece(region, input.held, kPieceElements, [&](const Region& piece, std::int64_t first) {
    memory.write(binding.at + first * size, elements(local_shape(piece)) * size, [&](std::byte* to) {
      from_shard ? read_shard({program_.rank, input}, piece, to) : produce(binding, piece, to);
    });
  });
}

Binding TensorValues::origin_of(const BoundRegion& output) {
  Binding origin{.tensor = output.id, .dtype = output.binding->dtype};
  if (const Binding* input = origins_[origin.tensor]) {
    origin.dtype = input->dtype;
    origin.terms = input->terms;
    origin.reduction = input->reduction;
  } else if (output.tensor->source.empty()) {
    throw InputError("--check: nothing says what {} should hold, since it is no input of the plan and no file has it",
                     output.tensor->name);
  }
  return origin;
}

void TensorValues::read_term(const Binding& origin, std::int32_t term, const Region& region, std::byte* to) {
  if (shards_.empty()) {
    shards_.resize(program_.plan.tensors.size());
    std::set<std::tuple<TensorId, std::int32_t, Region>> known;
    for (Rank rank = 0; rank < program_.plan.ranks(); ++rank) {
      for (const BoundRegion& input :
           bound_regions(program_.plan, program_.membership, rank, {Role::kInput, Role::kState})) {
        const TensorId tensor = input.id;
        if (known.emplace(tensor, input.binding->term, input.region).second) shards_[tensor].push_back({rank, input});
      }
    }
  }
  const std::int64_t size = size_of(origin.dtype);
  for (const Shard& shard : shards_[origin.tensor]) {
    if (shard.bound.binding->term != term) continue;
    const auto [in_region, in_shard] = overlap(region, shard.bound.region);
    std::vector<std::byte> shared(elements(local_shape(in_shard)) * size);
    if (shared.empty()) continue;
    read_shard(shard, in_shard, shared.data());
    const std::byte* next = shared.data();
    for_each_run(local_shape(region), in_region, [&](Interval run) {
      std::memcpy(to + run.start * size, next, run.size * size);
      next += run.size * size;
    });
  }
}

void TensorValues::exact(const BoundRegion& output, const Region& region, std::byte* to) {
  const Binding origin = origin_of(output);
  const bool from_shards = !input_folder_.empty() && origins_[origin.tensor] != nullptr;
  from_shards ? read_term(origin, 0, region, to) : produce(origin, region, to);
}

void TensorValues::reduced(const BoundRegion& output, const Region& region, std::vector<double>& values,
                           std::vector<double>& magnitudes) {
  const Binding origin = origin_of(output);
  const std::int64_t count = elements(local_shape(region));
  const bool averages = origin.terms > 1 && origin.reduction == Reduction::kAvg;
  magnitudes.assign(count, 0);
  std::vector<std::byte> raw(count * size_of(origin.dtype));
  if (origin.terms > 1 && !input_folder_.empty()) {
    for (std::int32_t term = 0; term < origin.terms; ++term) {
      read_term(origin, term, region, raw.data());
      const std::vector<double> next = to_numbers(raw.data(), origin.dtype, count);
      if (term == 0) values = next;
      for (std::int64_t i = 0; i < count; ++i) {
        if (term > 0) values[i] = reduce_pair(origin.reduction, origin.dtype == DType::kBool, values[i], next[i]);
        if (averages && term + 1 == origin.terms) values[i] /= origin.terms;
        magnitudes[i] += std::abs(next[i]) / (averages ? origin.terms : 1);
        if (origin.reduction == Reduction::kProd) magnitudes[i] = std::abs(values[i]);
        if (origin.reduction == Reduction::kMax || origin.reduction == Reduction::kMin) magnitudes[i] = 0;
      }
    }
    return;
  }
  if (origin.terms > 1 && output.tensor->source.empty() && output.tensor->fill == Tensor::Fill::kPattern) {
    values.resize(count);
    make_up(origin, MadeUpValues::kAllTerms, region, DType::kFloat64, reinterpret_cast<std::byte*>(values.data()));
  } else {
    exact(output, region, raw.data());
    values = to_numbers(raw.data(), origin.dtype, count);
  }
  for (std::int64_t i = 0; averages && i < count; ++i) magnitudes[i] = std::abs(values[i]);
}

}  // namespace meshwright
