#pragma once

#include <string>
#include <vector>

#include "api/calibrate.h"
#include "model/cluster/cluster.h"
#include "model/collective/measured.h"
#include "model/plan/plan.h"
#include "model/plan/trace.h"

/// What `calibrate` fits to when it does not measure: logs and stored runs.
namespace meshwright::api {

/// A stored run in which kernels did their arithmetic.
struct KernelRun {
  std::string origin;
  Value job;
  Cluster cluster;  // as its ranks were laid out
  Plan plan;
  Trace trace;
};

/// What a framework's kernels took. The job only names the cluster.
struct KernelFile {
  std::string origin;
  Value job;
  std::vector<LibraryKernel> kernels;
};

struct Evidence : MeasuredFile {
  std::vector<KernelRun> runs;
  std::vector<KernelFile> kernel_files;
};

/// Each source is a file, or else a stored run.
Evidence read_evidence(const CalibrateRequest& request, const Value& given, const Context& context);
/// The cluster that all of it is from. Throws InputError if there are several.
Cluster starting_cluster(const Evidence& evidence);

}  // namespace meshwright::api
