#pragma once

#include "gui/models/analysis.h"

class QWidget;

namespace meshwright::gui {

/// Shows the layout as each framework takes it, to copy or save.
void show_export_dialog(QWidget* parent, const SharedAnalysis& analysis);

}  // namespace meshwright::gui
