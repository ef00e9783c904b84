#pragma once

#include <string>

#include "api/search.h"

namespace meshwright::report {

std::string search_report(const api::SearchAnswer& answer);

}  // namespace meshwright::report
