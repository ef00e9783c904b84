#include "model/checkpoint/cast.h"

#include <algorithm>
#include <cstring>

#include "model/mesh/numeric.h"

namespace meshwright {
namespace {

/// `Wide` holds every source value exactly. Going through it takes 24 loops where each pair would take 144.
template <typename Wide>
void cast_through(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count) {
  constexpr std::int64_t kBlock = 1024;
  Wide block[kBlock];
  for (std::int64_t done = 0; done < count; done += kBlock) {
    const std::int64_t size = std::min(kBlock, count - done);
    visit_dtype(from_dtype, [&block, size, source = from + done * size_of(from_dtype)](auto value) {
      for (std::int64_t i = 0; i < size; ++i) {
        std::memcpy(&value, source + i * sizeof value, sizeof value);
        block[i] = convert<Wide>(value);
      }
    });
    visit_dtype(to_dtype, [&block, size, target = to + done * size_of(to_dtype)](auto value) {
      for (std::int64_t i = 0; i < size; ++i) {
        value = convert<decltype(value)>(block[i]);
        std::memcpy(target + i * sizeof value, &value, sizeof value);
      }
    });
  }
}

}  // namespace

void cast_elements(const std::byte* from, DType from_dtype, std::byte* to, DType to_dtype, std::int64_t count) {
  if (count == 0) return;
  if (from_dtype == to_dtype) {
    std::memcpy(to, from, count * size_of(to_dtype));
  } else if (!is_floating(from_dtype)) {
    cast_through<std::int64_t>(from, from_dtype, to, to_dtype, count);
  } else if (from_dtype == DType::kFloat64) {
    cast_through<double>(from, from_dtype, to, to_dtype, count);
  } else {
    cast_through<float>(from, from_dtype, to, to_dtype, count);
  }
}

}  // namespace meshwright
