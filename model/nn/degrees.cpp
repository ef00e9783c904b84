#include "model/nn/degrees.h"

#include <algorithm>

#include "model/base/rounding.h"

namespace meshwright::nn {
namespace {

using Section = TensorSharding::Section;

/// Experts are left out: etp shards them.
template <typename Visit>
void for_each_section(const Network& network, const Visit& visit) {
  for (const auto& body : network.bodies) {
    for (const Parameter& parameter : body->parameters) {
      if (parameter.experts > 0) continue;
      for (const Section& section : parameter.sharding.sections) visit(section);
    }
  }
}

bool is_shared(const Section& section, std::int32_t tp) {
  return section.shareable && tp > section.heads && tp % section.heads == 0 && section.size % tp == 0;
}

std::string refusal(const Section& section, std::int32_t tp) {
  if (section.heads == 0) {
    // Ranks take equal pieces of the rounded-up size, and the last what is left.
    if (divide_up(section.size, tp) * (tp - 1) < section.size) return "";
    return fmt::format("{} leaves a rank with none of the {} of {}", tp, section.what, section.size);
  }
  if (section.heads % tp == 0 || is_shared(section, tp)) return "";
  return fmt::format("{} does not divide the {} {}{}", tp, section.heads, section.what,
                     section.shareable && tp % section.heads != 0 ? ", and is no multiple of them" : "");
}

}  // namespace

std::string refusal(const Network& network, std::int32_t tp, std::int32_t cp) {
  std::string of_heads, other;
  for_each_section(network, [&](const Section& section) {
    std::string& cause = section.heads > 0 ? of_heads : other;
    if (cause.empty()) cause = refusal(section, tp);
  });
  for (const auto& body : network.bodies) {
    for (const Module* module : body->parts.modules) {
      if (other.empty()) other = module->refuses(tp, cp);
    }
  }
  return of_heads.empty() ? other : of_heads;
}

std::int64_t most_tensor_ranks(const Network& network) {
  std::int64_t most = 0;
  for_each_section(network, [&](const Section& section) {
    const std::int64_t parts = section.heads > 0 && !section.shareable ? section.heads : section.size;
    most = most == 0 ? parts : std::min(most, parts);
  });
  return std::max<std::int64_t>(most, 1);
}

bool shards_unevenly(const Network& network, std::int32_t tp, std::int64_t vocabulary_multiple) {
  bool uneven = false;
  for_each_section(network,
                   [&](const Section& section) { uneven |= padded_size(section, tp, vocabulary_multiple) % tp != 0; });
  return uneven;
}

std::set<std::int32_t> head_sharers(const Network& network, std::int32_t tp) {
  std::set<std::int32_t> counts;
  for_each_section(network, [&](const Section& section) {
    if (is_shared(section, tp)) counts.insert(static_cast<std::int32_t>(tp / section.heads));
  });
  return counts;
}

std::int64_t padded_size(const Section& section, std::int32_t tp, std::int64_t multiple) {
  const bool pads = section.vocabulary && multiple > 0 && section.size % tp != 0;
  return pads ? round_up(section.size, multiple * tp) : section.size;
}

}  // namespace meshwright::nn
