#include "model/plan/verify/symbols.h"

#include <algorithm>
#include <cmath>

namespace meshwright::verification {
namespace {

constexpr Symbol kGarbage{Symbol::Kind::kGarbage};
constexpr double kRounding = 1e-11;

double reduce(double a, double b, Reduction reduction) {
  if (reduction == Reduction::kMax) return std::max(a, b);
  if (reduction == Reduction::kMin) return std::min(a, b);
  return reduction == Reduction::kProd ? a * b : a + b;
}

}  // namespace

Symbol Symbol::of_term(TensorId tensor, std::int32_t term, DType dtype, std::int64_t element) {
  // Sines of squares have no rational relation, and numbers near one keep a long product finite.
  const double number = std::exp(std::sin((term + 1.0) * (term + 1.0)) / 8);
  return {Kind::kData, dtype, tensor, element * size_of(dtype), number, std::uint64_t{1} << (term % 64)};
}

Symbol Symbol::after(std::int64_t bytes) const {
  Symbol later = *this;
  if (kind == Kind::kData) later.position += bytes;
  return later;
}

Symbol Symbol::cast(DType from, DType to) const {
  if (kind == Kind::kConstant && (dtype == from || number == 0)) return constant(number, to);
  if (kind != Kind::kData || dtype != from || position % size_of(from) != 0) return kGarbage;
  return {kind, to, tensor, position / size_of(from) * size_of(to), number, terms};
}

Symbol Symbol::combined(const Symbol& other, Reduction reduction) const {
  if (kind < Kind::kConstant || other.kind < Kind::kConstant) return kGarbage;
  const bool both_data = kind == Kind::kData && other.kind == Kind::kData;
  if (both_data && (tensor != other.tensor || position != other.position)) return kGarbage;
  Symbol result = kind == Kind::kData ? *this : other;
  result.number = reduce(number, other.number, reduction);
  result.terms = terms | other.terms;
  return result;
}

bool Symbol::same_as(const Symbol& other) const {
  const bool close = number == other.number || std::abs(number - other.number) < kRounding * std::abs(number);
  return close && kind == other.kind && dtype == other.dtype && tensor == other.tensor && position == other.position &&
         terms == other.terms;
}

Stretches combined(const Stretches& a, const Stretches& b, Reduction reduction) {
  Stretches result;
  zip(a, b, [&](std::int64_t bytes, const Symbol& x, const Symbol& y) {
    result.push_back({bytes, x.combined(y, reduction)});
  });
  return result;
}

Stretches SymbolicMemory::read(std::int64_t start, std::int64_t bytes) const {
  Stretches stretches;
  const std::int64_t end = start + bytes;
  for (auto next = symbols_.upper_bound(start); start < end; ++next) {
    const auto& [first, symbol] = *std::prev(next);
    const std::int64_t until = next == symbols_.end() ? end : std::min(end, next->first);
    stretches.push_back({until - start, symbol.after(start - first)});
    start = until;
    if (next == symbols_.end()) break;
  }
  return stretches;
}

SymbolicMemory::Map::iterator SymbolicMemory::cut_at(std::int64_t place) {
  const auto next = symbols_.upper_bound(place);
  const auto& [first, symbol] = *std::prev(next);
  return first == place ? std::prev(next) : symbols_.emplace_hint(next, place, symbol.after(place - first));
}

void SymbolicMemory::write(std::int64_t start, const Stretches& stretches) {
  std::int64_t end = start;
  for (const Stretch& stretch : stretches) end += stretch.bytes;
  if (end == start) return;
  const auto beyond = cut_at(end);
  symbols_.erase(symbols_.lower_bound(start), beyond);
  for (const Stretch& stretch : stretches) {
    const auto* before = beyond == symbols_.begin() ? nullptr : &*std::prev(beyond);
    if (before == nullptr || !before->second.after(start - before->first).same_as(stretch.symbol)) {
      symbols_.emplace_hint(beyond, start, stretch.symbol);
    }
    start += stretch.bytes;
  }
}

}  // namespace meshwright::verification
