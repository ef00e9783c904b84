#include "model/cluster/kernel_rates.h"

#include <algorithm>
#include <cmath>

#include "model/base/text.h"
#include "model/mesh/dtype.h"
#include "model/plan/kernels.h"

namespace meshwright {
namespace {

constexpr std::size_t kMostRows = 100'000;
/// Where the first has not been measured, the second's rates hold for it.
constexpr std::pair<std::string_view, std::string_view> kTimedAlike[] = {
    {kernels::kBlockAttention, kernels::kAttention}, {kernels::kBlockAttentionBackward, kernels::kAttentionBackward},
    {kernels::kGroupedMatmul, kernels::kMatmul},     {kernels::kCrossEntropyInPlace, kernels::kCrossEntropyBackward},
    {kernels::kLatentRotary, kernels::kRotary},      {kernels::kLatentRotaryBackward, kernels::kRotary}};

double log_size(double size) { return std::log(std::max(size, 1.0)); }

// Products go by their shape and arithmetic, and the other kernels by the bytes that they move.
bool counts_flops(const Work& work) { return work.kind != Work::Kind::kMemory; }

std::array<double, 4> place_of(const Work& work) {
  if (!counts_flops(work)) return {log_size(work.bytes)};
  return {log_size(static_cast<double>(work.batch)), log_size(static_cast<double>(work.m)),
          log_size(static_cast<double>(work.n)), log_size(static_cast<double>(work.k))};
}

Work read_work(const Field& row) {
  if (!row["shape"]) return {.bytes = static_cast<double>(row["bytes"].bytes())};
  const std::vector<Field> sizes = row["shape"].items();
  if (sizes.size() != 4) row["shape"].fail("must be [batch, m, n, k]");
  return {.kind = Work::Kind::kMatmul,
          .batch = sizes[0].integer(),
          .m = sizes[1].integer(),
          .n = sizes[2].integer(),
          .k = sizes[3].integer()};
}

Value row_of(const TimedKernel& kernel) {
  const Work& work = kernel.work;
  Value row = Value::map({{"dtype", name_of(work.dtype)}});
  if (kernel.threads > 0) row.set("threads", kernel.threads);
  if (counts_flops(work)) {
    row.set("shape", Value::list(std::array{work.batch, work.m, work.n, work.k}));
    row.set("tflops", parse_number(fmt::format("{:.3g}", work.flops / kernel.seconds / 1e12)).value_or(0));
  } else {
    row.set("bytes", static_cast<std::int64_t>(work.bytes));
    row.set("bandwidth", fmt::format("{:.3g}GB/s", work.bytes / kernel.seconds / 1e9));
  }
  return row;
}

bool same_case(const Value& a, const Value& b) {
  const auto keys = {"dtype", "threads", "shape", "bytes"};
  return std::all_of(keys.begin(), keys.end(), [&](const char* key) { return a[key] == b[key]; });
}

}  // namespace

KernelRates::KernelRates(const Field& field) {
  const std::vector<Field> kernels = field.entries();
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (kernels[i].value().size() > kMostRows) kernels[i].fail("has more than {} rows", kMostRows);
    for (const Field& row : kernels[i].items()) {
      const bool shaped = bool(row["shape"]);
      row.allow_only({"dtype", "threads", shaped ? "shape" : "bytes", shaped ? "tflops" : "bandwidth"});
      const double rate = shaped ? row["tflops"].number(1e-12) * 1e12 : row["bandwidth"].bytes_per_second();
      if (rate < 1) row["bandwidth"].fail("must be above zero");
      rows_[field.value().keys()[i]].push_back({place_of(read_work(row)), size_of(read_dtype(row["dtype"])),
                                                static_cast<int>(row["threads"].integer_or(0, 1, 1 << 20)), shaped,
                                                rate});
    }
  }
}

// Weights fall with the fourth power of the distance between the shapes' logarithms: a measured shape gets its own
// rate, and any other a mean of its neighbours'. Other thread counts lie far off, and scale as if threads were free.
std::optional<double> KernelRates::seconds(std::string_view name, const Work& work, int threads) const {
  constexpr double kThreadsApart = 50;
  auto rows = rows_.find(name);
  for (const auto& [kernel, like] : kTimedAlike) {
    if (rows == rows_.end() && name == kernel) rows = rows_.find(like);
  }
  if (rows == rows_.end()) return std::nullopt;
  const Place place = place_of(work);
  double weights = 0, log_rate = 0;
  for (const Row& row : rows->second) {
    if (row.element_bytes != size_of(work.dtype) || row.counts_flops != counts_flops(work)) continue;
    const double more_threads = threads > 0 && row.threads > 0 ? std::log(1.0 * threads / row.threads) : 0;
    double squared = 1e-4 + std::pow(kThreadsApart * more_threads, 2);
    for (std::size_t i = 0; i < place.size(); ++i) squared += std::pow(place[i] - row.place[i], 2);
    const double weight = 1 / (squared * squared);
    weights += weight;
    log_rate += weight * (std::log(row.rate) + more_threads);
  }
  if (weights == 0) return std::nullopt;
  return (counts_flops(work) ? work.flops : work.bytes) / std::exp(log_rate / weights);
}

void add_kernel_rates(Value& kernels, const std::vector<TimedKernel>& timed) {
  for (const TimedKernel& kernel : timed) {
    if (kernel.seconds <= 0 || (counts_flops(kernel.work) ? kernel.work.flops : kernel.work.bytes) < 1) continue;
    const Value row = row_of(kernel);
    Value rows = Value::list();
    for (const Field& other : Field(kernels)[kernel.name].items()) {
      if (!same_case(other.value(), row)) rows.push(other.value());
    }
    rows.push(row);
    kernels.set(kernel.name, std::move(rows));
  }
}

}  // namespace meshwright
