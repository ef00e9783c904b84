#include "model/training/job/measured.h"

namespace meshwright {

MeasuredStep read_measured_step(const Field& field) {
  constexpr double kLongestStepSeconds = 86'400;
  constexpr std::int64_t kLeastPeakBytes = 1 << 20;
  if (field && !field.value().is_map()) field.fail("expected {time: 3.2s, peak: 61GiB}, or one of the two");
  field.allow_only({"time", "peak"});
  MeasuredStep measured;
  if (const Field time = field["time"]) {
    measured.time_s = time.seconds();
    if (*measured.time_s <= 0 || *measured.time_s > kLongestStepSeconds)
      time.fail("expected the time of one step, above 0 and at most a day, such as 3.2s");
  }
  if (const Field peak = field["peak"]) {
    measured.peak_bytes = peak.bytes();
    if (*measured.peak_bytes < kLeastPeakBytes) peak.fail("is under 1MiB; give a unit, as in 61GiB");
  }
  return measured;
}

Value measured_keys(const MeasuredStep& measured) {
  Value keys = Value::map();
  if (measured.time_s) keys.set("time", fmt::format("{:.6g}s", *measured.time_s));
  if (measured.peak_bytes)
    keys.set("peak", fmt::format("{:.4g}GiB", static_cast<double>(*measured.peak_bytes) / (1 << 30)));
  return keys;
}

}  // namespace meshwright
