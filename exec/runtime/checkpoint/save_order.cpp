#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include "exec/runtime/checkpoint/outputs.h"
#include "exec/runtime/checkpoint/save.h"
#include "model/base/document.h"
#include "model/checkpoint/folder.h"
#include "model/checkpoint/scales.h"
#include "model/checkpoint/write/contents.h"

namespace meshwright {
namespace {

Value path_value(const NestedPath& path) {
  Value steps = Value::list();
  for (const auto& step : path) std::visit([&](const auto& held) { steps.push(held); }, step);
  return steps;
}

NestedPath path_from(const Value& steps) {
  NestedPath path;
  for (const Value& step : steps.items())
    path.push_back(step.is_text() ? NestedPath::value_type(step.text()) : step.integer());
  return path;
}

Value texts_value(const std::map<std::string, std::string>& texts) {
  Value map = Value::map();
  for (const auto& [key, text] : texts) map.append(key, text);
  return map;
}

std::map<std::string, std::string> texts_from(const Value& map) {
  std::map<std::string, std::string> texts;
  for (std::size_t i = 0; i < map.size(); ++i) texts[map.keys()[i]] = map.items()[i].text();
  return texts;
}

/// A plan with state may replace a checkpoint that it reads, if it saves the whole of it anew. No other may.
void protect_sources(const Plan& plan, const SavedOutputs& outputs, const SaveOptions& save, Folder* gathered) {
  std::set<std::string> sources, saved;
  for (const Tensor& tensor : plan.tensors) {
    if (!tensor.source.empty()) sources.insert(tensor.source);
  }
  for (const StoredTensor& tensor : outputs.tensors) saved.insert(tensor.name);
  for (const std::string& path : sources) {
    std::optional<LocalFolder> local;
    const Checkpoint source = survey_checkpoint(gathered != nullptr ? *gathered : local.emplace(path));
    const bool renewed = plan.has_state() && source.items.empty() &&
                         std::all_of(source.tensors.begin(), source.tensors.end(),
                                     [&](const StoredTensor& tensor) { return saved.contains(tensor.name); });
    if (!renewed) refuse_to_replace(source, save.path);
  }
}

/// Takes over what the checkpoint that the outputs came from has beside their values.
void inherit(const Plan& plan, const SavedOutputs& outputs, Folder* gathered, CheckpointContents& contents) {
  const auto sourced = std::find_if(outputs.ids.begin(), outputs.ids.end(),
                                    [&](TensorId id) { return !plan.tensors[id].source.empty(); });
  if (sourced == outputs.ids.end()) return;
  std::optional<LocalFolder> local;
  Folder& folder = gathered != nullptr ? *gathered : local.emplace(plan.tensors[*sourced].source);
  const Checkpoint source = survey_checkpoint(folder);
  Selection selection;
  for (const StoredItem& item : source.items) {
    for (const auto& [name, stored_name] : plan.extras.items) {
      if (stored_name == item.name) selection.items.emplace_back(name, &item);
    }
  }
  contents = carry_over(folder, source, selection);
  contents.tensors = outputs.tensors;
  restate_dtype(contents, weights_dtype(source.tensors));
  restate_quantization(contents, std::any_of(source.tensors.begin(), source.tensors.end(), is_scaled), false);
  for (std::size_t i = 0; i < outputs.ids.size(); ++i) {
    StoredTensor& tensor = contents.tensors[i];
    const StoredTensor* old = source.find(plan.tensors[outputs.ids[i]].name_in_source());
    if (old != nullptr && old->dtype == tensor.dtype) tensor.foreign_type = old->foreign_type;
    if (old != nullptr && old->name == tensor.name) tensor.path = old->path;
  }
}

Value request_of(const SaveOptions& save, bool is_file, const CheckpointContents& contents) {
  Value tensors = Value::list(), items = Value::list();
  for (const StoredTensor& tensor : contents.tensors)
    tensors.push(Value::map({{"type", tensor.foreign_type}, {"path", path_value(tensor.path)}}));
  for (const CarriedItem& item : contents.items)
    items.push(Value::map({{"name", item.name}, {"path", path_value(item.path)}, {"archive", item.archive}}));
  std::random_device random;
  return Value::map({{"path", save.path},
                     {"format", static_cast<int>(save.output.format)},
                     {"overwrite", save.overwrite},
                     {"is_file", is_file},
                     {"token", fmt::format("{:08x}{:08x}", random(), random())},
                     {"tensors", tensors},
                     {"items", items},
                     {"notes", texts_value(contents.notes)},
                     {"companions", texts_value(contents.companions)}});
}

}  // namespace

std::vector<std::string> add_save(const Plan& plan, const SaveOptions& save, Folder* gathered, RunOptions& options) {
  const SavedOutputs outputs = share_out_outputs(plan);
  protect_sources(plan, outputs, save, gathered);
  CheckpointContents contents{outputs.tensors};
  inherit(plan, outputs, gathered, contents);
  for (const CheckpointExtras::Document& document : plan.extras.documents) {
    const std::string name = document.name + ".json";
    if (std::filesystem::path(name).has_parent_path())
      throw InputError("--save: the plan names the file {}, outside the folder", name);
    contents.companions[name] = to_json(document.content, /*indented=*/true) + "\n";
    if (document.name == "config") restate_dtype(contents, std::nullopt);
  }
  // Drafting it here refuses what the format cannot hold, before the run.
  const Draft draft(contents, save.output);
  const bool is_file = save.output.format == CheckpointFormat::kSafetensors && save.path.ends_with(".safetensors");
  options.before.push_back({"check_save", request_of(save, is_file, {})});
  options.after.push_back({"save", request_of(save, is_file, contents)});
  return list_left_out(contents, draft.output, is_file);
}

SaveOrder read_save_order(const Plan& plan, const Value& request) {
  SaveOrder order{{request["path"].text(),
                   {static_cast<CheckpointFormat>(request["format"].integer())},
                   request["overwrite"].flag()},
                  request["is_file"].flag(),
                  request["token"].text(),
                  {.notes = texts_from(request["notes"]), .companions = texts_from(request["companions"])}};
  if (request["tensors"].size() == 0) return order;
  SavedOutputs outputs = share_out_outputs(plan);
  order.ids = std::move(outputs.ids);
  order.contents.tensors = std::move(outputs.tensors);
  for (std::size_t i = 0; i < order.ids.size(); ++i) {
    const Value& told = request["tensors"].items().at(i);
    order.contents.tensors[i].foreign_type = told["type"].text();
    order.contents.tensors[i].path = path_from(told["path"]);
  }
  for (const Value& item : request["items"].items())
    order.contents.items.push_back({item["name"].text(), path_from(item["path"]), item["archive"].text()});
  return order;
}

}  // namespace meshwright
