#include "sim/calibrate/least_squares.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <random>

#include "model/base/statistics.h"

namespace meshwright {
namespace {

using Eigen::MatrixXd;
using Eigen::VectorXd;

constexpr double kNoise = 0.03;  // about what two machines of one design differ by
constexpr double kDerivativeStep = 0.01;
constexpr int kStarts = 6;
constexpr int kMostSteps = 40;
constexpr double kLeastGain = 1e-4;

double soft_loss(double log_error) { return 2 * (std::hypot(1, log_error / kNoise) - 1); }

// A point is the logarithm of each free unknown over its start.
class Problem {
 public:
  Problem(const std::vector<Unknown>& unknowns, const LogErrors& errors) : unknowns_(unknowns), errors_(errors) {
    std::vector<double> values = values_at({});
    const std::vector<double> at_start = errors(values);
    for (std::size_t i = 0; i < unknowns.size(); ++i) {
      const auto changes = [&](double factor) {
        values[i] = std::clamp(unknowns[i].start * factor, unknowns[i].least, unknowns[i].most);
        return errors(values) != at_start;
      };
      if (changes(0.5) || changes(2)) free_.push_back(i);
      values[i] = unknowns[i].start;
    }
  }

  Eigen::Index size() const { return std::ssize(free_); }
  const Unknown& unknown(Eigen::Index i) const { return unknowns_[free_[i]]; }

  std::vector<double> values_at(const VectorXd& point) const {
    std::vector<double> values;
    values.reserve(unknowns_.size());
    for (const Unknown& each : unknowns_) values.push_back(each.start);
    for (Eigen::Index i = 0; i < point.size(); ++i) values[free_[i]] *= std::exp(point[i]);
    return values;
  }

  VectorXd point_of(std::span<const double> values) const {
    VectorXd point(size());
    for (Eigen::Index i = 0; i < size(); ++i) point[i] = std::log(values[free_[i]] / unknown(i).start);
    return within_bounds(point);
  }

  VectorXd within_bounds(VectorXd point) const {
    for (Eigen::Index i = 0; i < size(); ++i) {
      const Unknown& of = unknown(i);
      point[i] = std::log(std::clamp(of.start * std::exp(point[i]), of.least, of.most) / of.start);
    }
    return point;
  }

  /// Their squares sum to the loss: a soft L1 of each error, and a normal prior on each unknown.
  VectorXd residuals(const VectorXd& point) const {
    const std::vector<double> errors = errors_(values_at(point));
    VectorXd result(std::ssize(errors) + size());
    for (Eigen::Index i = 0; i < size(); ++i) result[i] = point[i] / unknown(i).spread;
    for (Eigen::Index i = 0; i < std::ssize(errors); ++i) {
      result[size() + i] = std::copysign(std::sqrt(soft_loss(errors[i])), errors[i]);
    }
    return result;
  }

 private:
  const std::vector<Unknown>& unknowns_;
  const LogErrors& errors_;
  std::vector<std::size_t> free_;
};

MatrixXd jacobian(const Problem& problem, const VectorXd& point, const VectorXd& residuals) {
  MatrixXd result(residuals.size(), point.size());
  for (Eigen::Index i = 0; i < point.size(); ++i) {
    VectorXd beside = point;
    beside[i] += kDerivativeStep;
    result.col(i) = (problem.residuals(beside) - residuals) / kDerivativeStep;
  }
  return result;
}

// Moves the point downhill, and returns its loss.
double descend(const Problem& problem, VectorXd& point, CancelToken cancel) {
  constexpr double kMostDamping = 1e7;
  VectorXd residuals = problem.residuals(point);
  double damping = 10;
  for (int step = 0; step < kMostSteps; ++step) {
    cancel.check();
    const double loss = residuals.squaredNorm();
    MatrixXd slopes = jacobian(problem, point, residuals);
    // An unknown that presses on its bound stays out of the step, which would else be cut short for all the others.
    for (Eigen::Index i = 0; i < point.size(); ++i) {
      VectorXd beyond = point;
      beyond[i] -= std::copysign(kDerivativeStep, slopes.col(i).dot(residuals));
      if (std::abs(problem.within_bounds(beyond)[i] - point[i]) < 1e-9) slopes.col(i).setZero();
    }
    const VectorXd gradient = slopes.transpose().lazyProduct(residuals);
    const MatrixXd curvature = slopes.transpose().lazyProduct(slopes);
    for (; damping < kMostDamping && residuals.squaredNorm() >= loss; damping *= 4) {
      MatrixXd damped = curvature;
      damped.diagonal().array() += damping;
      const VectorXd next = problem.within_bounds(point - damped.ldlt().solve(gradient));
      const VectorXd there = problem.residuals(next);
      if (there.squaredNorm() < loss) std::tie(point, residuals) = std::pair(next, there);
    }
    damping /= 16;
    if (residuals.squaredNorm() > loss * (1 - kLeastGain)) break;
  }
  return residuals.squaredNorm();
}

}  // namespace

std::vector<double> fit_unknowns(const std::vector<Unknown>& unknowns, const LogErrors& errors, CancelToken cancel) {
  const Problem problem(unknowns, errors);
  VectorXd best = VectorXd::Zero(problem.size());
  if (problem.size() == 0) return problem.values_at(best);
  double least_loss = descend(problem, best, cancel);
  // A library's choice of algorithm makes the loss rugged, so other valleys are tried too.
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): a fit must repeat
  for (int start = 1; start < kStarts; ++start) {
    VectorXd point = best;
    for (Eigen::Index i = 0; i < problem.size(); ++i) {
      point[i] += std::min(problem.unknown(i).spread, 1.0) * (static_cast<double>(random()) * 0x1p-32 - 0.5);
    }
    point = problem.within_bounds(point);
    const double loss = descend(problem, point, cancel);
    if (loss < least_loss) std::tie(best, least_loss) = std::pair(point, loss);
  }
  return problem.values_at(best);
}

std::vector<double> refit_unknowns(const std::vector<Unknown>& unknowns, const LogErrors& errors,
                                   std::span<const double> from, CancelToken cancel) {
  const Problem problem(unknowns, errors);
  VectorXd point = problem.point_of(from);
  if (problem.size() > 0) descend(problem, point, cancel);
  return problem.values_at(point);
}

double loss_at(const std::vector<Unknown>& unknowns, std::span<const double> log_errors,
               std::span<const double> values) {
  double loss = 0;
  for (std::size_t i = 0; i < unknowns.size(); ++i)
    loss += std::pow(std::log(values[i] / unknowns[i].start) / unknowns[i].spread, 2);
  for (const double error : log_errors) loss += soft_loss(error);
  return loss;
}

ErrorSummary summarize_errors(std::span<const double> log_errors) {
  if (log_errors.empty()) return {};
  std::vector<double> errors;
  for (const double error : log_errors) errors.push_back(std::abs(std::expm1(error)));
  return {errors.size(), median(errors), quantile(errors, 0.9), quantile(errors, 1)};
}

std::string why_poor(const ErrorSummary& fitted, const ErrorSummary& left_out, std::string_view what) {
  constexpr double kPoorFit = 0.15, kPoorCheck = 0.2;
  if (fitted.median > kPoorFit)
    return fmt::format("it is still {:.0f}% off {} at the median", 100 * fitted.median, what);
  if (left_out.median <= kPoorCheck) return "";
  return fmt::format("it is {:.0f}% off {} at the median where they were left out of it", 100 * left_out.median, what);
}

}  // namespace meshwright
