#include "model/nn/builder.h"

#include <algorithm>

#include "model/nn/degrees.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

constexpr std::int64_t kParameterAlignment = 64;  // elements

}  // namespace

Builder::Builder(const Context& its_context, const Layer& built, const Variant& its_variant, std::string name)
    : context(its_context),
      layer(built),
      variant(its_variant),
      tape(std::move(name), variant.split_backward),
      dtype(context.dtype),
      tokens(context.tokens()),
      rows(context.rows()) {
  const bool narrow = context.behaviour.fp8_parameters && context.quantized() && !context.adapters;
  tape.code().weight_dtype = narrow && layer.is_transformer_block() ? DType::kFloat8E4M3 : dtype;
  for (const Variant::Input& input : variant.inputs) {
    const std::int64_t height = inputs.empty() && layer.kind != Layer::Kind::kOpaque ? rows : 1;
    inputs.push_back(tape.port({Port::Kind::kInput, static_cast<std::int32_t>(inputs.size())}, height,
                               input.bytes / size_of(input.dtype) / height, input.dtype));
  }
}

std::int64_t Builder::share(std::int64_t size) const {
  return variant.short_rank ? size - share_stride(size) * (context.tp.size - 1) : share_stride(size);
}

Index Builder::first_of_share(std::int64_t size) { return {0, shift_along(context.tp, share_stride(size))}; }

ShiftId Builder::shift_along(const ProcessGroup& group, std::int64_t stride) {
  if (!group) return kNone;
  tape.code().shifts.push_back({{{group.group, stride}}});
  return static_cast<ShiftId>(tape.code().shifts.size()) - 1;
}

HeldTensor Builder::part_of(const Parameter& parameter, Store replicated) const {
  HeldTensor tensor{.parameter = &parameter, .store = replicated, .whole = parameter.shape};
  if (parameter.transposed) std::swap(tensor.whole[0], tensor.whole[1]);
  if (!parameter.sharding) return tensor;
  tensor.store = Store::kSharded;
  tensor.sharded_dim = parameter.transposed ? 1 - parameter.sharding.dim : parameter.sharding.dim;
  tensor.whole[tensor.sharded_dim] = 0;
  for (const TensorSharding::Section& section : parameter.sharding.sections) {
    const std::int64_t size = padded_size(section, context.tp.size, context.behaviour.vocabulary_multiple);
    tensor.whole[tensor.sharded_dim] += size;
    tensor.stride += share_stride(size);
    tensor.count += share(size);
  }
  return tensor;
}

bool Builder::adapts(const Parameter& weight) const {
  return std::ranges::find(variant.adapted, weight.name) != variant.adapted.end();
}

Weight Builder::hold(std::vector<HeldTensor> parts, std::int64_t width) {
  const HeldTensor first = parts.front();
  for (const auto& [known, weight] : held_) {
    if (known.parameter == first.parameter && known.adapter == first.adapter) return weight;
  }
  Store store = first.store;
  if ((context.adapters || first.parameter->frozen) && first.adapter == 0)
    store = store == Store::kExpert ? Store::kFrozenExpert : Store::kFrozen;
  if (!context.tp && (store == Store::kReplicated || store == Store::kPartialGradient)) store = Store::kSharded;
  const auto index = static_cast<std::int32_t>(store);
  std::int64_t& used = tape.code().store_elements[index];
  const std::int64_t start = used;
  for (HeldTensor& part : parts) {
    part.store = store;
    part.offset = used;
    const std::int64_t count = elements(part.whole);
    used += part.sharded_dim == kNone ? count : count / part.whole[part.sharded_dim] * part.count;
    tape.code().tensors.push_back(std::move(part));
  }
  const std::int64_t height = (used - start) / width;
  used = round_up(used, kParameterAlignment);
  const DType stored = tape.code().weight_dtype;
  Weight weight{tape.port({Port::Kind::kWeights, index}, height, width, stored, start * size_of(stored))};
  if (is_trained(store)) {
    const DType type = context.gradient_dtype;
    weight.gradient = tape.port({Port::Kind::kGradients, index}, height, width, type, start * size_of(type));
  }
  return held_.emplace_back(first, weight).second;
}

Matrix Builder::token_ids() {
  return own_positions(tape.port({Port::Kind::kTokens}, context.micro, context.seq + 1, DType::kInt64), 1, 1);
}

Matrix Builder::own_positions(const Matrix& whole, std::int64_t each, std::int64_t extra) {
  if (!context.cp) return whole;
  const std::int64_t pieces = context.pieces(), chunk = context.seq / context.cp.size / pieces,
                     size = size_of(whole.dtype);
  const Matrix own = tape.variable("own_positions", whole.rows * pieces, (chunk + extra) * each, whole.dtype);
  Copy copy{.from_dtype = whole.dtype, .to_dtype = whole.dtype};
  for (std::int64_t piece = 0; piece < pieces; ++piece) {
    Address from = whole.at + kernels::chunk_of(0, piece, context.cp.size) * chunk * each * size;
    from.shift = shift_along(context.cp, (piece == 0 ? 1 : -1) * chunk * each * size);
    copy.moves.push_back(
        {from, own.at + piece * own.width * size, own.width, {{whole.rows, whole.width, pieces * own.width}}});
  }
  tape.add({std::move(copy)});
  return own;
}

