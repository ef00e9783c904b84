#pragma once

#include <string>
#include <vector>

#include "model/base/value.h"
#include "model/mesh/region.h"

namespace meshwright {

/// What the interpreter needs of whoever runs its rank.
class RankLine {
 public:
  RankLine() = default;
  RankLine(const RankLine&) = delete;
  RankLine& operator=(const RankLine&) = delete;
  virtual ~RankLine() = default;

  virtual Rank rank() const = 0;
  /// Each of `ranks` gives a value and gets all of them, in that order. Members make their calls in one order.
  virtual std::vector<Value> all_gather(const std::vector<Rank>& ranks, Value mine) = 0;
  /// Shows that the rank is getting on: long work must call it more often than the time limit.
  virtual void progress() = 0;
  /// Throws if the run has ended, or this process was interrupted.
  virtual void check() const = 0;
  /// What a failure will say of this rank, such as "reading its inputs".
  virtual void set_doing(std::string doing) = 0;
};

}  // namespace meshwright
