#include "model/nn/modules/block.h"

#include "model/nn/operators.h"

namespace meshwright::nn {

Matrix Branch::forward(Builder& b, const Matrix& x) const {
  const Matrix normed = before ? before->forward(b, x) : x;
  if (before && b.recomputes(BlockPart::kLayerNorm)) b.tape.forget(normed);
  b.offload_input_of(BlockPart::kLayerNorm, x);
  const Matrix y = body->forward(b, normed);
  return after ? after->forward(b, y) : y;
}

Matrix Sum::forward(Builder& b, const Matrix& x) const {
  const Matrix one = first.forward(b, x);
  return add(b, one, second.forward(b, x));
}

Matrix Block::parallel_branches(Builder& b, const Matrix& x) const {
  Matrix normed = mixer.before ? mixer.before->forward(b, x) : x;
  if (!feed_forward.before) normed = enter_tensor_parallel(b, normed);
  b.input_is_gathered = !feed_forward.before;
  b.sum_is_deferred = true;
  const Matrix mixed = mixer.body->forward(b, normed);
  const Matrix terms = add(b, mixed, feed_forward.forward(b, feed_forward.before ? x : normed));
  b.input_is_gathered = b.sum_is_deferred = false;
  return leave_tensor_parallel(b, terms);
}

Matrix Block::forward(Builder& b, const Matrix& x) const {
  const LayerBehaviour& behaviour = b.context.behaviour;
  host_time(b, behaviour.layer_overhead_s);
  extra_traffic(b, 0, behaviour.extra_activation_bytes * static_cast<double>(x.elements()));
  if (parallel) return add(b, x, nn::dropout(b, parallel_branches(b, x), dropout));
  Matrix hidden = x;
  for (const Branch* branch : {&mixer, &feed_forward, &last}) {
    if (branch->body) hidden = add(b, hidden, nn::dropout(b, branch->forward(b, hidden), dropout));
  }
  return hidden;
}

}  // namespace meshwright::nn
