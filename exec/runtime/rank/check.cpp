#include <cmath>

#include "exec/runtime/rank/services.h"
#include "exec/runtime/values/made_up.h"
#include "exec/runtime/values/pieces.h"
#include "exec/runtime/values/tensor_values.h"
#include "model/base/error.h"
#include "model/base/text.h"
#include "model/checkpoint/cast.h"

namespace meshwright {
namespace {

constexpr std::int64_t kPieceElements = std::int64_t{1} << 18;

struct Rounding {
  double relative = 0;
  double smallest = 0;  // the step between subnormal numbers
};

Rounding rounding_of(DType dtype) {
  constexpr Rounding kFloats[] = {{0x1p-24, 0x1p-149}, {0x1p-53, 0},     {0x1p-11, 0x1p-24},
                                  {0x1p-8, 0x1p-133},  {0x1p-4, 0x1p-9}, {0x1p-3, 0x1p-16}};
  return is_floating(dtype) ? kFloats[static_cast<int>(dtype)] : Rounding{};
}

// Rounds, truncates and wraps as storing the numbers would.
std::vector<double> as_stored(const std::vector<double>& numbers, DType dtype) {
  const std::int64_t count = std::ssize(numbers);
  const bool wraps = !is_floating(dtype) && dtype != DType::kBool;
  std::vector<std::byte> wide(wraps ? count * sizeof(std::int64_t) : 0), stored(count * size_of(dtype));
  const auto* from = reinterpret_cast<const std::byte*>(numbers.data());
  if (wraps) cast_elements(from, DType::kFloat64, wide.data(), DType::kInt64, count);
  cast_elements(wraps ? wide.data() : from, wraps ? DType::kInt64 : DType::kFloat64, stored.data(), dtype, count);
  return to_numbers(stored.data(), dtype, count);
}

class Checker {
 public:
  explicit Checker(const ServiceCall& call) : call_(call) {}

  Value run() {
    for (const BoundRegion& output : call_.outputs()) {
      if (output.binding->terms == 1) check(output, {call_.peers.rank()});
    }
    for (const auto& [key, group] : partial_groups()) {
      if (group.own) check(*group.own, group.ranks);
    }
    return Value::map({{"elements", elements_}, {"wrong", wrong_}, {"first", first_}});
  }

 private:
  struct PartialGroup {
    std::vector<Rank> ranks;
    std::optional<BoundRegion> own;
  };

  // Ranks whose terms reduce to one region. Where terms have replicas, the first of each go together, and so on.
  std::map<std::tuple<TensorId, Region, int>, PartialGroup> partial_groups() const {
    std::map<std::tuple<TensorId, Region, int>, PartialGroup> groups;
    const std::vector<BoundRegion> own = call_.outputs();
    if (std::all_of(own.begin(), own.end(), [](const BoundRegion& output) { return output.binding->terms == 1; }))
      return groups;
    std::map<std::tuple<TensorId, Region, std::int32_t>, int> replicas;
    for (Rank rank = 0; rank < call_.ranks; ++rank) {
      for (const BoundRegion& output : bound_regions(*call_.plan, call_.program->membership, rank,
                                                     {Binding::Role::kOutput, Binding::Role::kState})) {
        const Binding& binding = *output.binding;
        if (binding.terms == 1 || output.held.size == 0) continue;
        PartialGroup& group = groups[{output.id, output.region, replicas[{output.id, output.region, binding.term}]++}];
        group.ranks.push_back(rank);
        if (rank == call_.peers.rank()) group.own = output;
      }
    }
    return groups;
  }

