#include "model/cluster/topology.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <optional>
#include <pugixml.hpp>
#include <vector>

#include "model/base/error.h"
#include "model/base/limits.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

constexpr int kMostDevices = 256;
constexpr int kMostNvLinks = 18;  // of any GPU so far

/// What either format tells of a node. Zero stands for "does not say".
struct Node {
  int devices = 0;
  std::vector<std::vector<int>> direct_links;  // empty if the text is silent on NVLink
  int switch_links = 0;
  int per_switch = 1;
  int per_socket = 0;
  double pcie_bandwidth = 0;
  int nics = 0;
  int nics_beside_devices = 0;  // the rest serve storage or management
  double nic_bandwidth = 0;
};

Value nvlink_keys(const Node& node, double speed) {
  int links = node.switch_links;
  Value mesh = Value::list();
  for (const auto& row : node.switch_links > 0 ? decltype(node.direct_links)() : node.direct_links) {
    links = std::max(links, std::accumulate(row.begin(), row.end(), 0));
    mesh.push(Value::list(row));
  }
  if (links == 0) return "none";
  Value keys = Value::map({{"bandwidth", links * speed}, {"links", links}, {"mesh", mesh}});
  if (node.switch_links == 0) keys.merge(Value::map({{"nodes", 1}, {"multicast", false}}));
  return keys;
}

Value keys_of(const Node& node, double nvlink_speed) {
  Value keys = Value::map({{"devices_per_node", node.devices}});
  if (!node.direct_links.empty()) keys.set("nvlink", nvlink_keys(node, nvlink_speed));
  Value& pcie =
      keys.set("pcie", Value::map({{"devices_per_switch", node.per_switch},
                                   {"devices_per_socket", node.per_socket < node.devices ? node.per_socket : 0}}));
  if (node.pcie_bandwidth > 0) pcie.set("bandwidth", node.pcie_bandwidth);
  if (node.nics == 0) return keys;
  // Where all NICs hang off the CPUs, as on a GB200, each GPU uses one, and any others serve storage.
  const int count = node.nics_beside_devices > 0 ? node.nics_beside_devices : std::min(node.nics, node.devices);
  Value& nic = keys.set("nic", Value::map({{"count", count}}));
  if (node.nic_bandwidth > 0) nic.set("bandwidth", node.nic_bandwidth);
  return keys;
}

// ---- nvidia-smi topo -m

// In lower case, and without the escapes that underline the header or a launcher's tag, such as "0:".
std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells(1);
  for (std::size_t i = 0; i < line.size(); ++i) {
    const bool escape = line[i] == '\x1b' || line.substr(i).starts_with("[4m") || line.substr(i).starts_with("[0m");
    if (escape) {
      i = std::min(line.find('m', i), line.size());
    } else if (std::isspace(static_cast<unsigned char>(line[i])) == 0) {
      cells.back().push_back(static_cast<char>(std::tolower(static_cast<unsigned char>(line[i]))));
    } else if (!cells.back().empty()) {
      cells.emplace_back();
    }
  }
  cells.front().erase(0, cells.front().find_last_of(":]") + 1);
  std::erase(cells, "");
  return cells;
}

bool is_gpu(const std::string& cell) { return cell.starts_with("gpu") && parse_integer(cell.substr(3)); }
bool is_header(const std::vector<std::string>& cells) {
  return cells.size() > 1 && cells[0] == "gpu0" && cells[1] != "x";
}
bool below_one_switch(const std::string& cell) { return cell == "pix" || cell == "pxb"; }

int nvlinks_in(const std::string& cell) {
  const std::int64_t links = cell.starts_with("nv") ? parse_integer(cell.substr(2)).value_or(0) : 0;
  return links > 0 && links <= 1024 ? static_cast<int>(links) : 0;
}

/// The GPUs' rows: a cell for each GPU and NIC, and then the CPU affinity.
struct Matrix {
  int devices = 0;
  int nics = 0;
  std::vector<std::vector<std::string>> rows;
};

