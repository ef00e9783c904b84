#include "model/base/version.h"

namespace meshwright {

std::string_view version() { return MESHWRIGHT_VERSION; }

}  // namespace meshwright
