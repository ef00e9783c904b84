#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "exec/backend.h"

namespace meshwright::testing {

using Reals = std::vector<double>;

const MwBackend& backend_under_test();
/// Throws the back end's own message.
void must(MwStatus status);

/// The values as the type holds them.
Reals rounded(const Reals& values, MwDType dtype);
std::int64_t element_size(MwDType dtype);

struct Tensor {
  char* data = nullptr;
  std::int64_t count = 0;
  MwDType dtype = MW_FLOAT32;
  MwSpace space = MW_DEVICE;
  bool updates = false;

  Tensor updated() const { return {data, count, dtype, space, true}; }
  Tensor part(std::int64_t first, std::int64_t size) const {
    return {data + first * element_size(dtype), size, dtype, space};
  }
};

/// One rank's context, with a stream.
class Rig {
 public:
  explicit Rig(int rank = 0, int ranks = 1, double timeout_s = 60);
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
  ~Rig();

  /// Off the allocation's alignment by `offset` elements.
  Tensor put(const Reals& values, MwDType dtype = MW_FLOAT32, MwSpace space = MW_DEVICE, int offset = 0) const;
  /// Waits for the rig's stream first.
  Reals get(const Tensor& tensor) const;

  /// The kernel runs where its first operand is.
  MwTask* prepare(std::string_view name, const std::vector<Tensor>& operands, const std::vector<std::int64_t>& integers,
                  const Reals& reals, const Tensor& condition = {}) const;
  MwTask* prepare(const MwCopy& copy) const;
  /// To its end.
  void run(std::string_view name, const std::vector<Tensor>& operands, const std::vector<std::int64_t>& integers,
           const Reals& reals = {}, const Tensor& condition = {}) const;
  void launch(const MwCopy& copy, MwStream* on) const;
  void copy(const Tensor& from, const Tensor& to, MwStream* on) const;

  MwStream* new_stream() const;
  MwEvent* record(MwStream* on) const;
  /// Throws if the back end fails, or takes longer than the timeout.
  void finish(MwStream* on) const;

  const MwBackend& backend = backend_under_test();
  MwContext* context = nullptr;
  MwStream* stream = nullptr;

 private:
  double timeout_s_;
};

/// A copy that only moves and casts.
MwCopy plain_copy(const std::vector<MwMove>& moves, const Tensor& from, const Tensor& to);

}  // namespace meshwright::testing
