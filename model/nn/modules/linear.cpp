#include "model/nn/modules/linear.h"

#include <span>

#include "model/nn/operators.h"
#include "model/plan/kernels.h"

namespace meshwright::nn {
namespace {

using Parallel = Linear::Parallel;

/// NF4 as bitsandbytes keeps it: four bits a weight, a byte for each 64, and a float for each 256 of those.
constexpr double kFourBitBytes = 0.5 + 1.0 / 64 + 4.0 / (64 * 256);

struct Form {
  bool transpose_a = false;
  bool transpose_b = false;
  bool add = false;
  double scale = 1;
  double share = 1;  // of its time that the kernel itself is charged
};

Kernel matmul_kernel(const Builder& b, const Matrix& left, const Matrix& right, const Matrix& result,
                     const Form& form) {
  const std::array<std::int64_t, 5> integers = {result.rows, result.width, form.transpose_a ? left.rows : left.width,
                                                form.transpose_a, form.transpose_b};
  Kernel kernel{std::string(kernels::kMatmul),
                {left.read(), right.read(), form.add ? result.update() : result.write()},
                {{integers[0]}, {integers[1]}, {integers[2]}, {integers[3]}, {integers[4]}},
                {form.scale}};
  kernel.work = scaled(kernels::work_of(kernel.name, kernel.operands, integers, left.dtype), form.share);
  const Overheads& overheads = b.context.overheads;
  kernel.work.slowdown =
      (size_of(left.dtype) == 1 ? overheads.quantized_slowdown : 1) * (form.share < 1 ? overheads.overlap_slowdown : 1);
  return kernel;
}

void multiply(Builder& b, const Matrix& left, const Matrix& right, const Matrix& result, const Form& form) {
  b.tape.add({matmul_kernel(b, left, right, result, form)});
}

/// gradient += scale * dy' x
void accumulate(Builder& b, const Matrix& dy, const Matrix& x, const Matrix& gradient, double scale = 1) {
  if (b.context.behaviour.fused_accumulation)
    return multiply(b, dy, x, gradient, {.transpose_a = true, .add = true, .scale = scale});
  const Matrix term = b.tape.variable("d_weight", gradient.rows, gradient.width, b.dtype);
  multiply(b, dy, x, term, {.transpose_a = true, .scale = scale});
  b.copy_columns(term, 0, gradient, 0, term.width, /*add=*/true);
}

/// LoRA on some of a product's columns: y += scale * (x A') B'.
struct Adapter {
  Weight down, up;
  std::int64_t column = 0;
  Matrix narrow;  // x A'
};

class Product {
 public:
  Product(Builder& b, std::span<const Linear> layers, std::int64_t inputs)
      : b_(b),
        parallel_(layers.front().parallel),
        gathers_(parallel_ == Parallel::kColumn && !b.input_is_gathered),
        sums_(parallel_ == Parallel::kRow && !b.sum_is_deferred) {
    std::vector<HeldTensor> weights, biases;
    for (const Linear& layer : layers) {
      weights.push_back(b.part_of(layer.weight));
      if (layer.bias) biases.push_back(b.part_of(*layer.bias));
    }
    if ((gathers_ || sums_) && b.context.sequence_parallel && b.layer.is_transformer_block())
      pipelined_ = b.context.behaviour.tensor_pipelining;
    const bool four_bit = b.context.adapters && b.context.adapters->four_bit_base && b.layer.is_transformer_block();
    weight_ = four_bit && layers.front().weight.adaptable ? dequantized(weights, inputs) : b.hold(weights, inputs);
    if (!biases.empty()) bias_ = b.hold(std::move(biases), weight_.value.rows);
    std::int64_t column = 0;
    for (const HeldTensor& part : weights) {
      if (b.adapts(*part.parameter)) add_adapter(part, column);
      column += rows_of(part);
    }
    // PyTorch's models project a gate and its partner apart, and always repeat a router.
    const bool routes = !layers.front().weight.adaptable && parallel_ == Parallel::kReplicated;
    quantizes_ = !routes;
    if (b.variant.recompute != Recompute::Kind::kPerOp || routes) return;
    kept_ = b.products % 2 == 0;
    if (layers.size() == 2) first_rows_ = rows_of(weights.front());
    b.products += layers.size() == 2 ? 2 : 1;
  }

  Matrix forward(const Matrix& x) {
    x_ = x;
    input_ = quantized(x);
    quantize_weight();
    const bool unpacked = b_.context.precision == Precision::kNvFp4;
    if (input_.at != x.at && (unpacked || b_.variant.recompute == Recompute::Kind::kSelective)) b_.tape.forget(input_);
    if (gathers_ && b_.context.sequence_parallel) {
      input_ = b_.gather_tokens(input_, layer_stream());
      if (b_.context.behaviour.regather) b_.tape.forget(input_);
    }
    y_ = b_.tape.variable("product", input_.rows, weight_.value.rows, b_.dtype);
    const Matrix product = y_;
    if (gathers_) run_beside_collective(input_, product, {.transpose_b = true});
    multiply_input(product);
    for (Adapter& adapter : adapters_) apply(adapter);
    if (sums_) {
      y_ = b_.sum_terms(product, pipelined_stream());
      run_beside_collective(input_, product, {.transpose_b = true});
    }
    if (bias_.value) add_bias();
    return y_;
  }

