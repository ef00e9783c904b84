#include "report/links.h"

#include <algorithm>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright::report {

std::string links_table(const std::vector<LinkTime>& links) {
  constexpr std::size_t kLinksShown = 8;
  std::vector<std::vector<std::string>> rows{{"host", "link, slowest first", "with its quickest peer"}};
  for (std::size_t i = 0; i < std::min(links.size(), kLinksShown); ++i) {
    rows.push_back({printable(links[i].host), links[i].link, format_seconds(links[i].seconds)});
  }
  return format_table(rows, "llr") +
         (links.size() > kLinksShown ? fmt::format("  and {} more\n", links.size() - kLinksShown) : "");
}

std::string links_sim_report(const Planned& /*planned*/, const Prediction& prediction) {
  return links_table(prediction.figures.get<LinkFigures>().link_times);
}

}  // namespace meshwright::report
