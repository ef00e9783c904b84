#pragma once

#include "api/context.h"

namespace meshwright::api {

struct DevicesRequest {
  static void fields(auto& /*self*/, auto&& /*f*/) {}
};

struct DeviceEntry {
  std::string device;  // cuda:0
  std::string backend;
  std::string name;
  std::int64_t memory_bytes = 0;
  std::optional<std::int64_t> free_bytes;
  std::int64_t processors = 0;
  std::optional<std::string> capability, bus_id;

  static void fields(auto& self, auto&& f) {
    f("device", self.device);
    f("backend", self.backend);
    f("name", self.name);
    f("memory_bytes", self.memory_bytes);
    f("free_bytes", self.free_bytes, kOrNull);
    f("processors", self.processors);
    f("capability", self.capability, kOrNull);
    f("bus_id", self.bus_id, kOrNull);
  }
};

struct BackendEntry {
  std::string name;
  std::string path;
  bool usable = false;
  std::optional<std::string> reason;  // why not

  static void fields(auto& self, auto&& f) {
    f("name", self.name);
    f("path", self.path);
    f("usable", self.usable);
    f("reason", self.reason, kOrNull);
  }
};

struct DeviceList {
  std::vector<DeviceEntry> devices;
  std::vector<BackendEntry> backends;
  /// The back end that `auto` chooses.
  std::optional<std::string> chosen;

  static void fields(auto& self, auto&& f) {
    f("devices", self.devices);
    f("backends", self.backends);
    f("auto", self.chosen, kOrNull);
  }
};

/// This machine's back ends and devices.
DeviceList devices(const DevicesRequest& request = {}, const Context& context = {});

}  // namespace meshwright::api
