#pragma once

#include "gui/app/workspace.h"
#include "gui/models/figures.h"
#include "gui/paint/canvas.h"

namespace meshwright::gui {

/// The answer, above every view: the main figures, how the last edit moved them, and where the time goes.
class SummaryBar : public Canvas {
 public:
  explicit SummaryBar(Workspace& workspace);

 private:
  void take_result();
  void draw(Scene& scene) override;
  void draw_figure(Scene& scene, QRectF area, const Figure& figure) const;
  void draw_parts(Scene& scene, QRectF area) const;
  void draw_verdict(Scene& scene, QRectF row);
  void draw_remedy(Scene& scene, QRectF row);

  Workspace& workspace_;
  std::vector<Figure> figures_, earlier_;
  bool overflows_ = false, seeks_remedy_ = false;
  std::optional<Remedy> remedy_;
  Background background_;
};

}  // namespace meshwright::gui
