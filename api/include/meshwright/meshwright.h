#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

/// The planner and the simulator as a library. Everything here may be used from many threads at once.
namespace meshwright::api {

/// A job that cannot be planned. The message names the file, the key and the cause.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Prediction {
  double seconds = 0;
  /// What limits the step, in a sentence.
  std::string bottleneck;
  /// The keys that `meshwright sim --json` gives for the job's kind.
  std::string json;
};

/// A plan, and the cluster that its job names. Copies share one plan, which never changes.
class __attribute__((visibility("default"))) Plan {
 public:
  /// Both take a job, as YAML or JSON, or a saved plan. Each change is key=value, as on the command line.
  static Plan from_text(const std::string& text, const std::vector<std::string>& changes = {});
  static Plan from_file(const std::string& path, const std::vector<std::string>& changes = {});

  int ranks() const;
  std::string hash() const;
  /// The most that one step delivers to any rank from others.
  std::int64_t received_bytes() const;
  /// Every op of every distinct program, for people.
  std::string text() const;
  /// The saved form, which `meshwright run` executes.
  std::string json() const;

  Prediction simulate() const;

 private:
  struct State;
  explicit Plan(std::shared_ptr<const State> state);

  std::shared_ptr<const State> state_;
};

__attribute__((visibility("default"))) std::string version();

}  // namespace meshwright::api
