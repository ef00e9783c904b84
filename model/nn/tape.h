#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/nn/layer_code.h"

namespace meshwright::nn {

/// A row-major matrix in a variable.
struct Matrix {
  Address at;
  std::int64_t rows = 0;
  std::int64_t width = 0;
  DType dtype = DType::kFloat32;

  explicit operator bool() const { return at.buffer != kNone; }
  std::int64_t elements() const { return rows * width; }
  std::int64_t bytes() const { return elements() * size_of(dtype); }
  Operand read() const { return {at, bytes(), dtype, Access::kRead}; }
  Operand write() const { return {at, bytes(), dtype, Access::kWrite}; }
  Operand update() const { return {at, bytes(), dtype, Access::kUpdate}; }
};

/// Records a layer's forward ops, and for each a closure that adds its backward ops. From who reads what it then works
/// out the rest: which ops are needed, what must be kept between passes or computed again, and the waits across
/// streams.
class Tape {
 public:
  /// `split` keeps the weight gradients in a pass of their own.
  Tape(std::string name, bool split);

  LayerCode& code() { return code_; }
  Matrix variable(std::string name, std::int64_t rows, std::int64_t width, DType dtype);
  Matrix like(const Matrix& shape, std::string name) {
    return variable(std::move(name), shape.rows, shape.width, shape.dtype);
  }
  Matrix port(Port port, std::int64_t rows, std::int64_t width, DType dtype, std::int64_t offset = 0);
  /// Puts a variable that has been written at a port.
  void expose(const Matrix& matrix, Port port);
  bool is_exposed(const Matrix& matrix) const { return code_.variables[matrix.at.buffer].port.has_value(); }
  /// Makes room for more rows after the matrix's own.
  Matrix grow(const Matrix& matrix, std::int64_t rows);

  /// An op whose results nothing reads is dropped, unless it is pinned.
  void add(Op op, bool pinned = false);
  /// Runs `body` with the ops that it adds going to the weight-gradient pass.
  void for_weights(const std::function<void()>& body);
  void on_backward(std::function<void()> body) { closures_.push_back(std::move(body)); }
  /// Runs `body` as under torch.no_grad: its ops have no backward pass.
  void without_gradient(const std::function<void()>& body);

  /// From a closure: runs `body`, and at once all of its backward ops.
  void with_backward(const std::function<void()>& body);

  /// None if nothing that has a gradient was computed from the matrix.
  Matrix gradient(const Matrix& matrix) const { return notes_[matrix.at.buffer].gradient; }
  void set_gradient(const Matrix& matrix, const Matrix& gradient) { notes_[matrix.at.buffer].gradient = gradient; }

  /// The backward pass computes the matrix again, just before it first reads it, where it would have kept it.
  void forget(const Matrix& matrix) { notes_[matrix.at.buffer].forgotten = true; }
  bool is_forgotten(const Matrix& matrix) const { return notes_[matrix.at.buffer].forgotten; }
  /// Keeps only the result of `body`. The backward pass runs it again when it gets there.
  Matrix checkpoint(const std::function<Matrix()>& body, bool pin_repeats);
  /// If the matrix is kept from the forward pass, it waits in host memory.
  void offload(const Matrix& matrix) { notes_[matrix.at.buffer].offloaded = true; }
  void offload_all() {
    for (Note& note : notes_) note.offloaded = true;
  }
  /// Computes a forgotten matrix now, ahead of its first reader.
  void recall(const Matrix& matrix) { recalled(matrix.at.buffer); }

  /// A repeated forward pass takes it as it was left, and leaves out the ops that wrote it.
  void keep(const Matrix& matrix) { notes_[matrix.at.buffer].kept = true; }
  void keep_results_of(Work::Kind kind);

  /// Runs the closures, last first. With `repeat_forward`, it starts by computing everything again from the inputs.
  void run_backward(bool repeat_forward, bool pin_repeats);
  LayerCode finish();

 private:
  struct Step {
    Op op;
    Pass pass = Pass::kForward;
    bool pinned = false;
  };
  struct Note {
    Matrix gradient;
    bool forgotten = false, kept = false, offloaded = false;
    BufferId repeat = kNone;  // the variable that holds it again, from `repeated_in` on
    Pass repeated_in = Pass::kForward;
  };

  BufferId add_variable(Variable variable);
  bool has_repeat(BufferId variable) const;
  BufferId recalled(BufferId variable);
  void repeat(Step step);
  void drop_dead_steps();
  void place_variables();

  LayerCode code_;
  bool split_;
  Pass pass_ = Pass::kForward;
  std::vector<Step> steps_;
  std::vector<Note> notes_;
  std::vector<std::function<void()>> closures_;
};

}  // namespace meshwright::nn
