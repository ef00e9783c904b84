#include "model/cluster/description.h"

#include <sched.h>
#include <unistd.h>

#include <filesystem>

#include "model/base/bundled.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/cluster/topology.h"

namespace meshwright {
namespace {

constexpr int kMostNestedFiles = 16;

bool is_file(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::exists(path, ignored) && !std::filesystem::is_directory(path, ignored);
}

Value expand_nccl(const Field& field) {
  const Field preset = field.value().is_map() ? field["preset"] : field;
  if (!preset) return field.value();
  const std::vector<std::string> names = bundled_names("clusters/nccl");
  const Value bundled = *bundled_document("clusters/nccl", names[preset.choice(names)]);
  Value constants = expand_nccl(Field(bundled));
  if (field.value().is_map()) constants.merge(field.value());
  constants.erase("preset");
  return constants;
}

// A topology counts NVLinks, and the preset below it knows the speed of one.
void lay_topology(std::string_view text, const std::string& path, Value& keys) {
  constexpr double kUsualNvLink = 25e9;
  const Field nvlink = Field(keys)["nvlink"];
  const bool known = nvlink.value().contains("links");
  const double speed = known ? nvlink["bandwidth"].bytes_per_second() / nvlink["links"].number(1) : kUsualNvLink;
  keys.merge(read_topology(text, path, speed));
}

Value this_machine() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  const std::int64_t memory = std::int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return Value::map({{"shared_cores", cores}, {"device", Value::map({{"memory", memory}})}});
}

class Expander {
 public:
  Value expand(const Field& field, std::string_view fallback) {
    if (field.value().is_list()) field.fail("expected a preset, a file or a map of keys");
    if (field && !field.value().is_map()) return expand_name(field, fallback);
    const Value fallback_name(fallback);
    Value keys = expand_name(field["preset"] ? field["preset"] : Field(fallback_name, "cluster"), fallback);
    if (!field) return keys;
    Value own = field.value();
    own.erase("preset");
    own.erase("topology");
    if (const Field topology = field["topology"]) {
      if (!is_file(topology.path())) topology.fail("there is no file {}", topology.path());
      const Value nics = keys["nic"]["count"];
      lay_topology(read_text_file(topology.path()), topology.path(), keys);
      if (field["preset"] && !own["nic"].contains("count") && keys["nic"]["count"] != nics && !nics.is_null()) {
        assumptions.push_back(fmt::format(
            "the topology's {} NICs replace the preset's {}; give cluster.nic.count if some serve only storage",
            keys["nic"]["count"].integer(), nics.integer()));
      }
    }
    if (!field["preset"] && fallback != "none") note_borrowed(own, static_cast<bool>(field["topology"]), fallback);
    if (field["nccl"]) own.set("nccl", expand_nccl(field["nccl"]));
    keys.merge(own);
    if (own.source()) keys.locate(own.source(), own.line());
    return keys;
  }

  std::vector<std::string> assumptions;

 private:
  void note_borrowed(const Value& own, bool has_topology, std::string_view preset) {
    const Value& device = own["device"];
    if (has_topology && !device.contains("memory") && !device.contains("tflops")) {
      assumptions.push_back(fmt::format(
          "a topology gives only links, so the GPU's memory and speed are those of {}; cluster.preset names another",
          preset));
    } else if (device.contains("name") && device.contains("tflops") && !device.contains("efficiency")) {
      assumptions.push_back(fmt::format(
          "cluster.device has no efficiency, so its kernels reach the same shares of peak as those of {}", preset));
    }
  }

  Value expand_name(const Field& field, std::string_view fallback) {
    const std::string name(trim(field.text()));
    if (same_name(name, "none")) return Value::map({{"preset", "none"}});
    if (const auto preset = bundled_document("clusters", name)) {
      Value keys = expand(Field(*preset), "none");
      return same_name(name, "local") ? expand_local(std::move(keys)) : keys;
    }
    if (!is_file(field.path())) {
      field.fail("'{}' is neither a preset nor a file; {}", name, suggest(name, bundled_names("clusters")));
    }
    if (++files_ > kMostNestedFiles) field.fail("cluster files name each other in a circle");
    return expand_file(field.path(), fallback);
  }

  Value expand_file(const std::string& path, std::string_view fallback) {
    const std::string text = read_text_file(path);
    const Value document =
        looks_like_topology(text) ? Value::map({{"topology", path}}) : parse_document(text, source_of_file(path));
    if (!document.is_map()) throw InputError("{}: a cluster file is a map of keys, such as `preset: dgx-h100`", path);
    Value keys = expand(Field(document), fallback);
    if (!document.contains("name")) keys.set("name", std::filesystem::path(path).stem().string());
    return keys;
  }

  // The calibrated file builds on the preset, so inside it `local` means the preset alone.
  Value expand_local(Value preset) {
    preset.merge(this_machine());
    if (std::exchange(inside_local_, true) || !is_file(local_cluster_path())) return preset;
    Value keys = expand_file(local_cluster_path(), "local");
    keys.set("calibrated", true);
    return keys;
  }

  int files_ = 0;
  bool inside_local_ = false;
};

}  // namespace

Value expand_cluster(const Field& field, std::string_view fallback) { return Expander().expand(field, fallback); }

std::vector<std::string> cluster_assumptions(const Field& field, std::string_view fallback) {
  Expander expander;
  expander.expand(field, fallback);
  return expander.assumptions;
}

std::optional<std::string> preset_with_device(std::string_view name) {
  constexpr std::pair<const char*, const char*> kPresets[] = {
      {"*a100*40gb*", "dgx-a100-40g"}, {"*a100*", "dgx-a100"},     {"*a800*", "dgx-a100"},
      {"*h100*", "dgx-h100"},          {"*h800*", "h800"},         {"*l40s*", "l40s"},
      {"*4090*", "rtx-4090"},          {"*gb300*", "gb300-nvl72"}, {"*b300*", "dgx-b300"},
      {"*h200*", "dgx-h200"},          {"*gb200*", "gb200-nvl72"}, {"*b200*", "dgx-b200"}};
  for (const auto& [pattern, preset] : kPresets) {
    if (glob_matches(pattern, lower(name))) return preset;
  }
  return std::nullopt;
}

Value uncalibrated_local() {
  Value keys = expand_cluster(Field(*bundled_document("clusters", "local")), "none");
  keys.merge(this_machine());
  return keys;
}

Value rough_nic() { return Value::map({{"count", 1}, {"bandwidth", "10Gb/s"}, {"latency", "10us"}}); }

std::string local_cluster_path() { return user_data_folder() + "/local.yaml"; }

}  // namespace meshwright
