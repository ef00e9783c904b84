#pragma once

#include "model/base/value.h"
#include "sim/kinds/form.h"

namespace meshwright {

Form training_form(const Value& job);

}  // namespace meshwright
