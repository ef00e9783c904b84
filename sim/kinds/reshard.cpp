#include "model/base/bundled.h"
#include "model/frameworks/model_layouts.h"
#include "model/reshard/description.h"
#include "model/weights/reshard_job.h"
#include "sim/kinds/kinds.h"

namespace meshwright {
namespace {

Form tensor_form() {
  const std::string meshes = "A shape (4, 2x4, dp=2,tp=4) or ranks (16-23)";
  const std::string placements = "One for each mesh axis: S0 shards dim 0, R replicates, P is a partial sum";
  return {{"shape", "Shape", 3, "", {}, "Such as [4096, 4096]"},
          {"dtype", "Type", 3, "float32", usual_types()},
          {"src.mesh", "Source mesh", 3, "", {}, meshes},
          {"src.placements", "Source placements", 3, "", {}, placements},
          {"dst.mesh", "Destination mesh", 3, "", {}, meshes},
          {"dst.placements", "Destination placements", 3, "", {}, placements},
          {"mesh", "Mesh of both sides", 3, "", {}, meshes},
          cluster_field(3)};
}

void add_side(Form& all, const Value& job, const std::string& side, const std::string& title) {
  using enum FormField::Use;
  const std::string& layout = job[side]["layout"].text();
  add_fields(all, kUsual,
             {{side + ".layout", title + " layout", 3, "", model_layout_names()},
              {side + ".parallel", title + " degrees", 3, "", {}, "Such as {dp: 2, tp: 4}"},
              {side + ".ranks", title + " ranks", 3, "from 0", {}, "Such as 16-23"},
              {side + ".dtype", title + " type", 3, "unchanged", usual_types()}});
  add_fields(
      all, layout == "vllm" || layout == "sglang" ? kUsual : kIdle,
      {{side + ".engines", "Engines", 6, "1", usual_degrees(), "Independent engines, each with the whole model"}});
  add_fields(all, layout == "hf" || layout == "fsdp2" ? kRare : kIdle,
             {{side + ".experts", title + " experts", 6, "auto", {"apart", "fused"}, "Fused is as in transformers 5"}});
}

Form model_form(const Value& job) {
  Form all = {{"model.preset", "Model", 3, "", bundled_names("models"), "A preset, or the path of a config.json"},
              cluster_field(3)};
  add_fields(all, FormField::Use::kRare, {{"weights", "Weights", 6, "none", {}, "A checkpoint, for real values"}});
  add_side(all, job, "src", "Source");
  add_side(all, job, "dst", "Destination");
  return all;
}

Form form(const Value& job) {
  Form all = job["src"].contains("layout") || job["dst"].contains("layout") ? model_form(job) : tensor_form();
  add_fields(all, FormField::Use::kUsual,
             {{"strategy", "Strategy", 3, "auto", strategy_names()}, scratch_field("a shard")});
  return all;
}

}  // namespace

JobKind reshard_kind() {
  return {.name = "reshard",
          .marks = {"src", "dst", "shape", "tensors", "weights"},
          .plan = plan_reshard,
          .description = &read_record<ReshardDescription>,
          .form = form,
          .gallery_place = 1,
          .emblem = {"0011", "0011", "2233", "2233"}};
}

}  // namespace meshwright
