#pragma once

#include <QColor>
#include <string_view>

namespace meshwright::gui {

struct Theme {
  bool dark = false;
  QColor paper;  // behind pictures and fields
  QColor panel;
  QColor line;
  QColor faint;
  QColor muted;
  QColor text;
  QColor accent;
  QColor tint;  // behind what is selected
  QColor good;
  QColor bad;
};

const Theme& theme();
/// Restyles the whole application.
void apply_theme(bool dark);

/// Neighbours differ in lightness as well as hue, so that colour-blind readers can tell them apart.
inline constexpr int kSeriesColours = 8;
QColor series_colour(std::int64_t index);
/// From dark to light, for `share` from 0 to 1.
QColor ramp_colour(double share);
/// A phase, a group or a kind of memory has the same colour in every view.
QColor colour_of(std::string_view name);

QColor mixed(const QColor& from, const QColor& to, double share);
QColor faded(const QColor& colour, double strength);
/// Black or white.
QColor ink_on(const QColor& colour);

}  // namespace meshwright::gui