  /// The input gradient comes first, so that its reduction can run beside the weight gradient.
  void backward() {
    const Matrix given = b_.tape.gradient(y_);
    const Matrix dy = sums_ ? b_.gather_tokens(quantized(given), pipelined_stream()) : quantized(given);
    b_.tape.for_weights([&] { b_.tape.recall(input_); });
    quantize_weight();
    Matrix dx = b_.tape.variable("d_product", dy.rows, input_.width, b_.dtype);
    if (sums_) run_beside_collective(dy, dx, {});
    multiply(b_, dy, weight_.value, dx, {.share = sums_ ? 1 - pipelined_ : 1});
    for (const Adapter& adapter : adapters_) differentiate(adapter, dy, dx);
    if (gathers_) dx = b_.sum_terms(dx, layer_stream());
    if (weight_.gradient) b_.tape.for_weights([&] { accumulate(b_, dy, input_, weight_.gradient); });
    if (bias_.gradient) {
      b_.for_small_weights([&] {
        b_.kernel(kernels::kBiasGradient, {given.read(), bias_.gradient.update()}, {given.rows, given.width});
      });
    }
    b_.contribute(x_, dx);
  }

 private:
  std::int64_t rows_of(const HeldTensor& part) const {
    return parallel_ == Parallel::kColumn ? part.count : part.whole[0];
  }
  StreamId layer_stream() const { return b_.context.behaviour.overlap_tensor ? kLayerStream : kComputeStream; }
  StreamId pipelined_stream() const { return pipelined_ > 0 ? kLayerStream : kComputeStream; }

  /// A framework that pipelines a product with its collective does both in pieces. The plan keeps both whole, and moves
  /// the time of the pieces that overlap to a kernel without operands, which need not wait for the collective.
  void run_beside_collective(const Matrix& left, const Matrix& result, Form form) {
    if (pipelined_ == 0) return;
    form.share = pipelined_;
    b_.kernel(kernels::kOverlappedMatmul, {}, {}, {}, matmul_kernel(b_, left, weight_.value, result, form).work,
              /*pinned=*/true);
  }

  void multiply_input(const Matrix& product) {
    const Form form{.transpose_b = true, .share = 1 - pipelined_};
    const Matrix& whole = weight_.value;
    if (first_rows_ == 0) {
      if (kept_) b_.tape.keep(product);
      return multiply(b_, input_, whole, product, form);
    }
    for (const std::int64_t first : {std::int64_t{0}, first_rows_}) {
      const std::int64_t rows = first == 0 ? first_rows_ : whole.rows - first_rows_;
      const Matrix part = b_.tape.variable("product", input_.rows, rows, b_.dtype);
      if (kept_ == (first == 0)) b_.tape.keep(part);
      multiply(b_, input_, {whole.at + first * whole.width * size_of(whole.dtype), rows, whole.width, whole.dtype},
               part, form);
      b_.copy_columns(part, 0, product, first, rows);
    }
  }

  /// Frameworks add it within a neighbouring kernel, at no cost of its own.
  void add_bias() {
    const std::vector<Operand> operands = {bias_.value.read(), y_.update()};
    if (b_.context.wants_arithmetic) return b_.kernel(kernels::kAddBias, operands, {y_.rows, y_.width});
    b_.kernel(kernels::kAddBias, operands, {{y_.rows}, {y_.width}}, {}, {.seconds = 0, .launches = 0});
  }

  /// Each pass widens the four-bit weight anew.
  Weight dequantized(const std::vector<HeldTensor>& weights, std::int64_t inputs) {
    std::int64_t rows = 0;
    for (const HeldTensor& part : weights) rows += rows_of(part);
    const auto bytes = static_cast<std::int64_t>(kFourBitBytes * static_cast<double>(rows * inputs));
    const Weight packed =
        b_.hold({{.parameter = weights.front().parameter, .whole = {divide_up(bytes, size_of(b_.dtype))}}}, 1);
    const Matrix wide = b_.tape.variable("dequantized", rows, inputs, b_.dtype);
    b_.kernel("dequantize", {packed.value.read(), wide.write()});
    b_.tape.forget(wide);
    return {wide};
  }

  Matrix quantized(const Matrix& x) { return quantizes_ ? nn::quantized(b_, x) : x; }

  void quantize_weight() {
    if (size_of(input_.dtype) > 1 || !b_.context.overheads.quantizes_weights) return;
    const double bytes = static_cast<double>(weight_.value.elements()) * b_.context.overheads.quantize_traffic;
    b_.kernel("quantize_weight", {}, {}, {}, {.bytes = bytes, .launches = 2}, /*pinned=*/true);
  }

