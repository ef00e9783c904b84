#include "api/checkpoint.h"

#include <algorithm>
#include <set>

#include "exec/launch/process.h"
#include "model/base/stopwatch.h"
#include "model/base/text.h"
#include "model/base/units.h"
#include "model/checkpoint/boxes.h"
#include "model/checkpoint/faults.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/selection.h"

namespace meshwright::api {
namespace {

std::string layout_of(const StoredTensor& tensor) {
  std::vector<std::string> cuts;
  std::size_t cells = 1;
  for (const int dim : cut_dims(tensor)) {
    std::set<Interval> pieces;
    for (const Chunk& chunk : tensor.chunks) pieces.insert(chunk.box[dim]);
    cuts.push_back(fmt::format("dim {} in {}", dim, pieces.size()));
    cells *= pieces.size();
  }
  if (cells != tensor.chunks.size()) return format_count(std::ssize(tensor.chunks), "chunk");
  return cuts.empty() ? "whole" : join(cuts, ", ");
}

InspectedTensor inspected(const Checkpoint& checkpoint, const StoredTensor& tensor) {
  InspectedTensor result{tensor.name,
                         tensor.foreign_type.empty() ? std::string(name_of(tensor.dtype)) : tensor.foreign_type,
                         tensor.shape, tensor.bytes(), layout_of(tensor)};
  for (const Chunk& chunk : tensor.chunks)
    result.chunks.push_back({stored::starts(chunk.box), stored::sizes(chunk.box), checkpoint.files[chunk.file].name});
  return result;
}

}  // namespace

Inspection inspect(const InspectRequest& request, const Context& /*context*/) {
  LocalFolder folder(request.path);
  const Checkpoint checkpoint = survey_checkpoint(folder);
  if (checkpoint.format == CheckpointFormat::kSafetensors && !checkpoint.files.front().fault.empty())
    throw InputError("{}: {}", checkpoint.path, checkpoint.files.front().fault);
  Inspection result{.path = checkpoint.path, .format = name_of(checkpoint.format), .faults = list_faults(checkpoint)};
  double total = 0;
  for (const StoredTensor& tensor : checkpoint.tensors) {
    result.tensors.push_back(inspected(checkpoint, tensor));
    total += static_cast<double>(tensor.bytes());
  }
  result.bytes = static_cast<std::int64_t>(std::min(total, 0x1p62));
  for (const CheckpointFile& file : checkpoint.files) result.files.push_back({file.name, file.present, file.bytes});
  for (const StoredItem& item : checkpoint.items) result.items.push_back(item.name);
  return result;
}

ConversionResult convert(const ConversionRequest& request, const Context& context) {
  const Value keys = request.changes.alone();
  ConvertRequest order{.source = request.source, .destination = request.destination, .overwrite = request.overwrite};
  if (request.to)
    order.format = static_cast<CheckpointFormat>(option_choice("--to", *request.to, checkpoint_format_names()));
  const Interrupts interrupts;
  order.progress = [&](std::int64_t done, std::int64_t total) {
    if (const auto cause = Interrupts::cause()) throw RunError("{}; {} is as it was", *cause, request.destination);
    context.cancel.check();
    context.progress({fmt::format("converting: {} of {}", format_bytes(done), format_bytes(total)), done, total});
  };
  const Stopwatch stopwatch;
  return {convert_checkpoint(order, Field(keys)), request.destination, stopwatch.seconds()};
}

}  // namespace meshwright::api
