#include "model/mesh/dtype.h"

#include "model/base/field.h"
#include "model/base/text.h"

namespace meshwright {
namespace {

// In the order of DType. The first spelling is ours.
constexpr std::string_view kSpellings[kDTypes] = {"float32 fp32 f32 float",
                                                  "float64 fp64 f64 double",
                                                  "float16 fp16 f16 half",
                                                  "bfloat16 bf16",
                                                  "float8_e4m3 float8_e4m3fn fp8_e4m3 f8_e4m3 e4m3 fp8",
                                                  "float8_e5m2 fp8_e5m2 f8_e5m2 e5m2",
                                                  "int64 i64 long",
                                                  "int32 i32 int",
                                                  "int8 i8",
                                                  "uint8 u8 byte",
                                                  "bool",
                                                  "int16 i16 short"};

}  // namespace

std::string_view name_of(DType dtype) {
  const std::string_view spellings = kSpellings[static_cast<int>(dtype)];
  return spellings.substr(0, spellings.find(' '));
}

std::string_view name_of(Reduction reduction) {
  constexpr std::string_view kNames[] = {"sum", "max", "min", "avg", "prod"};
  return kNames[static_cast<int>(reduction)];
}

std::optional<DType> parse_dtype(std::string_view text) {
  const std::string_view name = split(text, '.').back();
  for (int i = 0; i < kDTypes; ++i) {
    for (const std::string_view spelling : split(kSpellings[i], ' ')) {
      if (same_name(spelling, name)) return static_cast<DType>(i);
    }
  }
  return std::nullopt;
}

DType read_dtype(const Field& field) {
  if (const auto dtype = parse_dtype(field.text())) return *dtype;
  std::vector<std::string> names;
  for (int i = 0; i < kDTypes; ++i) names.emplace_back(name_of(static_cast<DType>(i)));
  field.fail("unknown data type '{}'; {}", field.text(), suggest(field.text(), names));
}

}  // namespace meshwright
