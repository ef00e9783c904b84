#pragma once

#include "gui/dialogs/task_dialog.h"

/// The requests whose answer is text, and not a picture.
namespace meshwright::gui {

/// All that `meshwright sim` prints, with every note and warning.
Task report_task(const SharedAnalysis& analysis);
Task export_task(const SharedAnalysis& analysis);
/// With a file, it tries that at once, and asks for keys only if they are needed.
Task import_task(const std::string& file = "", const std::string& from = "megatron");
Task inspect_task(const std::string& checkpoint);
Task convert_task(const std::string& checkpoint);
Task calibrate_task(const api::Storage& storage);

}  // namespace meshwright::gui
