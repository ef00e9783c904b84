#pragma once

namespace meshwright {

/// Connecting may take this many timeouts. NCCL has been seen to need 55 s for one node (NVIDIA/nccl#1646).
inline constexpr int kPatienceToConnect = 5;

}  // namespace meshwright
