#include "model/checkpoint/formats/shard_index.h"

#include "model/base/document.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/folder.h"

namespace meshwright {
namespace {

using Shards = std::map<std::string, std::set<std::string>>;

Shards read_weight_map(Folder& folder, const std::string& name) {
  const std::string path = folder.path_of(name);
  const Value index = parse_json(decode_text(folder.read_all(name)), {path, ""});
  const Value& weights = index["weight_map"];
  if (!weights.is_map()) throw InputError("{}: weight_map: missing", path);
  Shards files;
  for (std::size_t i = 0; i < weights.size(); ++i) {
    require_inside_folder(weights.items()[i].text(), path);
    files[weights.items()[i].text()].insert(weights.keys()[i]);
  }
  return files;
}

void add_siblings(const std::string& name, Shards& files) {
  constexpr std::string_view kNumbers = "-00001-of-00002";
  const std::size_t dot = name.rfind('.');
  if (dot == std::string::npos || !glob_matches(R"(*-?????-of-?????)", name.substr(0, dot))) return;
  const std::int64_t count = parse_integer(name.substr(dot - 5, 5)).value_or(0);
  for (std::int64_t number = 1; number <= count; ++number) {
    files[fmt::format("{}-{:05}-of-{:05}{}", name.substr(0, dot - kNumbers.size()), number, count, name.substr(dot))];
  }
}

}  // namespace

Shards list_shards(Folder& folder, const std::vector<std::string>& chosen) {
  if (chosen.front().ends_with(".index.json")) return read_weight_map(folder, chosen.front());
  Shards files;
  for (const std::string& name : chosen) {
    if (files.try_emplace(name).second && folder.given_file().empty()) add_siblings(name, files);
  }
  return files;
}

}  // namespace meshwright
