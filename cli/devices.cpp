#include "api/devices.h"

#include "cli/request.h"
#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "report/style.h"

namespace meshwright::cli {
namespace {

Outcome devices(const Arguments&) {
  const api::DeviceList list = api::devices();
  std::vector<std::vector<std::string>> rows = {{"device", "back end", "name", "memory", "free", "processors", "bus"}};
  for (const api::DeviceEntry& device : list.devices) {
    rows.push_back({printable(device.device), printable(device.backend), printable(device.name),
                    format_bytes(device.memory_bytes), device.free_bytes ? format_bytes(*device.free_bytes) : "unknown",
                    format_count(device.processors), printable(device.bus_id.value_or(""))});
  }
  std::string remarks;
  for (const api::BackendEntry& backend : list.backends) {
    if (backend.reason)
      remarks += printable(fmt::format("The {} back end cannot be used: {}.\n", backend.name, *backend.reason));
  }
  if (list.chosen) remarks += report::faint(printable("--backend auto chooses " + *list.chosen + "."));
  return {to_value(list), report::joined_paragraphs({format_table(rows, "lllrrrl"), remarks})};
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