  /// The matrix on the sharded side is sharded too. The other is whole, and each rank computes a term of its gradient.
  void add_adapter(const HeldTensor& base, std::int64_t column) {
    const std::int64_t rank = b_.context.adapters->rank;
    const Store store = parallel_ == Parallel::kReplicated ? b_.replicated_store() : Store::kPartialGradient;
    HeldTensor down{.parameter = base.parameter, .adapter = 'A', .store = store, .whole = {rank, base.whole[1]}};
    HeldTensor up{.parameter = base.parameter, .adapter = 'B', .store = store, .whole = {base.whole[0], rank}};
    if (HeldTensor& side = parallel_ == Parallel::kRow ? down : up; parallel_ != Parallel::kReplicated) {
      side.store = Store::kSharded;
      std::tie(side.sharded_dim, side.stride, side.count) = std::tuple(base.sharded_dim, base.stride, base.count);
    }
    adapters_.push_back({b_.hold({down}, weight_.value.width), b_.hold({up}, rank), column});
  }

  void apply(Adapter& adapter) {
    const Matrix& up = adapter.up.value;
    const double scale = b_.context.adapters->scale;
    adapter.narrow = b_.tape.variable("lora", input_.rows, up.width, b_.dtype);
    multiply(b_, input_, adapter.down.value, adapter.narrow, {.transpose_b = true});
    if (up.rows == y_.width)
      return multiply(b_, adapter.narrow, up, y_, {.transpose_b = true, .add = true, .scale = scale});
    const Matrix term = b_.tape.variable("lora_term", input_.rows, up.rows, b_.dtype);
    multiply(b_, adapter.narrow, up, term, {.transpose_b = true, .scale = scale});
    b_.copy_columns(term, 0, y_, adapter.column, term.width, /*add=*/true);
  }

  void differentiate(const Adapter& adapter, const Matrix& dy, const Matrix& dx) {
    const double scale = b_.context.adapters->scale;
    Matrix own = dy;
    if (adapter.up.value.rows != dy.width) {
      own = b_.tape.variable("d_lora_term", dy.rows, adapter.up.value.rows, dy.dtype);
      b_.copy_columns(dy, adapter.column, own, 0, own.width);
    }
    const Matrix narrow = b_.tape.like(adapter.narrow, "d_lora");
    multiply(b_, own, adapter.up.value, narrow, {.scale = scale});
    multiply(b_, narrow, adapter.down.value, dx, {.add = true});
    b_.tape.for_weights([&] {
      accumulate(b_, own, adapter.narrow, adapter.up.gradient, scale);
      accumulate(b_, narrow, input_, adapter.down.gradient);
    });
  }

  Builder& b_;
  Parallel parallel_;
  /// It makes the collective of its column-parallel input, or of its row-parallel result.
  bool gathers_, sums_;
  double pipelined_ = 0;
  bool quantizes_ = false;
  /// Under `per_op`: whether it keeps its first matmul's result, and that one's rows of the weight if there are two.
  bool kept_ = false;
  std::int64_t first_rows_ = 0;
  Weight weight_, bias_;
  std::vector<Adapter> adapters_;
  Matrix x_, input_, y_;
};

Matrix product_of(Builder& b, const Matrix& x, std::span<const Linear> layers) {
  const auto product = std::make_shared<Product>(b, layers, x.width);
  b.tape.on_backward([product] { product->backward(); });
  return product->forward(x);
}

}  // namespace

Linear Linear::replicated(const std::string& name, std::int64_t out, std::int64_t in, bool bias) {
  const std::string stem = name.empty() ? "" : name + ".";
  Linear layer;
  layer.weight = {.name = stem + "weight", .shape = {out, in}, .adaptable = true};
  if (bias) layer.bias = {.name = stem + "bias", .use = Parameter::Use::kBias, .shape = {out}};
  return layer;
}

Linear Linear::column(const std::string& name, const Sections& out, std::int64_t in, bool bias) {
  std::int64_t size = 0;
  for (const TensorSharding::Section& section : out) size += section.size;
  Linear layer = replicated(name, size, in, bias);
  layer.parallel = Parallel::kColumn;
  layer.weight.sharding = {0, out};
  if (layer.bias) layer.bias->sharding = {0, out};
  return layer;
}

Linear Linear::row(const std::string& name, std::int64_t out, const TensorSharding::Section& in, bool bias) {
  Linear layer = replicated(name, out, in.size, bias);
  layer.parallel = Parallel::kRow;
  layer.weight.sharding = {1, {in}};
  return layer;
}

void Linear::transpose() {
  weight.transposed = true;
  std::swap(weight.shape[0], weight.shape[1]);
  weight.sharding.dim = 1 - weight.sharding.dim;
}

void Linear::interleave() {
  weight.sharding.interleaved = true;
  if (bias) bias->sharding.interleaved = true;
}

Matrix Linear::forward(Builder& b, const Matrix& x) const { return product_of(b, x, {this, 1}); }

Matrix project(Builder& b, const Matrix& x, const std::vector<Linear>& layers) { return product_of(b, x, layers); }

}  // namespace meshwright::nn
