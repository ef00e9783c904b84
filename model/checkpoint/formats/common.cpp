#include "model/checkpoint/formats/common.h"

#include <algorithm>
#include <bit>

#include "model/base/limits.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/folder.h"

namespace meshwright {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr StoredType kTypes[] = {
    {DType::kFloat32, "", "F32", "float32", "FloatStorage", "float32", "f4"},
    {DType::kFloat64, "", "F64", "float64", "DoubleStorage", "float64", "f8"},
    {DType::kFloat16, "", "F16", "float16", "HalfStorage", "float16", "f2"},
    {DType::kBFloat16, "", "BF16", "bfloat16", "BFloat16Storage", "bfloat16", "u2"},
    {DType::kInt64, "", "I64", "int64", "LongStorage", "int64", "i8"},
    {DType::kInt32, "", "I32", "int32", "IntStorage", "int32", "i4"},
    {DType::kInt16, "", "I16", "int16", "ShortStorage", "int16", "i2"},
    {DType::kInt8, "", "I8", "int8", "CharStorage", "int8", "i1"},
    {DType::kUInt8, "", "U8", "uint8", "ByteStorage", "uint8", "u1"},
    {DType::kBool, "", "BOOL", "bool", "BoolStorage", "bool", "b1"},
    {DType::kFloat8E4M3, "", "F8_E4M3", "float8_e4m3fn", "", "float8_e4m3fn", "i1"},
    {DType::kFloat8E5M2, "", "F8_E5M2", "float8_e5m2", "", "float8_e5m2", "i1"},
    {DType::kInt16, "uint16", "U16", "uint16", "", "", ""},
    {DType::kInt32, "uint32", "U32", "uint32", "", "", ""},
    {DType::kInt64, "uint64", "U64", "uint64", "", "", ""},
    {DType::kInt64, "complex64", "C64", "complex64", "ComplexFloatStorage", "complex64", "c8"},
    {DType::kUInt8, "float8_e8m0fnu", "F8_E8M0", "float8_e8m0fnu", "", "", ""},
    {DType::kUInt8, "float8_e4m3fnuz", "F8_E4M3FNUZ", "float8_e4m3fnuz", "", "", ""},
    {DType::kUInt8, "float8_e5m2fnuz", "F8_E5M2FNUZ", "float8_e5m2fnuz", "", "", ""},
};

}  // namespace

const StoredType* find_stored_type(std::string_view StoredType::*column, std::string_view name) {
  for (const StoredType& type : kTypes) {
    if (!name.empty() && type.*column == name) return &type;
  }
  return nullptr;
}

const StoredType& stored_type_of(const StoredTensor& tensor) {
  for (const StoredType& type : kTypes) {
    if (type.dtype == tensor.dtype && type.foreign == tensor.foreign_type) return type;
  }
  throw InputError("{}: its type cannot be stored", tensor.name);
}

void set_stored_type(StoredTensor& tensor, const StoredType& type) {
  tensor.dtype = type.dtype;
  tensor.foreign_type = type.foreign;
}

void require_sane_shape(const Shape& shape, std::string_view name) {
  if (std::ssize(shape) > limits::kTensorDims) {
    throw Malformed("{} has {} dims; the limit is {}", name, shape.size(), limits::kTensorDims);
  }
  double count = 1;
  for (const std::int64_t size : shape) {
    count *= static_cast<double>(std::max<std::int64_t>(size, 1));
    if (size < 0 || count > limits::kTensorBytes) {
      throw Malformed("{} has the impossible shape {}", name, format_shape(shape));
    }
  }
}

Box box_inside(const Shape& offsets, const Shape& sizes, const Shape& shape, std::string_view name) {
  require_sane_shape(sizes, name);
  bool inside = offsets.size() == shape.size() && sizes.size() == shape.size();
  Box box;
  for (std::size_t dim = 0; inside && dim < shape.size(); ++dim) {
    // Frameworks place an empty shard anywhere.
    inside = elements(sizes) == 0 || (offsets[dim] >= 0 && offsets[dim] <= shape[dim] - sizes[dim]);
    box.push_back({elements(sizes) == 0 ? 0 : offsets[dim], sizes[dim]});
  }
  if (!inside) {
    throw Malformed("{} has shape {}, but a chunk of {} at {}", name, format_shape(shape), format_shape(sizes),
                    format_shape(offsets));
  }
  return box;
}

Shape shape_reaching(const Shape& offsets, const Shape& sizes, Shape shape, std::string_view name) {
  require_sane_shape(sizes, name);
  if (offsets.size() != shape.size() || sizes.size() != shape.size()) {
    throw Malformed("the chunks of {} differ in their number of dims", name);
  }
  for (std::size_t dim = 0; dim < shape.size(); ++dim) {
    if (offsets[dim] < 0 || offsets[dim] > limits::kTensorBytes) {
      throw Malformed("{} has a chunk at {}", name, format_shape(offsets));
    }
    if (sizes[dim] > 0) shape[dim] = std::max(shape[dim], offsets[dim] + sizes[dim]);
  }
  require_sane_shape(shape, name);
  return shape;
}

void require_length(const CheckpointFile& file, std::int64_t needed) {
  if (needed > file.bytes) {
    throw Malformed("is truncated: it has {} and needs {}", format_count(file.bytes, "byte"), format_count(needed));
  }
}

std::int32_t add_file(Checkpoint& checkpoint, Folder& folder, const std::string& name) {
  const auto size = folder.size(name);
  checkpoint.files.push_back({name, size.has_value(), size.value_or(0),
                              size                 ? ""
                              : folder.ranks() > 0 ? "no rank can see it"
                                                   : "is missing"});
  return static_cast<std::int32_t>(checkpoint.files.size()) - 1;
}

}  // namespace meshwright