void Builder::kernel(std::string_view name, std::vector<Operand> operands, const std::vector<std::int64_t>& integers,
                     std::vector<double> reals) {
  const Work work{.dtype = dtype, .bytes = traffic_of(operands) * context.behaviour.elementwise_traffic};
  std::vector<Index> indices;
  for (const std::int64_t integer : integers) indices.push_back({integer});
  kernel(name, std::move(operands), std::move(indices), std::move(reals), work);
}

void Builder::kernel(std::string_view name, std::vector<Operand> operands, std::vector<Index> integers,
                     std::vector<double> reals, const Work& work, bool pinned) {
  tape.add({Kernel{std::string(name), std::move(operands), std::move(integers), std::move(reals), work}}, pinned);
}

void Builder::copy_columns(const Matrix& from, std::int64_t from_column, const Matrix& to, std::int64_t to_column,
                           std::int64_t width, bool add) {
  Move move{from.at + from_column * size_of(from.dtype), to.at + to_column * size_of(to.dtype), width};
  if (width == from.width && width == to.width) {
    move.run *= from.rows;
  } else {
    move.axes = {{from.rows, from.width, to.width}};
  }
  tape.add({Copy{{move}, from.dtype, to.dtype, add ? std::optional(Reduction::kSum) : std::nullopt}});
}

void Builder::contribute(const Matrix& matrix, const Matrix& term) {
  const Matrix earlier = tape.gradient(matrix);
  if (!earlier) return tape.set_gradient(matrix, term);
  const Matrix sum = tape.like(term, "d_sum");
  kernel(kernels::kAdd, {earlier.read(), term.read(), sum.write()}, {sum.elements()});
  tape.set_gradient(matrix, sum);
}

void Builder::for_small_weights(const std::function<void()>& body) {
  if (context.transient_gradients) return tape.for_weights(body);
  body();
}

void Builder::forget_if_selective(const Matrix& matrix) {
  if (variant.recompute == Recompute::Kind::kSelective && context.fused_attention) tape.forget(matrix);
}

Matrix Builder::checkpoint_if(BlockPart part, const std::function<Matrix()>& body) {
  const bool nested = part == BlockPart::kSharedExperts && recomputes(BlockPart::kMoe);
  return recomputes(part) && !nested ? tape.checkpoint(body, context.behaviour.recompute_whole) : body();
}

void Builder::offload_input_of(BlockPart part, const Matrix& input) {
  if (context.offload.modules.has(part)) tape.offload(input);
}

Matrix Builder::collective(CollectiveKind kind, const ProcessGroup& group, const Matrix& x, StreamId stream) {
  if (!group) return x;
  const std::int64_t height = kind == CollectiveKind::kAllGather       ? x.rows * group.size
                              : kind == CollectiveKind::kReduceScatter ? x.rows / group.size
                                                                       : x.rows;
  const Matrix y = tape.variable(std::string(name_of(kind)), height, x.width, x.dtype);
  tape.add({Collective{kind, group.group, x.at, y.at, std::max(x.elements(), y.elements()), x.dtype}, stream});
  const double seconds = context.overheads.tensor_latency_s +
                         context.overheads.tensor_delay_s * static_cast<double>(std::max(x.bytes(), y.bytes()));
  if (seconds > 0 && group.group == context.tp.group) {
    tape.add(
        {Kernel{.name = std::string(kernels::kNetworkDelay), .operands = {y.update()}, .work = {.seconds = seconds}},
         stream});
  }
  return y;
}

Matrix Builder::gather_tokens(const Matrix& x, StreamId stream) {
  if (!context.sequence_parallel) return x;
  Matrix all = collective(CollectiveKind::kAllGather, context.tp, x, stream);
  all.rows = tokens;
  return all;
}

Matrix Builder::sum_terms(const Matrix& x, StreamId stream) {
  if (!context.sequence_parallel) return collective(CollectiveKind::kAllReduce, context.tp, x, stream);
  Matrix terms = x;
  if (tokens % context.tp.size != 0) {
    // Rows of zeros even the shares out. Their gradient is zero too, so they change no parameter's.
    terms = tape.grow(x, rows * context.tp.size);
    const Move tail{.to = x.at + x.bytes(), .run = terms.elements() - x.elements()};
    tape.add({Copy{.moves = {tail}, .from_dtype = x.dtype, .to_dtype = x.dtype, .fill = 0}});
  }
  return collective(CollectiveKind::kReduceScatter, context.tp, terms, stream);
}

}  // namespace meshwright::nn
