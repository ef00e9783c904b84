#pragma once

#include "exec/runtime/rank/services.h"
#include "exec/runtime/session.h"

/// Checking a load when no rank can read its own part again. A rank that sees a chunk hashes each element with its
/// place in the tensor, and the sums of those hashes must equal the sums over the ranks' outputs.
namespace meshwright {

class Folder;

/// For RunOptions::checker.
ServiceRequest digest_check_request(const Plan& plan, Folder& gathered);

/// It answers as check_outputs does, counting every element of a box that differs as wrong.
Value check_digests(const ServiceCall& call);

}  // namespace meshwright
