#pragma once

#include <string>
#include <vector>

#include "model/base/value.h"

namespace meshwright::testing {

struct Finished {
  int status = 0;
  std::string out;
  std::string err;

  Value json() const;
};

/// The path of something that the build left, such as "bin/meshwright".
std::string built(const std::string& name);

/// Runs the command line to its end, with a data folder of its own. `environment` holds NAME=value.
Finished run_meshwright(const std::vector<std::string>& arguments, const std::string& input = "",
                        const std::vector<std::string>& environment = {});

}  // namespace meshwright::testing
