#pragma once

#include "model/training/job/train_job.h"

namespace meshwright {

/// Why a layout is too much to plan. find_layout_fault includes it.
std::optional<LayoutFault> size_limit_fault(const TrainJob& job);

}  // namespace meshwright
