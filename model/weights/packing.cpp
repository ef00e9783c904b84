#include "model/weights/packing.h"

#include <set>

#include "model/checkpoint/boxes.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/views.h"
#include "model/weights/stored_model.h"

namespace meshwright {

void pack_tensors(const std::vector<PackedTensor>& packed, WeightSelection& selection,
                  std::deque<StoredTensor>& views) {
  std::set<std::string> replaced;
  for (const PackedTensor& tensor : packed) {
    const WantedTensor first = selection.tensors[tensor.blocks.front().tensor];
    if (is_float8(first.dtype))
      throw InputError("{} would be FP8 without its scales; give dtype=bfloat16 or wider", tensor.names.front());
    StoredTensor& view = views.emplace_back(empty_like(*first.source, tensor.names.front(), tensor.shape));
    const std::vector<Box> places = places_of(tensor);
    for (std::size_t i = 0; i < places.size(); ++i) {
      const WantedTensor& part = selection.tensors[tensor.blocks[i].tensor];
      if (part.source->dtype != view.dtype) {
        throw InputError("{} is made of {} and {}, which differ in type; convert them to one dtype first", view.name,
                         first.name, part.name);
      }
      graft(*part.source, stored::boxes_of(tensor.blocks[i].region).front().box, view, places[i]);
      replaced.insert(part.name);
    }
    sort_chunks(view);
    selection.tensors.push_back({view.name, &view, first.dtype});
  }
  std::erase_if(selection.tensors, [&](const WantedTensor& tensor) { return replaced.contains(tensor.name); });
}

}  // namespace meshwright
