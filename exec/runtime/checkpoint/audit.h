#pragma once

#include <optional>

#include "exec/runtime/rank/services.h"
#include "exec/runtime/session.h"
#include "model/base/record.h"

/// What a run cannot see as it reads its tensors: whether their checksums hold, and whether its casts overflow. The
/// ranks share out one more reading of the chunks that have a checksum or are narrowed.
namespace meshwright {

class Folder;

/// Nothing if there is nothing to audit. `gathered` is the checkpoint that the plan loads, unless that is on this
/// machine.
std::optional<ServiceRequest> audit_request(const Plan& plan, Folder* gathered);
/// Throws InputError for a checksum that fails.
Value audit_sources(const ServiceCall& call);
/// From the ranks' answers: the tensors with values beyond the range of their new type, and how many.
Named<std::int64_t> overflows_in(const Plan& plan, const std::vector<Value>& answers);

}  // namespace meshwright
