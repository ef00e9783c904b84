#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "model/plan/op.h"

/// Memory that holds, in place of values, where they came from.
namespace meshwright::verification {

/// What a stretch of bytes holds: consecutive elements of a tensor, each the same function of the input's terms.
struct Symbol {
  enum class Kind : std::uint8_t { kUnwritten, kGarbage, kConstant, kData };

  Kind kind = Kind::kUnwritten;
  DType dtype = DType::kUInt8;
  TensorId tensor = kNone;
  /// Of the stretch's first byte, in the row-major tensor of this dtype.
  std::int64_t position = 0;
  /// The function, evaluated with a fixed pseudo-random number for each term.
  double number = 0;
  /// The terms that went in, modulo 64: a number cannot show that a maximum saw them all.
  std::uint64_t terms = 0;

  static Symbol constant(double number, DType dtype) { return {Kind::kConstant, dtype, kNone, 0, number}; }
  static Symbol of_term(TensorId tensor, std::int32_t term, DType dtype, std::int64_t element);

  Symbol after(std::int64_t bytes) const;
  /// Garbage unless it holds whole elements of type `from`.
  Symbol cast(DType from, DType to) const;
  /// Garbage unless both are the same elements, or one is a constant.
  Symbol combined(const Symbol& other, Reduction reduction) const;
  bool same_as(const Symbol& other) const;
};

struct Stretch {
  std::int64_t bytes = 0;
  Symbol symbol;
};
using Stretches = std::vector<Stretch>;

/// Calls visit(bytes, a, b) on each piece in which neither changes. Both have the same length.
template <typename Visit>
void zip(const Stretches& a, const Stretches& b, Visit&& visit) {
  std::int64_t a_used = 0;
  std::int64_t b_used = 0;
  for (std::size_t i = 0, j = 0; i < a.size() && j < b.size();) {
    const std::int64_t bytes = std::min(a[i].bytes - a_used, b[j].bytes - b_used);
    visit(bytes, a[i].symbol.after(a_used), b[j].symbol.after(b_used));
    if ((a_used += bytes) == a[i].bytes) ++i, a_used = 0;
    if ((b_used += bytes) == b[j].bytes) ++j, b_used = 0;
  }
}
Stretches combined(const Stretches& a, const Stretches& b, Reduction reduction);

class SymbolicMemory {
 public:
  Stretches read(std::int64_t start, std::int64_t bytes) const;
  void write(std::int64_t start, const Stretches& stretches);

 private:
  using Map = std::map<std::int64_t, Symbol>;
  Map::iterator cut_at(std::int64_t place);

  Map symbols_{{0, Symbol{}}};  // each lasts until the next
};

}  // namespace meshwright::verification
