#include <memory>

#include "model/plan/kernels.h"
#include "model/training/layers/operators.h"

namespace meshwright::training {
namespace {

struct Form {
  bool transpose_a = false;
  bool transpose_b = false;
  bool add = false;
  double scale = 1;
  double share = 1;  // of its time that the kernel itself is charged
};

Work work_of(const LayerBuilder& b, const Matrix& left, const Matrix& right, const Matrix& result, const Form& form) {
  const std::int64_t depth = form.transpose_a ? left.rows : left.width;
  Work work = matmul_work(1, result.rows, result.width, depth, left.dtype);
  work.bytes = static_cast<double>(left.bytes() + right.bytes() + result.bytes() * (form.add ? 2 : 1));
  return scaled(work, form.share * (size_of(left.dtype) == 1 ? b.setting.framework().fp8_slowdown : 1));
}

void multiply(LayerBuilder& b, const Matrix& left, const Matrix& right, const Matrix& result, const Form& form) {
  const Work work = work_of(b, left, right, result, form);
  b.kernel(kernels::kMatmul, {left.read(), right.read(), form.add ? result.update() : result.write()},
           {{result.rows}, {result.width}, {work.k}, {form.transpose_a}, {form.transpose_b}}, {form.scale}, work);
}

/// gradient += scale * dy' x
void accumulate(LayerBuilder& b, const Matrix& dy, const Matrix& x, const Matrix& gradient, double scale = 1) {
  if (b.setting.framework().fused_accumulation)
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

class Linear {
 public:
  Linear(LayerBuilder& b, const std::vector<const Parameter*>& parts, Cut cut, std::int64_t inputs) : b_(b), cut_(cut) {
    std::vector<HeldTensor> weights, biases;
    for (const Parameter* part : parts) {
      weights.push_back(cut == Cut::kNone ? b.whole(*part, b.uncut_store()) : b.cut(*part, cut == Cut::kInputs));
      if (const Parameter* bias = b.layer.find(part->role, true))
        biases.push_back(cut == Cut::kOutputs ? b.cut(*bias, 0) : b.whole(*bias, b.uncut_store()));
    }
    if (cut != Cut::kNone && b.setting.sequence_parallel() && b.layer.kind == Layer::Kind::kBlock)
      pipelined_ = b.setting.framework().tensor_pipelining;
    weight_ = b.hold(weights, inputs);
    if (!biases.empty()) bias_ = b.hold(std::move(biases), weight_.value.rows);
    std::int64_t column = 0;
    for (const HeldTensor& part : weights) {
      if (b.setting.job.lora && b.setting.job.lora->adapts(b.layer, *part.parameter)) add_adapter(part, column);
      column += cut == Cut::kOutputs ? part.count : part.whole[0];
    }
  }

  Matrix forward(const Matrix& x) {
    x_ = x;
    input_ = quantized(x);
    if (input_.at != x.at && b_.variant.recompute == Recompute::Kind::kSelective) b_.tape.forget(input_);
    if (cut_ == Cut::kOutputs && b_.setting.sequence_parallel()) {
      input_ = b_.gather_tokens(input_, layer_stream());
      if (b_.setting.framework().regather) b_.tape.forget(input_);
    }
    y_ = b_.tape.variable("product", input_.rows, weight_.value.rows, b_.dtype);
    const Matrix product = y_;
    if (cut_ == Cut::kOutputs) run_beside_collective(input_, product, {.transpose_b = true});
    multiply(b_, input_, weight_.value, product, {.transpose_b = true, .share = 1 - pipelined_});
    for (Adapter& adapter : adapters_) apply(adapter);
    if (cut_ == Cut::kInputs) {
      y_ = b_.sum_terms(product, pipelined_stream());
      run_beside_collective(input_, product, {.transpose_b = true});
    }
    // Frameworks add the bias within a neighbouring kernel, at no cost of its own.
    if (bias_.value && b_.setting.is_real())
      b_.kernel(kernels::kAddBias, {bias_.value.read(), y_.update()}, {y_.rows, y_.width});
    return y_;
  }

  /// The input gradient comes first, so that its reduction can run beside the weight gradient.
  void backward() {
    const Matrix given = b_.tape.gradient(y_);
    const Matrix dy = cut_ == Cut::kInputs ? b_.gather_tokens(quantized(given), pipelined_stream()) : quantized(given);
    b_.tape.for_weights([&] { b_.tape.recall(input_); });
    Matrix dx = b_.tape.variable("d_product", dy.rows, input_.width, b_.dtype);
    if (cut_ == Cut::kInputs) run_beside_collective(dy, dx, {});
    multiply(b_, dy, weight_.value, dx, {.share = cut_ == Cut::kInputs ? 1 - pipelined_ : 1});
    for (const Adapter& adapter : adapters_) differentiate(adapter, dy, dx);
    if (cut_ == Cut::kOutputs) dx = b_.sum_terms(dx, layer_stream());
    if (weight_.gradient) b_.tape.for_weights([&] { accumulate(b_, dy, input_, weight_.gradient); });
    if (bias_.gradient) {
      b_.for_small_weights([&] {
        b_.kernel(kernels::kBiasGradient, {given.read(), bias_.gradient.update()}, {given.rows, given.width});
      });
    }
    b_.contribute(x_, dx);
  }

 private:
  StreamId layer_stream() const { return b_.setting.framework().overlap_tensor ? kLayerStream : kComputeStream; }
  StreamId pipelined_stream() const { return pipelined_ > 0 ? kLayerStream : kComputeStream; }

  /// A framework that pipelines a product with its collective does both in pieces. The plan keeps both whole, and moves
  /// the time of the pieces that overlap to a kernel without operands, which need not wait for the collective.
  void run_beside_collective(const Matrix& left, const Matrix& result, Form form) {
    if (pipelined_ == 0) return;
    form.share = pipelined_;
    b_.kernel(kernels::kOverhead, {}, {}, {}, work_of(b_, left, weight_.value, result, form), /*pinned=*/true);
  }

  Matrix quantized(const Matrix& x) {
    if (!b_.setting.job.quantized() || b_.layer.kind != Layer::Kind::kBlock || cut_ == Cut::kNone) return x;
    const Matrix small = b_.tape.variable("quantized", x.rows, x.width, DType::kFloat8E4M3);
    b_.kernel("quantize", {x.read(), small.write()});
    return small;
  }

  /// The matrix on the cut side is cut too. The other is whole, and each rank computes a term of its gradient.
  void add_adapter(const HeldTensor& base, std::int64_t column) {
    const std::int64_t rank = b_.setting.job.lora->rank;
    const Store store = cut_ == Cut::kNone ? b_.uncut_store() : Store::kPartial;
    const HeldTensor down{.parameter = base.parameter, .adapter = 'A', .store = store, .whole = {rank, base.whole[1]}};
    const HeldTensor up{.parameter = base.parameter, .adapter = 'B', .store = store, .whole = {base.whole[0], rank}};
    adapters_.push_back({b_.hold({cut_ == Cut::kInputs ? b_.cut(down, 1) : down}, weight_.value.width),
                         b_.hold({cut_ == Cut::kOutputs ? b_.cut(up, 0) : up}, rank), column});
  }

  void apply(Adapter& adapter) {
    const Matrix& up = adapter.up.value;
    const double scale = b_.setting.job.lora->scale();
    adapter.narrow = b_.tape.variable("lora", input_.rows, up.width, b_.dtype);
    multiply(b_, input_, adapter.down.value, adapter.narrow, {.transpose_b = true});
    if (up.rows == y_.width)
      return multiply(b_, adapter.narrow, up, y_, {.transpose_b = true, .add = true, .scale = scale});
    const Matrix term = b_.tape.variable("lora_term", input_.rows, up.rows, b_.dtype);
    multiply(b_, adapter.narrow, up, term, {.transpose_b = true, .scale = scale});
    b_.copy_columns(term, 0, y_, adapter.column, term.width, /*add=*/true);
  }

  void differentiate(const Adapter& adapter, const Matrix& dy, const Matrix& dx) {
    const double scale = b_.setting.job.lora->scale();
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

  LayerBuilder& b_;
  Cut cut_;
  double pipelined_ = 0;
  Weight weight_, bias_;
  std::vector<Adapter> adapters_;
  Matrix x_, input_, y_;
};

}  // namespace

Matrix linear(LayerBuilder& b, const Matrix& x, const std::vector<const Parameter*>& parts, Cut cut) {
  const auto product = std::make_shared<Linear>(b, parts, cut, x.width);
  b.tape.on_backward([product] { product->backward(); });
  return product->forward(x);
}

Matrix linear(LayerBuilder& b, const Matrix& x, const std::vector<Role>& roles, Cut cut) {
  std::vector<const Parameter*> parts;
  for (const Role role : roles) {
    if (const Parameter* part = b.layer.find(role)) parts.push_back(part);
  }
  return linear(b, x, parts, cut);
}

Matrix dense_mlp(LayerBuilder& b, const Matrix& x) {
  return linear(b, activation(b, linear(b, x, {Role::kGate, Role::kUp}, Cut::kOutputs)), {Role::kDown}, Cut::kInputs);
}

}  // namespace meshwright::training
