#include "gui/paint/theme.h"

#include <QApplication>
#include <QFile>
#include <QFontDatabase>
#include <QPalette>
#include <QWidget>
#include <algorithm>
#include <map>
#include <numeric>

namespace meshwright::gui {
namespace {

const Theme kLight = {false,    0xffffff, 0xf5f6f8, 0xdde1e7, 0xb0b7c3, 0x606977,
                      0x1b2028, 0x2f6fd0, 0xe3edfc, 0x14795c, 0xc4362b};
const Theme kDark = {true,     0x15181e, 0x1d2128, 0x313743, 0x566070, 0x9aa4b4,
                     0xe7eaf0, 0x4a88e8, 0x223552, 0x4cc9a2, 0xff8172};
const Theme* current = &kLight;

constexpr QRgb kBlue = 0x3f7fdb, kOrange = 0xee9a3a, kTeal = 0x2fb3ad, kRose = 0xd2557f, kYellow = 0xe9cf55,
               kViolet = 0x7d5cc6, kSky = 0x93cdf2, kBrown = 0x96633d, kGreen = 0x27793f, kSlate = 0x6d7b90;

QPalette palette_of(const Theme& colours) {
  QPalette palette(colours.panel, colours.panel);
  for (const auto role : {QPalette::WindowText, QPalette::Text, QPalette::ButtonText, QPalette::ToolTipText}) {
    palette.setColor(role, colours.text);
    palette.setColor(QPalette::Disabled, role, colours.faint);
  }
  for (const auto role : {QPalette::Base, QPalette::ToolTipBase}) palette.setColor(role, colours.paper);
  palette.setColor(QPalette::Highlight, colours.accent);
  palette.setColor(QPalette::HighlightedText, Qt::white);
  palette.setColor(QPalette::PlaceholderText, mixed(colours.muted, colours.faint, 0.5));
  return palette;
}

QString style_sheet_of(const Theme& colours) {
  QFile file(":/style.qss");
  QString sheet = file.open(QIODevice::ReadOnly) ? QString::fromUtf8(file.readAll()) : QString();
  const std::pair<const char*, QColor> names[] = {
      {"@paper", colours.paper},   {"@panel", colours.panel}, {"@line", colours.line},
      {"@faint", colours.faint},   {"@muted", colours.muted}, {"@text", colours.text},
      {"@accent", colours.accent}, {"@tint", colours.tint},   {"@bad", colours.bad}};
  for (const auto& [name, colour] : names) sheet.replace(name, colour.name());
  return sheet;
}

}  // namespace

const Theme& theme() { return *current; }

void apply_theme(bool dark) {
  current = dark ? &kDark : &kLight;
  QFont font = QApplication::font();
  if (QFontDatabase::hasFamily("Inter")) font.setFamilies({"Inter"});
  font.setPixelSize(13);
  qApp->setStyleSheet({});
  QApplication::setStyle("Fusion");
  QApplication::setFont(font);
  QApplication::setPalette(palette_of(*current));
  qApp->setStyleSheet(style_sheet_of(*current));
  for (QWidget* widget : QApplication::allWidgets()) widget->update();
}

QColor series_colour(std::int64_t index) {
  constexpr QRgb kSeries[kSeriesColours] = {kBlue, kOrange, kTeal, kRose, kYellow, kViolet, kSky, kBrown};
  return kSeries[index % kSeriesColours];
}

QColor ramp_colour(double share) {
  // Points of viridis (Smith and van der Walt), without its darkest end, which a dark theme would swallow.
  constexpr QRgb kStops[] = {0x46327e, 0x365c8d, 0x277f8e, 0x1fa187, 0x4ac16d, 0xa0da39, 0xfde725};
  const double place = std::clamp(share, 0.0, 1.0) * 6;
  const int stop = std::min(static_cast<int>(place), 5);
  return mixed(kStops[stop], kStops[stop + 1], place - stop);
}

QColor colour_of(std::string_view name) {
  static const std::map<std::string_view, QRgb> kNamed = {{"compute", kBlue},
                                                          {"forward", kBlue},
                                                          {"backward", kOrange},
                                                          {"input gradient", kTeal},
                                                          {"weight gradient", kGreen},
                                                          {"recompute", kSky},
                                                          {"optimizer", kSlate},
                                                          {"copy", kBlue},
                                                          {"disk", kBrown},
                                                          {"host", kTeal},
                                                          {"framework", kGreen},
                                                          {"load", kOrange},
                                                          {"tp", kViolet},
                                                          {"dp", kRose},
                                                          {"pp", kYellow},
                                                          {"ep", kBrown},
                                                          {"cp", kSky},
                                                          {"reshard", kOrange},
                                                          {"world", kViolet},
                                                          {"parameters", 0x3d93a8},
                                                          {"gradients", 0xe889ab},
                                                          {"optimizer state", 0xb7a6f0},
                                                          {"activations", 0xe38a42},
                                                          {"input", kBlue},
                                                          {"output", kTeal},
                                                          {"scratch", kYellow},
                                                          {"CUDA and NCCL", kSlate}};
  if (const auto named = kNamed.find(name); named != kNamed.end()) return named->second;
  if (name == "idle" || name == "launch" || name == "allocator slack") return theme().faint;
  return series_colour(
      std::accumulate(name.begin(), name.end(), 0U, [](unsigned sum, unsigned char c) { return sum + c; }));
}

QColor mixed(const QColor& from, const QColor& to, double share) {
  const auto part = [&](int a, int b) { return qRound(a + (b - a) * share); };
  return {part(from.red(), to.red()), part(from.green(), to.green()), part(from.blue(), to.blue())};
}

QColor faded(const QColor& colour, double strength) { return mixed(theme().paper, colour, strength); }

QColor ink_on(const QColor& colour) {
  return 0.299 * colour.red() + 0.587 * colour.green() + 0.114 * colour.blue() > 140 ? kLight.text : QColor(Qt::white);
}

}  // namespace meshwright::gui
