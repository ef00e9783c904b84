#include "model/reshard/description.h"
#include "model/weights/reshard_job.h"
#include "sim/kinds/kinds.h"

namespace meshwright {

JobKind reshard_kind() {
  return {.name = "reshard",
          .marks = {"src", "dst", "shape", "tensors", "weights"},
          .plan = plan_reshard,
          .description = &read_record<ReshardDescription>};
}

}  // namespace meshwright
