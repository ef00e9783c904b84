#include "cli/report/collective.h"

#include "model/collective/results.h"

namespace meshwright::cli {

std::string collective_sim_report(const Planned& /*planned*/, const Prediction& prediction) {
  return results_table(prediction.summary["results"]);
}

}  // namespace meshwright::cli
