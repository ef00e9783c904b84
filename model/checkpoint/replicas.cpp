#include "model/checkpoint/replicas.h"

#include <algorithm>

#include "model/checkpoint/boxes.h"

namespace meshwright {

void SaverChoice::assign(StoredTensor& tensor, const Holders& holders) {
  tensor.chunks.clear();
  for (const auto& [box, ranks] : holders) {
    const Rank saver =
        *std::min_element(ranks.begin(), ranks.end(), [&](Rank a, Rank b) { return bytes_[a] < bytes_[b]; });
    bytes_[saver] += stored::volume(box) * size_of(tensor.dtype);
    tensor.chunks.push_back({box, saver});
  }
}

}  // namespace meshwright
