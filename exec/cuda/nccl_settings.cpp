#include "exec/cuda/nccl_settings.h"

#include <ifaddrs.h>
#include <nccl.h>
#include <netdb.h>

#include <cstdlib>
#include <optional>
#include <string>

#include "exec/cuda/handles.h"

namespace meshwright::cuda {
namespace {

constexpr int kOldestVersion = 21800;
constexpr int kImplicitOrderVersion = 22600;

int nccl_version() {
  int version = 0;
  if (ncclGetVersion(&version) != ncclSuccess) throw RunError("NCCL does not tell its version");
  return version;
}

void set_default(const char* name, const std::string& value) { setenv(name, value.c_str(), /*overwrite=*/0); }

std::optional<std::string> interface_with(std::string_view address) {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return std::nullopt;
  const Owned<ifaddrs*, freeifaddrs> list(first);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const socklen_t size = entry->ifa_addr->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    char text[NI_MAXHOST];
    if (getnameinfo(entry->ifa_addr, size, text, sizeof text, nullptr, 0, NI_NUMERICHOST) == 0 && address == text) {
      return entry->ifa_name;
    }
  }
  return address.starts_with("127.") ? std::optional<std::string>("lo") : std::nullopt;
}

}  // namespace

void set_nccl_environment(const MwContextOptions& options) {
  setenv("NCCL_COMM_BLOCKING", "1", /*overwrite=*/1);
  set_default("NCCL_LAUNCH_ORDER_IMPLICIT", "1");
  if (const auto name = interface_with(options.address)) set_default("NCCL_SOCKET_IFNAME", "=" + *name);
  if (options.shared_devices != 0) {
    // NCCL refuses two ranks on one GPU of one host, so each poses as a host, and they talk through sockets.
    set_default("NCCL_HOSTID", fmt::format("meshwright-rank-{}", options.rank));
    set_default("NCCL_IB_DISABLE", "1");
    set_default("NCCL_NET", "Socket");
    set_default("NCCL_NVLS_ENABLE", "0");
    set_default("NCCL_MNNVL_ENABLE", "0");
  }
  if (const int version = nccl_version(); version < kOldestVersion) {
    throw RunError("NCCL 2.18 or later is needed, but the installed version's code is {}", version);
  }
}

bool nccl_orders_launches() {
  const char* asked = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  return nccl_version() >= kImplicitOrderVersion && asked != nullptr && std::string_view(asked) == "1";
}

}  // namespace meshwright::cuda