void add_row(Matrix& matrix, std::vector<std::string> cells, const std::string& place) {
  const std::size_t gpu = matrix.rows.size();
  const int columns = matrix.devices + matrix.nics;
  if (cells[0] != fmt::format("gpu{}", gpu)) throw InputError("{}: expected the row of GPU{}", place, gpu);
  cells.erase(cells.begin());
  if (std::ssize(cells) < columns)
    throw InputError("{}: GPU{} has {} of its {} entries", place, gpu, cells.size(), columns);
  for (std::size_t to = 0; std::cmp_less(to, columns); ++to) {
    const std::string& cell = cells[to];
    const bool known = nvlinks_in(cell) > 0 || below_one_switch(cell) || cell == "phb" || cell == "node" ||
                       cell == "sys" || cell == "soc" || cell == "c2c";
    if (to == gpu ? cell != "x" : !known) throw InputError("{}: GPU{} has the unknown link '{}'", place, gpu, cell);
    if (to < gpu && nvlinks_in(cell) != nvlinks_in(matrix.rows[to][gpu])) {
      throw InputError("{}: GPU{} and GPU{} disagree on the link between them", place, to, gpu);
    }
  }
  cells.resize(columns + 1);
  matrix.rows.push_back(std::move(cells));
}

Matrix read_matrix(std::string_view text, const std::string& file) {
  Matrix matrix;
  int line = 0;
  for (const std::string_view row : split(text, '\n')) {
    ++line;
    std::vector<std::string> cells = cells_of(row);
    if (matrix.devices == 0 && is_header(cells)) {
      const auto nics = std::find_if_not(cells.begin(), cells.end(), is_gpu);
      matrix.devices = static_cast<int>(nics - cells.begin());
      matrix.nics = static_cast<int>(std::find(nics, cells.end(), "cpu") - nics);
      if (matrix.devices > kMostDevices)
        throw InputError("{}:{}: a node has at most {} GPUs", file, line, kMostDevices);
    } else if (matrix.devices > 0 && !cells.empty()) {
      add_row(matrix, std::move(cells), fmt::format("{}:{}", file, line));
      if (std::ssize(matrix.rows) == matrix.devices) return matrix;
    }
  }
  if (matrix.devices == 0)
    throw InputError("{}: this is neither `nvidia-smi topo -m` output nor an NCCL topology", file);
  throw InputError("{}:{}: the matrix ends before the row of GPU{}", file, line, matrix.rows.size());
}

Node node_of(const Matrix& matrix) {
  const auto& rows = matrix.rows;
  const int devices = matrix.devices;
  const int columns = devices + matrix.nics;
  Node node{.devices = devices, .nics = matrix.nics};
  for (int nic = devices; nic < columns; ++nic) {
    node.nics_beside_devices +=
        std::any_of(rows.begin(), rows.end(), [&](auto& row) { return below_one_switch(row[nic]); }) ? 1 : 0;
  }
  bool uniform = devices > 1;
  for (int gpu = 0; gpu < devices; ++gpu) {
    auto& links = node.direct_links.emplace_back();
    for (int to = 0; to < devices; ++to) {
      links.push_back(nvlinks_in(rows[gpu][to]));
      uniform = uniform && (to == gpu || links.back() == nvlinks_in(rows[0][1]));
    }
    // NVLink hides the PCIe path between two GPUs, but their NICs and CPUs show it.
    bool same_switch = below_one_switch(rows[0][gpu]);
    for (int nic = devices; nic < columns; ++nic)
      same_switch |= below_one_switch(rows[0][nic]) && below_one_switch(rows[gpu][nic]);
    node.per_switch += gpu > 0 && same_switch ? 1 : 0;
    node.per_socket += rows[gpu].back() == rows[0].back() && rows[0][gpu] != "sys" && rows[0][gpu] != "soc" ? 1 : 0;
  }
  // More links to its peers than a GPU has can only be the same links, through a switch.
  if (uniform && nvlinks_in(rows[0][1]) * (devices - 1) > kMostNvLinks) node.switch_links = nvlinks_in(rows[0][1]);
  return node;
}

// ---- NCCL's XML

bool has_class(pugi::xml_node pci, std::string_view prefix, const char* attribute = "class") {
  return std::string_view(pci.attribute(attribute).value()).starts_with(prefix);
}

double pcie_speed(pugi::xml_node pci) {
  // A transfer a second carries about a bit a lane, and four fifths of one before PCIe 3.
  const double gigatransfers = pci.attribute("link_speed").as_double();
  return gigatransfers * pci.attribute("link_width").as_int() * 1e9 / (gigatransfers < 8 ? 10 : 8);
}

// The device or switch directly below a CPU that leads to this one.
pugi::xml_node top_of(pugi::xml_node pci) {
  while (std::string_view(pci.parent().name()) == "pci") pci = pci.parent();
  return pci;
}

