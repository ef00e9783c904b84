#include "sim/kinds/links.h"

#include <algorithm>

#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

template <typename Run>
LinkFigures figures_of(const Plan& plan, const Cluster& cluster, const Run& run) {
  LinkFigures figures{link_times(plan, run.trace, cluster)};
  std::ranges::stable_sort(figures.link_times, std::greater(), &LinkTime::seconds);
  return figures;
}

Form form(const Value& /*job*/) {
  return {{"bytes", "Size", 3}, {"ranks", "Ranks", 3, "", usual_degrees()}, cluster_field(kFormColumns)};
}

}  // namespace

JobKind links_kind() {
  return {.name = "links",
          .plan = plan_links,
          .description = &read_record<LinksDescription>,
          .predicted = &figures_of<Simulation>,
          .measured = &figures_of<Observed>,
          .takes_launched_ranks = true,
          .judged_by_link = true,
          .form = form};
}

}  // namespace meshwright
