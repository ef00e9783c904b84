#include "model/training/job/resumed_config.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "model/base/document.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

/// Whether a run may change the key and still train the same function.
bool is_setting(const std::string& key) {
  const auto matches = [&](const char* pattern) { return glob_matches(pattern, key); };
  const auto settings = {"name",
                         "*name_or_path",
                         "*dtype",
                         "*_version",
                         "use_cache",
                         "*_token_id",
                         "*drop*",
                         "*_loss_*",
                         "initializer_range",
                         "max_position_embeddings",
                         "output_*",
                         "inference_mode",
                         "init_lora_weights",
                         "auto_map"};
  return std::any_of(settings.begin(), settings.end(), matches);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as a document may nest
bool means_the_same(const Value& a, const Value& b) {
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type() != b.type() || a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (!means_the_same(a.items()[i], a.is_map() ? b[a.keys()[i]] : b.items()[i])) return false;
  }
  return a.size() > 0 || to_json(a) == to_json(b);
}

}  // namespace

void require_same_architecture(const Field& resume, const std::string& file, const Value& config) {
  std::error_code ignored;
  if (!resume || !std::filesystem::is_regular_file(resume.path() + "/" + file, ignored)) return;
  const Value saved = load_document(resume.path() + "/" + file);
  std::set<std::string> keys(config.keys().begin(), config.keys().end());
  keys.insert(saved.keys().begin(), saved.keys().end());
  const auto shown = [](const Value& value) { return value.is_null() ? "not given" : to_json(value); };
  std::vector<std::string> changes;
  for (const std::string& key : keys) {
    if (is_setting(key) || means_the_same(saved[key], config[key])) continue;
    changes.push_back(fmt::format("{} was {:.80} and is now {:.80}", key, shown(saved[key]), shown(config[key])));
  }
  if (changes.empty()) return;
  resume.fail("it was saved under another architecture: {}; to start anew from its weights, give data.weights",
              printable(join(changes, ", ")));
}

}  // namespace meshwright
