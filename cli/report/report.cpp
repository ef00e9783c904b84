#include "cli/report/report.h"

#include <map>

#include "cli/report/collective_report.h"
#include "cli/report/explanation_report.h"
#include "cli/report/flows_report.h"
#include "cli/report/links_report.h"
#include "cli/report/load_report.h"
#include "cli/report/pipeline_report.h"
#include "cli/report/reshard_report.h"
#include "cli/report/train_report.h"

namespace meshwright::cli {
namespace {

struct Reports {
  std::string (*plan)(const Planned&) = nullptr;
  std::string (*sim)(const Planned&, const Prediction&) = nullptr;
};

Reports reports_for(const std::string& kind) {
  static const std::map<std::string, Reports> kReports = {
      {"load", {load_plan_report, load_sim_report}},
      {"reshard",
       {reshard_plan_report, [](const Planned& planned, const Prediction&) { return reshard_summary(planned.plan); }}},
      {"flows", {flows_plan_report, flows_sim_report}},
      {"collective", {nullptr, collective_sim_report}},
      {"train", {train_plan_report, train_sim_report}},
      {"links", {nullptr, links_sim_report}},
      {"pipeline", {pipeline_plan_report, pipeline_sim_report}},
  };
  const auto found = kReports.find(kind);
  return found != kReports.end() ? found->second : Reports{};
}

}  // namespace

std::string plan_report(const Planned& planned) {
  const auto report = reports_for(planned.plan.kind).plan;
  return report != nullptr ? report(planned) : "";
}

std::string sim_report(const Planned& planned, const Prediction& prediction) {
  const auto report = reports_for(planned.plan.kind).sim;
  return (report != nullptr ? report(planned, prediction) : "") + explanation_report(prediction.simulation);
}

}  // namespace meshwright::cli
