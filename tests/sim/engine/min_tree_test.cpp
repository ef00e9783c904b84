#include "sim/engine/sharing/min_tree.h"

#include "tests/support/property.h"

namespace meshwright::engine {
namespace {

TEST(MinTree, AgreesWithASearchOfAllKeysAsItGrows) {
  testing::for_all(20, [](testing::Random& random) {
    MinTree tree(1);
    std::vector<MinTree::Key> keys = {MinTree::kAbsent};
    for (int change = 0; change < 1500; ++change) {
      if (random.chance()) keys.push_back(MinTree::kAbsent);
      tree.make_room(keys.size());
      const auto item = static_cast<std::size_t>(random.unit() * static_cast<double>(keys.size()));
      const auto key = static_cast<MinTree::Key>(random.unit() * 1000);
      if (random.chance()) {
        tree.set(item, keys[item] = key);
      } else if (keys[item] == MinTree::kAbsent) {
        tree.insert(item, keys[item] = key);
      } else {
        keys[item] = MinTree::kAbsent;
        tree.erase(item);
      }
      if (random.chance()) continue;
      const auto least = std::ranges::min_element(keys);
      ASSERT_EQ(tree.least(), *least);
      if (*least == MinTree::kAbsent) continue;
      ASSERT_EQ(tree.least_item(), least - keys.begin());
      keys[least - keys.begin()] = MinTree::kAbsent;
      tree.erase(least - keys.begin());
    }
  });
}

}  // namespace
}  // namespace meshwright::engine
