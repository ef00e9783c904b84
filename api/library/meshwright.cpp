#include "meshwright/meshwright.h"

#include "model/base/document.h"
#include "model/base/version.h"
#include "model/plan/serialize.h"
#include "model/plan/text.h"
#include "model/plan/traffic.h"
#include "sim/predict/job_source.h"
#include "sim/predict/prediction.h"

namespace meshwright::api {
namespace {

template <typename Work>
auto with_public_errors(Work&& work) {
  try {
    return work();
  } catch (const InputError& error) {
    throw Error(error.what());
  }
}

Planned plan_with(JobInput input, const std::vector<std::string>& changes) {
  apply_overrides(input, changes);
  return plan_job_input(std::move(input));
}

}  // namespace

struct Plan::State : Planned {};

Plan::Plan(std::shared_ptr<const State> state) : state_(std::move(state)) {}

Plan Plan::from_text(const std::string& text, const std::vector<std::string>& changes) {
  return with_public_errors(
      [&] { return Plan(std::make_shared<State>(State{plan_with(parse_job_input(text, {.name = "job"}), changes)})); });
}

Plan Plan::from_file(const std::string& path, const std::vector<std::string>& changes) {
  return with_public_errors(
      [&] { return Plan(std::make_shared<State>(State{plan_with(load_job_input(path), changes)})); });
}

int Plan::ranks() const { return state_->plan.ranks(); }
std::string Plan::hash() const { return plan_hash(state_->plan); }
std::int64_t Plan::received_bytes() const { return most_received_bytes(state_->plan); }
std::string Plan::text() const { return plan_text(state_->plan); }
std::string Plan::json() const { return plan_to_json(state_->plan); }

Prediction Plan::simulate() const {
  return with_public_errors([&] {
    const meshwright::Prediction prediction = predict(state_->plan, state_->cluster);
    return Prediction{prediction.simulation.time_s, prediction.simulation.explanation.bottleneck,
                      to_json(to_value(prediction))};
  });
}

std::string version() { return std::string(meshwright::version()); }

}  // namespace meshwright::api
