#include "cli/command.h"
#include "cli/terminal.h"
#include "exec/runtime/backends.h"
#include "model/base/absent.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright::cli {
namespace {

Value device_json(const BackendLibrary& library, int index) {
  const MwDeviceProperties& device = library.devices[index];
  return Value::map(
      {{"device", library.device_name(index)},
       {"backend", library.name},
       {"name", device.name},
       {"memory_bytes", device.memory_bytes},
       {"free_bytes", or_null(library.free_bytes(index))},
       {"processors", device.processors},
       {"capability", device.major == 0 ? Value() : Value(fmt::format("{}.{}", device.major, device.minor))},
       {"bus_id", device.bus_id[0] == 0 ? Value() : Value(device.bus_id)}});
}

std::vector<std::string> device_row(const Value& device) {
  const Value& free_bytes = device["free_bytes"];
  return {printable(device["device"].text()),
          printable(device["backend"].text()),
          printable(device["name"].text()),
          format_bytes(device["memory_bytes"].integer()),
          free_bytes.is_null() ? "unknown" : format_bytes(free_bytes.integer()),
          format_count(device["processors"].integer()),
          printable(device["bus_id"].text())};
}

Outcome devices(const Arguments&) {
  Value backends = Value::list(), found = Value::list();
  std::vector<std::vector<std::string>> rows = {{"device", "back end", "name", "memory", "free", "processors", "bus"}};
  std::string troubles;
  for (const BackendLibrary* library : all_backends()) {
    const bool usable = library->trouble.empty();
    backends.push(Value::map(
        {{"name", library->name}, {"path", library->path}, {"usable", usable}, {"reason", or_null(library->trouble)}}));
    if (!usable)
      troubles += printable(fmt::format("The {} back end cannot be used: {}.\n", library->name, library->trouble));
    for (int index = 0; usable && index < std::ssize(library->devices); ++index) {
      found.push(device_json(*library, index));
      rows.push_back(device_row(found.items().back()));
    }
  }
  const Value chosen = found.size() == 0 ? Value() : choose_backend("auto", 1).library->name;
  return {
      Value::map({{"devices", found}, {"backends", backends}, {"auto", chosen}}),
      joined_paragraphs(
          {format_table(rows, "lllrrrl"),
           troubles +
               (chosen.is_null() ? "" : faint(printable("--backend auto chooses " + chosen.text() + ".")) + "\n")})};
}

const Registration kDevices({
    .name = "devices",
    .position = 110,
    .summary = "List this machine's back ends and devices, with their free memory",
    .examples = {"meshwright devices"},
    .run = devices,
});

}  // namespace
}  // namespace meshwright::cli
