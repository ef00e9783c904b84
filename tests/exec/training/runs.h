#pragma once

#include "tests/model/training/random_job.h"
#include "tests/support/program.h"

namespace meshwright::testing {

inline Finished run(const Value& job, const std::vector<std::string>& words = {}) {
  std::vector<std::string> arguments = {"run", "-", "--json", "--no-store", "--backend", "cpu"};
  arguments.insert(arguments.begin() + 2, words.begin(), words.end());
  return run_meshwright(arguments, to_json(job));
}

inline std::vector<double> numbers(const Value& list) {
  std::vector<double> found;
  for (const Value& item : list.items()) found.push_back(item.number());
  return found;
}

inline std::vector<double> losses(const Value& job, const std::vector<std::string>& words = {}) {
  const Finished finished = run(job, words);
  EXPECT_EQ(finished.status, 0) << finished.err << to_json(job);
  return finished.status == 0 ? numbers(finished.json()["losses"]) : std::vector<double>{};
}

}  // namespace meshwright::testing
