#pragma once

#include "cli/command.h"

namespace meshwright::cli {

/// `import --from`.
Outcome import_job(const Arguments& arguments);

}  // namespace meshwright::cli
