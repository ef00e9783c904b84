#pragma once

#include <functional>
#include <string>
#include <vector>

#include "api/open.h"
#include "gui/paint/canvas.h"

namespace meshwright::gui {

/// A gallery of examples, and the recent files.
class StartPage : public Canvas {
 public:
  /// `open` takes a path or an example's name, or nothing to ask for a file.
  explicit StartPage(std::function<void(const std::string&)> open);

  static void remember(const std::string& path);

 private:
  void draw(Scene& scene) override;
  void draw_side(Scene& scene, QRectF area);
  void draw_card(Scene& scene, QRectF card, const api::Example& example);

  std::function<void(const std::string&)> open_;
  std::vector<api::Example> examples_ = api::examples();
};

}  // namespace meshwright::gui
