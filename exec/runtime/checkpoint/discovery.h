#pragma once

#include <memory>
#include <string>

#include "exec/runtime/rank/services.h"
#include "exec/runtime/session.h"

/// Which of a checkpoint's files each rank of a launch can see, and what those files hold.
namespace meshwright {

class Folder;

/// On rank 0: a folder made of what all the ranks see at `path`, good for survey_checkpoint and, with `for_saving`,
/// carry_over. Null if they all see the same files, or there is no launcher.
std::unique_ptr<Folder> gather_checkpoint(Session& session, const std::string& path, bool for_saving);

/// Makes each rank take a relative `path` from its own working folder, where the plan has rank 0's.
ServiceRequest own_paths_request(const std::string& path);

Value list_checkpoint_files(const ServiceCall& call);
Value read_checkpoint_files(const ServiceCall& call);
Value survey_checkpoint_files(const ServiceCall& call);
Value use_own_paths(const ServiceCall& call);

}  // namespace meshwright
