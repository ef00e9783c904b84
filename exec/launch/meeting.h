#pragma once

#include <functional>
#include <string>

#include "exec/launch/launcher.h"

/// How the processes that a launcher started find rank 0. Each says in one line which version, launch and job it
/// belongs to. Whatever else connects is turned away, and the meeting goes on.
namespace meshwright {

struct Meeting {
  Launch launch;
  std::string job;  // anything that is equal on all ranks of one job
  Clock::duration patience;
};

/// On rank 0. It gives every other rank's socket to `admit`, and calls `check` while it waits. Throws RunError with
/// the ranks that never came.
void host_meeting(const Meeting& meeting, const std::function<void(Rank, Descriptor)>& admit,
                  const std::function<void()>& check);

/// On the other ranks. Throws InputError if it is turned away, and RunError if rank 0 cannot be reached.
Descriptor attend_meeting(const Meeting& meeting);

}  // namespace meshwright
