#include "sim/regress/suite.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/job/job.h"
#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

const std::vector<std::string> kSuiteKeys{"name", "measure", "tolerance", "attempts", "defaults", "jobs"};
constexpr double kTolerance = 0.1;
constexpr int kMostAttempts = 100;
constexpr int kMostCases = 10'000;

Value load_file_or_bundled(const std::string& path, const std::string& folder, const std::string& name) {
  std::error_code ignored;
  const bool is_file = fs::exists(path, ignored) && !fs::is_directory(path, ignored);
  const auto bundled = is_file ? std::nullopt : bundled_text(folder, name);
  return bundled ? parse_document(*bundled, {.name = name}) : load_document(path);
}

void require_room(std::size_t cases, const Field& where) {
  if (cases > kMostCases) where.fail("the suite is past the limit of {} jobs", format_count(kMostCases));
}

double tolerance_or(const Field& field, double fallback) {
  if (!field) return fallback;
  const double share = field.fraction();
  if (share > 1 && !trim(field.text()).ends_with('%'))
    field.fail("{0:g} would let a job be {1:g}% slower; did you mean {0:g}%?", share, 100 * share);
  return share;
}

SuiteCase read_entry(const Field& entry, const Field& defaults, double tolerance) {
  SuiteCase result{.job = defaults ? defaults.value() : Value::map(), .tolerance = tolerance};
  result.job.locate(entry.value().source(), entry.value().line());
  if (const Field file = entry.value().is_map() ? entry["job"] : entry) {
    const Value job = load_file_or_bundled(file.path(), "examples", file.text());
    if (!job.is_map()) file.fail("{} holds no job", file.text());
    result.job.merge(job);
    result.name = fs::path(file.text()).stem();
  }
  if (entry.value().is_map()) {
    Value own = entry.value();
    for (const char* key : {"job", "sweep", "tolerance"}) own.erase(key);
    result.job.merge(own);
    result.tolerance = tolerance_or(entry["tolerance"], tolerance);
  }
  result.name = Field(result.job)["name"].text_or(result.name);
  if (result.name.empty()) entry["name"].fail("missing; a job is matched to its baseline by name");
  return result;
}

std::vector<SuiteCase> swept(std::vector<SuiteCase> cases, const std::string& key, const Field& values) {
  require_room(cases.size() * values.items().size(), values);
  if (values.items().empty()) values.fail("a sweep needs at least one value");
  std::vector<SuiteCase> result;
  for (const SuiteCase& base : cases) {
    for (const Field& value : values.items()) {
      SuiteCase& point = result.emplace_back(base);
      set_dotted_key(point.job, key, value.value());
      point.name +=
          fmt::format(" {}={}", key, value.value().text().empty() ? to_json(value.value()) : value.value().text());
    }
  }
  return result;
}

std::vector<SuiteCase> parts_of(const SuiteCase& base) {
  const JobKind& kind = job_kind(Field(base.job));
  if (kind.parts == nullptr) return {base};
  std::vector<SuiteCase> cases;
  for (JobKind::Part& part : kind.parts(base.job))
    cases.push_back({base.name + " " + part.name, std::move(part.job), base.tolerance});
  return cases.size() == 1 ? std::vector{base} : cases;
}

}  // namespace

Suite read_suite(const std::string& path, const std::vector<std::string>& overrides) {
  Value document = load_file_or_bundled(path, "suites", path);
  if (document.is_list()) document = Value::map({{"jobs", document}});
  if (!document.is_map()) throw InputError("{}: a suite is a map with a list of `jobs`", path);
  std::vector<std::string> job_overrides;
  for (const std::string& assignment : overrides) {
    const auto is_key = [&](const std::string& key) {
      return same_name(key, assignment.substr(0, assignment.find_first_of(".=")));
    };
    std::any_of(kSuiteKeys.begin(), kSuiteKeys.end(), is_key) ? apply_override(document, assignment)
                                                              : job_overrides.push_back(assignment);
  }
  const Field root(document);
  root.allow_only(kSuiteKeys);
  Suite suite{root["name"].text_or(fs::path(path).stem().string()), root["measure"].flag_or(true)};
  suite.attempts = static_cast<int>(root["attempts"].integer_or(suite.attempts, 1, kMostAttempts));
  if (root["defaults"] && !root["defaults"].value().is_map()) root["defaults"].fail("expected a map of job keys");
  std::set<std::string> names;
  for (const Field& entry : root["jobs"].items()) {
    std::vector<SuiteCase> cases{read_entry(entry, root["defaults"], tolerance_or(root["tolerance"], kTolerance))};
    for (const std::string& assignment : job_overrides) apply_override(cases[0].job, assignment);
    const std::vector<Field> sweeps = entry.value().is_map() ? entry["sweep"].entries() : std::vector<Field>{};
    for (std::size_t i = 0; i < sweeps.size(); ++i)
      cases = swept(std::move(cases), entry["sweep"].value().keys()[i], sweeps[i]);
    for (const SuiteCase& point : cases) {
      for (SuiteCase& sized : parts_of(point)) {
        if (!names.insert(sized.name).second) entry.fail("two jobs are named '{}'", sized.name);
        suite.cases.push_back(std::move(sized));
        require_room(suite.cases.size(), entry);
      }
    }
  }
  if (suite.cases.empty()) root["jobs"].fail("the suite has no jobs");
  return suite;
}

}  // namespace meshwright
