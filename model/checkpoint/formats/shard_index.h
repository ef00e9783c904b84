#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace meshwright {

class Folder;

/// The data files of a Hugging Face model, each with the tensors that its index says it holds. `chosen` is an index,
/// or data files; those say how many they are, so a folder without its index still shows which of them it lacks.
std::map<std::string, std::set<std::string>> list_shards(Folder& folder, const std::vector<std::string>& chosen);

}  // namespace meshwright
