#pragma once

#include <span>
#include <vector>

namespace meshwright {

/// Stands in for a simulation, which is too slow for a solver to call thousands of times. Its figures are those at a
/// centre, plus what each unknown adds when it alone moves, interpolated between the places where that was simulated.
class Response {
 public:
  using Figures = std::vector<double>;

  Response() = default;
  Response(std::vector<double> centre, Figures at_centre);

  void add_sample(std::size_t unknown, double value, const Figures& figures);
  Figures at(std::span<const double> values) const;

 private:
  struct Sample {
    double value = 0;
    Figures change;
  };

  Figures at_centre_;
  std::vector<std::vector<Sample>> curves_;  // for each unknown, by value; the centre is among them
};

}  // namespace meshwright
