#pragma once

#include "api/context.h"

namespace meshwright::api {

/// An entry of SweepRequest::grid as people type it: key=a,b or key=[a,b].
std::pair<std::string, std::vector<Value>> read_sweep_axis(const Field& word);

}  // namespace meshwright::api
