#include "gui/window/start_page.h"

#include <fmt/core.h>

#include <QFileInfo>
#include <QSettings>
#include <algorithm>
#include <cmath>

#include "gui/app/strings.h"

namespace meshwright::gui {
namespace {

constexpr int kMostRecent = 8;
constexpr double kSideWidth = 300, kCardWidth = 250, kGap = 12;

using Emblem = decltype(JobKind::emblem);
constexpr Emblem kLogo = {"0011", "0011", "2233", "2233"};

void draw_emblem(Scene& scene, QPointF corner, const Emblem& rows, double cell) {
  for (int row = 0; row < 4; ++row) {
    for (int column = 0; column < 4; ++column) {
      const char mark = rows[row][column];
      scene.fill({corner + QPointF(column, row) * cell, QSizeF(cell - 1, cell - 1)},
                 mark == ' ' ? theme().line : series_colour(mark - '0'), 1.5);
    }
  }
}

}  // namespace

StartPage::StartPage(std::function<void(const std::string&)> open) : open_(std::move(open)) {
  setObjectName("start");
  setAccessibleName("Examples and recent files");
}

void StartPage::remember(const std::string& path) {
  QSettings settings;
  QStringList recent = settings.value("recent").toStringList();
  recent.removeAll(qt(path));
  recent.prepend(qt(path));
  settings.setValue("recent", recent.mid(0, kMostRecent));
}

void StartPage::draw(Scene& scene) {
  QRectF area = scene.bounds;
  const QRectF side = cut_left(area, kSideWidth);
  area.adjust(28, 22, -28, -16);
  scene.text(cut_top(area, 28), "Start from an example", {.size = 17, .bold = true});
  scene.text(cut_top(area, 22), "Change any number in it, and the prediction follows.", muted(Qt::AlignLeft, 12));
  cut_top(area, 10);
  const int columns = std::clamp(static_cast<int>((area.width() + kGap) / kCardWidth), 1, 5);
  const int rows = (static_cast<int>(examples_.size()) + columns - 1) / columns;
  const double width = std::floor((area.width() + kGap) / columns),
               height = std::clamp(std::floor((area.height() + kGap) / rows), 126.0, 152.0);
  const double offset = scrolled(scene, area, rows * height - kGap);
  scene.clipped(area, [&] {
    for (int at = 0; at < std::ssize(examples_); ++at) {
      const int row = at / columns;
      draw_card(scene,
                {area.left() + at % columns * width, area.top() + row * height - offset, width - kGap, height - kGap},
                examples_[at]);
    }
  });
  draw_side(scene, side);
}

void StartPage::draw_side(Scene& scene, QRectF area) {
  scene.fill(area, theme().panel);
  scene.line(area.topRight(), area.bottomRight(), theme().line);
  area.adjust(26, 24, -24, -20);
  const QRectF title = cut_top(area, 34);
  draw_emblem(scene, title.topLeft() + QPointF(0, 3), kLogo, 7);
  scene.text(title.adjusted(38, 0, 0, 0), "meshwright", {.size = 22, .bold = true});
  cut_top(area, 8);
  cut_top(area, scene.paragraph(
                    area, "Design how a training step or a tensor spreads over GPUs, see what that costs, and see why.",
                    muted(Qt::AlignLeft, 13)) +
                    20);

  const QRectF target = cut_top(area, 104);
  scene.fill(target, scene.is_hovered("open") ? theme().tint : theme().paper, 8);
  scene.outline(target, theme().accent, 1, 8);
  scene.text(target.adjusted(0, 16, 0, -62), "Open or drop a file", {theme().accent, 14, true, Qt::AlignHCenter});
  scene.paragraph(target.adjusted(18, 46, -18, 0),
                  "A job, a config.json, a training script, log or trace, a checkpoint, or runs",
                  muted(Qt::AlignHCenter, 12));
  scene.add({.area = target, .id = "open", .click = [this](QPointF) { open_(""); }});

  cut_top(area, 22);
  scene.text(cut_top(area, 24), "Recent", {.size = 13, .bold = true});
  const QStringList recent = QSettings().value("recent").toStringList();
  if (recent.isEmpty()) scene.paragraph(area, "Files that you open or save show here.", muted(Qt::AlignLeft, 12));
  for (const QString& path : recent) {
    if (area.height() < 40) break;
    QRectF entry = cut_top(area, 40);
    const std::string file = path.toStdString();
    scene.link(cut_top(entry, 20), file, QFileInfo(path).fileName().toStdString(), [this, file] { open_(file); });
    scene.text(cut_top(entry, 14), QFileInfo(path).path().toStdString(), muted());
  }
}

void StartPage::draw_card(Scene& scene, QRectF card, const api::Example& example) {
  const bool hovered = scene.is_hovered(example.name);
  scene.fill(card, hovered ? theme().tint : theme().paper, 8);
  scene.outline(card, hovered ? theme().accent : theme().line, 1, 8);
  scene.add({.area = card, .id = example.name, .click = [this, name = example.name](QPointF) { open_(name); }});
  card.adjust(14, 13, -12, -8);
  QRectF head = cut_top(card, 34);
  draw_emblem(scene, cut_left(head, 43).topLeft(), example.kind->emblem, 8);
  scene.text(cut_top(head, 17), example.name, {.size = 13, .bold = true});
  scene.text(head, example.kind->name, muted());
  scene.paragraph(card.adjusted(0, 7, 0, 0), example.about, muted(Qt::AlignLeft, 12));
}

}  // namespace meshwright::gui
