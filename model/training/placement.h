#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/training/job/train_job.h"

namespace meshwright {
struct Cluster;
}  // namespace meshwright

namespace meshwright::training {

/// How many nodes the job takes from each NVLink domain, as Slurm's --segment does. Of the counts that keep the most
/// groups whole, it prefers one that gives every domain the same share of the job, and then the largest.
std::int32_t segment_nodes(const Parallelism& parallel, const Cluster& cluster);

/// A sentence for each tensor- or expert-parallel group that has to reach beyond a domain of several nodes.
std::vector<std::string> placement_notes(const Parallelism& parallel, const Cluster& cluster);

}  // namespace meshwright::training
