#include "sim/kinds/form.h"

#include "model/base/bundled.h"

namespace meshwright {

FormField cluster_field(int columns) {
  return {"cluster.preset", "Cluster", columns, "dgx-h100", bundled_names("clusters"), "A preset, or a cluster file"};
}

FormField flag_field(std::string key, std::string caption, std::string help) {
  return {std::move(key), std::move(caption), 3, "", {}, std::move(help), true};
}

FormField scratch_field(std::string fallback) {
  return {"max_scratch",       "Scratch limit",           3,
          std::move(fallback), {"1MiB", "64MiB", "1GiB"}, "The most extra memory on a rank"};
}

std::vector<std::string> usual_degrees() { return {"1", "2", "4", "8", "16", "32", "64"}; }

std::vector<std::string> usual_types() { return {"float32", "bfloat16", "float16", "float8_e4m3", "int8"}; }

void add_fields(Form& form, FormField::Use use, Form fields, const std::string& section) {
  for (FormField& field : fields) {
    field.use = use;
    field.section = section.empty() && !form.empty() ? form.back().section : section;
    form.push_back(std::move(field));
  }
}

}  // namespace meshwright