void read_nvlinks(const std::vector<pugi::xml_node>& gpus, Node& node) {
  std::map<std::string, int> index;
  for (const pugi::xml_node gpu : gpus) index.emplace(lower(gpu.attribute("busid").value()), index.size());
  // A file written by hand has no <gpu> elements, and leaves NCCL to find the NVLinks.
  if (!gpus.front().child("gpu")) return;
  node.direct_links.assign(gpus.size(), std::vector<int>(gpus.size()));
  for (std::size_t from = 0; from < gpus.size(); ++from) {
    for (const pugi::xml_node link : gpus[from].child("gpu").children("nvlink")) {
      const int count = std::clamp(link.attribute("count").as_int(), 0, 1024);
      const auto to = index.find(lower(link.attribute("target").value()));
      if (has_class(link, "0x068", "tclass")) {
        node.switch_links += from == 0 ? count : 0;
      } else if (to != index.end() && std::cmp_not_equal(to->second, from)) {
        node.direct_links[from][to->second] = node.direct_links[to->second][from] = count;
      }
    }
  }
}

// Where the XML starts, below any pasted prompt or fence; npos if there is none.
std::size_t xml_start(std::string_view text) {
  if (trim(text).starts_with('<')) return 0;
  const std::size_t at = text.find("<system");
  const std::size_t before = text.find_last_of("#\n", at);
  return before != std::string_view::npos && text[before] == '#' ? std::string_view::npos : at;
}

struct NestingCheck : pugi::xml_tree_walker {
  bool for_each(pugi::xml_node& /*node*/) override { return depth() < limits::kNesting; }
};

Node read_xml(std::string_view text, const std::string& file) {
  const std::size_t start = xml_start(text);
  const std::string_view xml = text.substr(start);
  pugi::xml_document document;
  if (const auto parsed = document.load_buffer(xml.data(), xml.size(), pugi::parse_default, pugi::encoding_utf8);
      !parsed) {
    const std::string_view before = text.substr(0, start + parsed.offset);
    throw InputError("{}:{}: bad XML: {}", file, 1 + std::count(before.begin(), before.end(), '\n'),
                     parsed.description());
  }
  if (NestingCheck check; !document.traverse(check))
    throw InputError("{}: nested too deeply; the limit is {} levels", file, limits::kNesting);
  std::vector<pugi::xml_node> gpus;
  std::vector<pugi::xml_node> nics;
  for (const pugi::xpath_node found : document.select_nodes("/system/cpu//pci")) {
    if (has_class(found.node(), "0x03")) gpus.push_back(found.node());
    if (has_class(found.node(), "0x02")) nics.push_back(found.node());
  }
  if (gpus.empty() || gpus.size() > kMostDevices) {
    throw InputError("{}: it has {} GPUs (<pci> of class 0x03 below <system><cpu>); a node has 1 to {}", file,
                     gpus.size(), kMostDevices);
  }
  const auto gpus_where = [&](const auto& holds) {
    return static_cast<int>(std::count_if(gpus.begin(), gpus.end(), holds));
  };
  std::map<pugi::xml_node, int> gpus_below;
  for (const pugi::xml_node gpu : gpus) ++gpus_below[top_of(gpu)];
  const auto gpus_beside = [&](pugi::xml_node pci) { return gpus_below[top_of(pci)]; };
  Node node{.devices = static_cast<int>(gpus.size()),
            .per_switch = gpus_beside(gpus[0]),
            .per_socket = gpus_where([&](auto gpu) { return top_of(gpu).parent() == top_of(gpus[0]).parent(); }),
            .pcie_bandwidth = pcie_speed(gpus[0]),
            .nics = static_cast<int>(nics.size())};
  for (const pugi::xml_node nic : nics) {
    node.nics_beside_devices += gpus_beside(nic) > 0 ? 1 : 0;
    const double megabits = nic.child("nic").child("net").attribute("speed").as_double();
    node.nic_bandwidth = std::max(node.nic_bandwidth, megabits * 1e6 / 8);
  }
  read_nvlinks(gpus, node);
  return node;
}

}  // namespace

bool looks_like_topology(std::string_view text) {
  constexpr std::size_t kStart = 8192;
  if (xml_start(text) < kStart) return true;
  const std::vector<std::string_view> lines = split(text.substr(0, kStart), '\n');
  return std::any_of(lines.begin(), lines.end(), [](std::string_view line) { return is_header(cells_of(line)); });
}

Value read_topology(std::string_view text, const std::string& file, double nvlink_speed) {
  return keys_of(xml_start(text) != std::string_view::npos ? read_xml(text, file) : node_of(read_matrix(text, file)),
                 nvlink_speed);
}

}  // namespace meshwright
