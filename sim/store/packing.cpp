#include "sim/store/packing.h"

#include <xxhash.h>
#include <zstd.h>

#include "model/base/error.h"
#include "model/base/limits.h"

namespace meshwright::store {

std::string compress(std::string_view bytes) {
  if (bytes.empty()) return {};
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const std::size_t size = ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1);
  if (ZSTD_isError(size) != 0) throw RunError("cannot compress a run: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

std::string decompress(std::string_view frame) {
  if (frame.empty()) return {};
  const auto size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  std::string bytes(size <= limits::kPlanFileBytes ? size : 0, '\0');
  if (ZSTD_decompress(bytes.data(), bytes.size(), frame.data(), frame.size()) != bytes.size()) {
    throw InputError("a stored plan or trace is damaged");
  }
  return bytes;
}

std::string digest(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace meshwright::store
