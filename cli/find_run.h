#pragma once

#include <string>

#include "sim/store/store.h"

namespace meshwright::cli {

/// As Store::find, with a note on standard error if the word is also another run's label.
RunRecord find_run(const Store& store, const std::string& word);

}  // namespace meshwright::cli
