#include "sim/store/packing.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>
#include <zstd.h>

#include <memory>

#include "model/base/error.h"
#include "model/base/limits.h"

namespace meshwright::store {

std::string compress(std::string_view bytes) {
  if (bytes.empty()) return {};
  return compress([&](const auto& take) { take(bytes); }, bytes.size());
}

std::string compress(const Pieces& pieces, std::optional<std::size_t> size) {
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 1);
  ZSTD_CCtx_setPledgedSrcSize(context.get(), size.value_or(ZSTD_CONTENTSIZE_UNKNOWN));
  std::string frame, room(ZSTD_CStreamOutSize(), '\0');
  const auto feed = [&](std::string_view bytes, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{bytes.data(), bytes.size(), 0};
    for (bool more = true; more;) {
      ZSTD_outBuffer out{room.data(), room.size(), 0};
      const std::size_t left = ZSTD_compressStream2(context.get(), &out, &in, directive);
      if (ZSTD_isError(left) != 0) throw RunError("cannot compress a run: {}", ZSTD_getErrorName(left));
      frame.append(room, 0, out.pos);
      more = directive == ZSTD_e_end ? left > 0 : in.pos < in.size;
    }
  };
  pieces([&](std::string_view bytes) { feed(bytes, ZSTD_e_continue); });
  feed({}, ZSTD_e_end);
  return frame;
}

std::string decompress(std::string_view frame) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(), ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  std::string bytes, room(ZSTD_DStreamOutSize(), '\0');
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  for (std::size_t left = frame.size(); left > 0;) {
    ZSTD_outBuffer out{room.data(), room.size(), 0};
    left = ZSTD_decompressStream(context.get(), &out, &in);
    bytes.append(room, 0, out.pos);
    const bool cut_off = left > 0 && in.pos == in.size && out.pos < out.size, runs_on = left == 0 && in.pos < in.size;
    if (ZSTD_isError(left) != 0 || cut_off || runs_on || std::ssize(bytes) > limits::kPlanFileBytes)
      throw InputError("a stored plan or trace is damaged");
  }
  return bytes;
}

Packed pack_text(const Pieces& pieces) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  std::string frame = compress([&](const auto& take) {
    pieces([&](std::string_view text) {
      XXH3_128bits_update(&state, text.data(), text.size());
      take(text);
    });
  });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return {fmt::format("{:016x}{:016x}", hash.high64, hash.low64), std::move(frame)};
}

}  // namespace meshwright::store
