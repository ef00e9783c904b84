#pragma once

#include <string>
#include <vector>

#include "api/checkpoint.h"

namespace meshwright::report {

std::string inspection_report(const api::Inspection& checkpoint, bool every_tensor);
std::string conversion_report(const api::ConversionResult& done);

/// "Title: a, b, c", cut short if there are many; nothing if there are none.
std::string names_line(const std::string& title, const std::vector<std::string>& names);
/// Counts and names what overflowed in a cast, if anything did.
std::string overflows_line(const Named<std::int64_t>& overflows);
/// Counts and names the tensors that a job leaves out, if there are any.
std::string unused_line(const std::vector<std::string>& names);

}  // namespace meshwright::report
