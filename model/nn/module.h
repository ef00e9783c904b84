#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "model/nn/parameter.h"

namespace meshwright::nn {

class Builder;
class Module;
struct Matrix;
using ModulePtr = std::shared_ptr<const Module>;

/// Collects what a module holds, in the order of its checkpoint. Parts that are absent are passed over.
struct Parts {
  std::vector<const Module*> modules;
  std::vector<const Parameter*> parameters;

  void add(const Parameter& parameter) { parameters.push_back(&parameter); }
  void add(const Module& module);
  void add(const ModulePtr& module) {
    if (module) add(*module);
  }
  template <typename Part>
  void add(const std::optional<Part>& part) {
    if (part) add(*part);
  }
  template <typename Part>
  void add(const std::vector<Part>& parts) {
    for (const Part& part : parts) add(part);
  }
  template <typename... Part>
  void add_all(const Part&... parts) {
    (add(parts), ...);
  }
};

/// A typed part of a layer. It states its parameters with their sharding, and the ops that it emits; counts, legal
/// degrees and weight layouts are read off those. What it says of itself leaves out its parts.
class Module {
 public:
  virtual ~Module() = default;

  virtual void list(Parts& /*parts*/) const {}
  /// Adds its forward ops to the builder's tape, with closures for its backward ones.
  virtual Matrix forward(Builder& b, const Matrix& x) const = 0;

  /// A token's forward operations that no parameter takes part in, such as attention's, as MFU counts them.
  virtual double mixing_flops(std::int64_t /*seq*/) const { return 0; }
  /// Why it cannot take these degrees of tensor and context parallelism, where its sharding does not say; or empty.
  virtual std::string refuses(std::int32_t /*tp*/, std::int32_t /*cp*/) const { return ""; }
  /// Why it runs only with --compute timed, or empty.
  virtual std::string lacks_kernels() const { return ""; }

 protected:
  Module() = default;
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;
};

inline void Parts::add(const Module& module) {
  modules.push_back(&module);
  module.list(*this);
}

template <typename Type>
ModulePtr share(Type module) {
  return std::make_shared<const Type>(std::move(module));
}

}  // namespace meshwright::nn
