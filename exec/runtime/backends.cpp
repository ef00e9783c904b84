#include "exec/runtime/backends.h"

#include <dlfcn.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>
#include <set>

#include "exec/launch/process.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "libmeshwright_";
const std::vector<std::string> kBuiltIn = {"cuda", "cpu"};

std::string built_in_path(const std::string& name) {
  return fmt::format("{}/{}{}.so", library_folder(), kPrefix, name);
}

std::vector<std::string> plug_in_paths() {
  std::vector<std::string> paths;
  const std::string list = environment("MESHWRIGHT_BACKEND_PATH");
  for (const std::string_view entry : split(list, ':')) {
    std::error_code error;
    if (entry.empty()) continue;
    if (!fs::exists(entry, error)) throw InputError("MESHWRIGHT_BACKEND_PATH: there is no {}", entry);
    if (!fs::is_directory(entry, error)) paths.push_back(fs::absolute(entry));
    std::set<std::string> inside;
    for (const auto& file : fs::directory_iterator(entry, error)) {
      if (glob_matches(fmt::format("{}*.so", kPrefix), file.path().filename().string()))
        inside.insert(fs::absolute(file.path()));
    }
    paths.insert(paths.end(), inside.begin(), inside.end());
  }
  return paths;
}

bool is_complete(const MwBackend& b) {
  const auto all = [](auto... entries) { return ((entries != nullptr) && ...); };
  return all(b.name, b.device_type, b.last_error, b.device_count, b.device_properties, b.open, b.close, b.poll_errors,
             b.abort, b.allocate, b.upload, b.download, b.create_stream, b.create_event, b.record, b.stream_wait,
             b.event_wait, b.elapsed, b.prepare_copy, b.prepare_kernel, b.launch, b.delay, b.host_call,
             b.create_communicator, b.collective, b.exchange, b.received_bytes);
}

// Returns the trouble, if there is any.
std::string open_library(BackendLibrary& library) {
  std::error_code ignored;
  if (!fs::exists(library.path, ignored)) return "it is not part of this build";
  void* const handle = dlopen(library.path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return fmt::format("it cannot be loaded: {}", dlerror());
  const auto entry = reinterpret_cast<decltype(&meshwright_backend)>(dlsym(handle, "meshwright_backend"));
  if (entry == nullptr) return fmt::format("{} does not export meshwright_backend", library.path);
  const MwBackend* const calls = entry(MW_BACKEND_VERSION);
  if (calls == nullptr || calls->version != MW_BACKEND_VERSION || calls->size < sizeof(MwBackend)) {
    return fmt::format("{} does not speak version {} of the back-end interface", library.path, MW_BACKEND_VERSION);
  }
  if (!is_complete(*calls)) return fmt::format("{} leaves out a call that is not optional", library.path);
  library.calls = calls;
  library.name = calls->name;
  std::int32_t count = 0;
  if (calls->device_count(&count) != MW_OK) return calls->last_error();
  for (std::int32_t device = 0; device < count; ++device) {
    MwDeviceProperties properties{};
    if (calls->device_properties(device, &properties) != MW_OK) return calls->last_error();
    properties.name[sizeof properties.name - 1] = properties.bus_id[sizeof properties.bus_id - 1] = 0;
    library.devices.push_back(properties);
  }
  return count > 0 ? "" : "it finds no device";
}

const BackendLibrary& load(const std::string& path) {
  static std::mutex mutex;
  static std::map<std::string, BackendLibrary> loaded;
  const std::lock_guard lock(mutex);
  const auto [entry, fresh] = loaded.try_emplace(path);
  BackendLibrary& library = entry->second;
  if (fresh) {
    const std::string stem = fs::path(path).stem();
    library.name = stem.starts_with(kPrefix) ? stem.substr(kPrefix.size()) : stem;
    library.path = path;
    library.trouble = open_library(library);
  }
  return library;
}

}  // namespace

std::string BackendLibrary::device_name(int device) const { return fmt::format("{}:{}", calls->device_type, device); }

std::optional<std::int64_t> BackendLibrary::free_bytes(int device) const {
  MwDeviceStatus status{};
  if (calls->device_status == nullptr || calls->device_status(device, &status) != MW_OK) return std::nullopt;
  return status.free_bytes;
}

std::vector<const BackendLibrary*> all_backends() {
  std::vector<const BackendLibrary*> libraries;
  for (const std::string& path : plug_in_paths()) libraries.push_back(&load(path));
  for (const std::string& name : kBuiltIn) libraries.push_back(&load(built_in_path(name)));
  return libraries;
}

const BackendLibrary& find_backend(const std::string& name) {
  std::vector<std::string> paths = plug_in_paths(), known = {"auto", "cuda", "cpu"}, troubles;
  // Merely loading the CUDA library starts its driver.
  if (std::count(kBuiltIn.begin(), kBuiltIn.end(), lower(name)) > 0) paths.push_back(built_in_path(lower(name)));
  for (const std::string& path : paths) {
    const BackendLibrary& library = load(path);
    known.push_back(library.name);
    if (!same_name(library.name, name) && (library.calls == nullptr || !same_name(library.calls->device_type, name)))
      continue;
    if (library.trouble.empty()) return library;
    troubles.push_back(library.trouble);
  }
  if (troubles.empty()) throw InputError("--backend: there is no back end named '{}'; {}", name, suggest(name, known));
  throw RunError("the {} back end cannot be used: {}. `meshwright devices` lists what can", name, join(troubles, "; "));
}

BackendChoice choose_backend(const std::string& wanted, int local_ranks) {
  if (!same_name(wanted, "auto")) return {&find_backend(wanted)};
  std::vector<std::string> reasons;
  for (const BackendLibrary* library : all_backends()) {
    const std::string devices = format_count(std::ssize(library->devices), "device");
    if (!library->trouble.empty()) {
      reasons.push_back(fmt::format("not {}: {}", library->name, library->trouble));
    } else if (library->calls->device_type == std::string_view("cpu")) {
      return {library, reasons.empty() ? "it comes first in MESHWRIGHT_BACKEND_PATH" : join(reasons, "; ")};
    } else if (std::ssize(library->devices) < local_ranks) {
      reasons.push_back(fmt::format("not {0}: it has {1} for {2} ranks, which --backend {0} makes them share",
                                    library->name, devices, local_ranks));
    } else {
      return {library, fmt::format("it has {}: {}", devices, library->devices[0].name)};
    }
  }
  throw RunError("no back end can be used ({})", join(reasons, "; "));
}

}  // namespace meshwright