  void check(const BoundRegion& output, const std::vector<Rank>& group) {
    const Binding& binding = *output.binding;
    const Binding origin = call_.values->origin_of(output);
    const std::int64_t size = size_of(binding.dtype);
    call_.peers.set_doing("checking " + output.tensor->name);
    for_each_piece(output.region, output.held, kPieceElements, [&](const Region& piece, std::int64_t first) {
      std::string got(elements(local_shape(piece)) * size, 0);
      call_.memory->read(binding.at + first * size, std::ssize(got), got.data());
      elements_ += std::ssize(got) / size;
      if (origin.terms == 1 && binding.terms == 1) return compare_bits(output, piece, origin.dtype, got);
      compare_numbers(output, piece, origin,
                      binding.terms == 1 ? std::vector<Value>{got} : call_.peers.all_gather(group, got));
    });
  }

  void compare_bits(const BoundRegion& output, const Region& piece, DType first_dtype, const std::string& got) {
    const DType dtype = output.binding->dtype;
    const std::int64_t size = size_of(dtype), count = std::ssize(got) / size;
    std::vector<std::byte> uncast(count * size_of(first_dtype)), wanted(got.size());
    call_.values->exact(output, piece, uncast.data());
    cast_elements(uncast.data(), first_dtype, wanted.data(), dtype, count);
    if (std::memcmp(wanted.data(), got.data(), got.size()) == 0) return;
    const std::vector<double> ours = to_numbers(got.data(), dtype, count),
                              theirs = to_numbers(wanted.data(), dtype, count);
    for (std::int64_t i = 0; i < count; ++i) {
      // A cast need not keep a NaN's bits.
      if (first_dtype != dtype && std::isnan(ours[i]) && std::isnan(theirs[i])) continue;
      if (std::memcmp(&wanted[i * size], &got[i * size], size) != 0) note_wrong(output, piece, i, ours[i], theirs[i]);
    }
  }

  // Equal, but for one rounding for each term of a reduction that can round at all.
  void compare_numbers(const BoundRegion& output, const Region& piece, const Binding& origin,
                       const std::vector<Value>& terms) {
    const Binding& binding = *output.binding;
    std::vector<double> wanted, magnitudes, got;
    call_.values->reduced(output, piece, wanted, magnitudes);
    wanted = as_stored(as_stored(wanted, origin.dtype), binding.dtype);
    for (const Value& term : terms) {
      const std::vector<double> next = to_numbers(term.text().data(), binding.dtype, std::ssize(wanted));
      const bool first = got.empty();
      if (first) got = next;
      for (std::size_t i = 0; !first && i < got.size(); ++i)
        got[i] = reduce_pair(binding.reduction, binding.dtype == DType::kBool, got[i], next[i]);
    }
    if (binding.terms > 1 && binding.reduction == Reduction::kAvg) {
      for (double& value : got) value /= binding.terms;
    }
    if (binding.terms > 1 && !is_floating(binding.dtype)) got = as_stored(got, binding.dtype);
    const Rounding a = rounding_of(origin.dtype), b = rounding_of(binding.dtype);
    const Rounding worst{std::max(a.relative, b.relative), std::max(a.smallest, b.smallest)};
    for (std::size_t i = 0; i < got.size(); ++i) {
      const double slack =
          magnitudes[i] == 0 ? 0 : (origin.terms + 1) * (worst.relative * magnitudes[i] + worst.smallest / 2);
      if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= slack || (std::isnan(got[i]) && std::isnan(wanted[i])))
        continue;
      note_wrong(output, piece, static_cast<std::int64_t>(i), got[i], wanted[i]);
    }
  }

  void note_wrong(const BoundRegion& output, const Region& piece, std::int64_t place, double got, double wanted) {
    if (wrong_++ > 0) return;
    first_ = fmt::format("{}{} is {} on rank {}{}, but should be {}", output.tensor->name,
                         format_shape(coordinates_in(piece, place)), got, call_.peers.rank(),
                         output.binding->terms > 1 ? " and its partners" : "", wanted);
  }

  const ServiceCall& call_;
  std::int64_t elements_ = 0;
  std::int64_t wrong_ = 0;
  std::string first_;
};

}  // namespace

Value check_outputs(const ServiceCall& call) { return Checker(call).run(); }

}  // namespace meshwright
