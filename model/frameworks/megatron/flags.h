#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/frameworks/common/handover.h"

namespace meshwright::exchange {

/// Flags in the order written. Only numbers and our own words go in, so nothing of the user's needs quoting.
class FlagList {
 public:
  template <typename Number>
  void add(std::string_view name, const Number& value) {
    flags_.emplace_back(fmt::format("--{}", name), fmt::format("{}", value));
  }
  void add_if(bool on, std::string_view name) {
    if (on) add(name, "");
  }
  const std::vector<std::pair<std::string, std::string>>& all() const { return flags_; }

 private:
  std::vector<std::pair<std::string, std::string>> flags_;
};

/// Adds the flags that build the job's network, or a refusal.
void add_network_flags(Handover& layout, FlagList& flags);

}  // namespace meshwright::exchange
