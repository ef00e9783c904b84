#include "model/training/layers/builder.h"

#include "model/plan/kernels.h"
#include "model/reshard/axis_step.h"

namespace meshwright::training {
namespace {

constexpr std::int64_t kParameterAlignment = 64;  // elements

Placement between_layers(const Setting& setting) {
  return setting.sequence_parallel() ? Placement::shard(0) : Placement::replicate();
}

}  // namespace

double traffic_of(const std::vector<Operand>& operands) {
  double bytes = 0;
  for (const Operand& operand : operands)
    bytes += static_cast<double>(operand.bytes) * (operand.access == Access::kUpdate ? 2 : 1);
  return bytes;
}

LayerBuilder::LayerBuilder(const Setting& job_setting, const Layer& built, const Variant& its_variant, std::string name)
    : setting(job_setting),
      layer(built),
      variant(its_variant),
      tape(std::move(name), variant.split_backward),
      dtype(setting.job.dtype()),
      tokens(setting.job.batch.micro * setting.job.batch.seq / setting.job.parallel.cp),
      rows(setting.sequence_parallel() ? divide_up(tokens, setting.teams.tensor.size) : tokens) {}

std::int64_t LayerBuilder::share(std::int64_t size) const {
  return variant.short_rank ? size - share_stride(size) * (setting.teams.tensor.size - 1) : share_stride(size);
}

Index LayerBuilder::first_of_share(std::int64_t size) {
  if (!setting.teams.tensor) return {};
  tape.code().shifts.push_back({{{setting.teams.tensor.group, share_stride(size)}}});
  return {0, static_cast<ShiftId>(tape.code().shifts.size()) - 1};
}

HeldTensor LayerBuilder::whole(const Parameter& parameter, Store store) const {
  HeldTensor tensor{.parameter = &parameter, .store = store, .whole = parameter.shape};
  if (parameter.transposed) std::swap(tensor.whole[0], tensor.whole[1]);
  if (parameter.role == Parameter::Role::kEmbedding || parameter.role == Parameter::Role::kHead)
    tensor.whole[0] = setting.vocabulary;
  return tensor;
}

HeldTensor LayerBuilder::cut(const Parameter& parameter, std::int32_t dim) const {
  return cut(whole(parameter, Store::kSplit), dim);
}

HeldTensor LayerBuilder::cut(HeldTensor tensor, std::int32_t dim) const {
  tensor.store = Store::kSplit;
  tensor.cut = dim;
  tensor.stride = share_stride(tensor.whole[dim]);
  tensor.count = share(tensor.whole[dim]);
  return tensor;
}

Weight LayerBuilder::hold(std::vector<HeldTensor> parts, std::int64_t width) {
  Store store = parts.front().store;
  if (setting.job.lora && parts.front().adapter == 0)
    store = store == Store::kExpert ? Store::kFrozenExpert : Store::kFrozen;
  if (!setting.teams.tensor && (store == Store::kSame || store == Store::kPartial)) store = Store::kSplit;
  const auto index = static_cast<std::int32_t>(store);
  std::int64_t& used = tape.code().store_elements[index];
  const std::int64_t start = used;
  for (HeldTensor& part : parts) {
    part.store = store;
    part.offset = used;
    used += part.cut == kNone ? elements(part.whole) : elements(part.whole) / part.whole[part.cut] * part.count;
    tape.code().tensors.push_back(std::move(part));
  }
  const std::int64_t height = (used - start) / width;
  used = round_up(used, kParameterAlignment);
  Weight weight{tape.port({Port::Kind::kWeights, index}, height, width, dtype, start * size_of(dtype))};
  if (is_trained(store)) {
    const DType type = setting.gradient_dtype();
    weight.gradient = tape.port({Port::Kind::kGradients, index}, height, width, type, start * size_of(type));
  }
  return weight;
}

Matrix LayerBuilder::token_ids() {
  return tape.port({Port::Kind::kTokens}, setting.job.batch.micro, setting.job.batch.seq + 1, DType::kInt64);
}

void LayerBuilder::kernel(std::string_view name, std::vector<Operand> operands,
                          const std::vector<std::int64_t>& integers, std::vector<double> reals) {
  const Work work{.dtype = dtype, .bytes = traffic_of(operands) * setting.framework().elementwise_traffic};
  std::vector<Index> indices;
  for (const std::int64_t integer : integers) indices.push_back({integer});
  kernel(name, std::move(operands), std::move(indices), std::move(reals), work);
}

void LayerBuilder::kernel(std::string_view name, std::vector<Operand> operands, std::vector<Index> integers,
                          std::vector<double> reals, const Work& work, bool pinned) {
  tape.add({Kernel{std::string(name), std::move(operands), std::move(integers), std::move(reals), work}}, pinned);
}

void LayerBuilder::copy_columns(const Matrix& from, std::int64_t from_column, const Matrix& to, std::int64_t to_column,
                                std::int64_t width, bool add) {
  Move move{from.at + from_column * size_of(from.dtype), to.at + to_column * size_of(to.dtype), width};
  if (width == from.width && width == to.width) {
    move.run *= from.rows;
  } else {
    move.axes = {{from.rows, from.width, to.width}};
  }
  tape.add({Copy{{move}, from.dtype, to.dtype, add ? std::optional(Reduction::kSum) : std::nullopt}});
}

void LayerBuilder::contribute(const Matrix& matrix, const Matrix& term) {
  const Matrix earlier = tape.gradient(matrix);
  if (!earlier) return tape.set_gradient(matrix, term);
  const Matrix sum = tape.like(term, "d_sum");
  kernel(kernels::kAdd, {earlier.read(), term.read(), sum.write()}, {sum.elements()});
  tape.set_gradient(matrix, sum);
}

void LayerBuilder::for_small_weights(const std::function<void()>& body) {
  // From stage 2 on, a layer's gradient exists during one pass only.
  if (setting.job.parallel.zero >= 2) return tape.for_weights(body);
  body();
}

Matrix LayerBuilder::collective(CollectiveKind kind, const Team& team, const Matrix& x, StreamId stream) {
  if (!team) return x;
  const std::int64_t height = kind == CollectiveKind::kAllGather       ? x.rows * team.size
                              : kind == CollectiveKind::kReduceScatter ? x.rows / team.size
                                                                       : x.rows;
  const Matrix y = tape.variable(std::string(name_of(kind)), height, x.width, x.dtype);
  tape.add({Collective{kind, team.group, x.at, y.at, std::max(x.elements(), y.elements()), x.dtype}, stream});
  const double seconds =
      setting.pace.tensor_latency_s + setting.pace.tensor_delay_s * static_cast<double>(std::max(x.bytes(), y.bytes()));
  if (seconds > 0 && team.group == setting.teams.tensor.group) {
    tape.add({Kernel{.name = std::string(kernels::kOverhead), .operands = {y.update()}, .work = {.seconds = seconds}},
              stream});
  }
  return y;
}

Matrix LayerBuilder::gather_tokens(const Matrix& x, StreamId stream) {
  const std::optional<CollectiveKind> kind = axis_collective(between_layers(setting), Placement::replicate());
  if (!kind) return x;
  Matrix all = collective(*kind, setting.teams.tensor, x, stream);
  all.rows = tokens;
  return all;
}

Matrix LayerBuilder::sum_terms(const Matrix& x, StreamId stream) {
  Matrix terms = x;
  if (setting.sequence_parallel() && tokens % setting.teams.tensor.size != 0) {
    // Rows of zeros even the shares out. Their gradient is zero too, so they change no parameter's.
    terms = tape.grow(x, rows * setting.teams.tensor.size);
    const Move tail{.to = x.at + x.bytes(), .run = terms.elements() - x.elements()};
    tape.add({Copy{.moves = {tail}, .from_dtype = x.dtype, .to_dtype = x.dtype, .fill = 0}});
  }
  return collective(*axis_collective(Placement::partial(), between_layers(setting)), setting.teams.tensor, terms,
                    stream);
}

}  // namespace meshwright::training
