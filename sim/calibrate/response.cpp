#include "sim/calibrate/response.h"

#include <algorithm>

namespace meshwright {

Response::Response(std::vector<double> centre, Figures at_centre) : at_centre_(std::move(at_centre)) {
  for (const double value : centre) curves_.push_back({{value, Figures(at_centre_.size())}});
}

void Response::add_sample(std::size_t unknown, double value, const Figures& figures) {
  std::vector<Sample>& curve = curves_[unknown];
  const auto place = std::ranges::lower_bound(curve, value, {}, &Sample::value);
  if (place != curve.end() && place->value == value) return;
  Figures& change = curve.insert(place, {value, figures})->change;
  for (std::size_t i = 0; i < change.size(); ++i) change[i] -= at_centre_[i];
}

Response::Figures Response::at(std::span<const double> values) const {
  Figures figures = at_centre_;
  for (std::size_t unknown = 0; unknown < curves_.size(); ++unknown) {
    const std::vector<Sample>& curve = curves_[unknown];
    if (curve.size() < 2) continue;
    const auto above =
        std::ranges::lower_bound(curve.begin() + 1, curve.end() - 1, values[unknown], {}, &Sample::value);
    const Sample& below = *(above - 1);
    const double share = (values[unknown] - below.value) / (above->value - below.value);
    for (std::size_t i = 0; i < figures.size(); ++i)
      figures[i] += below.change[i] + share * (above->change[i] - below.change[i]);
  }
  // Several savings that are each real can sum to more than there is.
  for (std::size_t i = 0; i < figures.size(); ++i) figures[i] = std::max(figures[i], at_centre_[i] / 10);
  return figures;
}

}  // namespace meshwright
