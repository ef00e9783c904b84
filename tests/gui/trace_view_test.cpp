#include <QApplication>
#include <QDropEvent>
#include <QMimeData>
#include <filesystem>

#include "gui/app/strings.h"
#include "gui/models/step_lanes.h"
#include "tests/gui/driver.h"
#include "tests/support/profiler_trace.h"

namespace meshwright::gui {
namespace {

class Dropping : public Window {
 protected:
  View& drop(const std::vector<std::string>& paths) {
    QList<QUrl> urls;
    for (const std::string& path : paths)
      urls.push_back(QUrl::fromLocalFile(qt(std::filesystem::absolute(path).string())));
    QMimeData data;
    data.setUrls(urls);
    QDragEnterEvent enter({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
    QDropEvent dropped({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
    QApplication::sendEvent(&window, &enter);
    QApplication::sendEvent(&window, &dropped);
    Background::settle();
    return window.current_view();
  }
};

TEST_F(Dropping, ATraceShowsAloneAndThenBesideItsJob) {
  const std::string run =
      testing::write_profiler_traces({.matmul = 12'000, .slow_rank = 1, .slowdown = 3}, folder / "run");
  View& view = drop({run + "/worker0.json", run + "/worker1.json"});
  ASSERT_EQ(view.objectName(), "trace");
  EXPECT_EQ(workspace().trace()->timeline->ranks.size(), 2);
  EXPECT_FALSE(view.area_of("walk stragglers").isNull());
  EXPECT_TRUE(view.area_of("predicted step").isNull());

  open_text("{model: gpt2, batch: {global: 16, micro: 4, seq: 1024}, parallel: {dp: 4}}");
  ASSERT_EQ(&window.current_view(), &view);
  EXPECT_FALSE(view.area_of("predicted step").isNull());
  EXPECT_FALSE(view.area_of("walk predicted").isNull());

  workspace().assign({"parallel.dp=2"});
  Background::settle();
  EXPECT_FALSE(view.area_of("mismatch").isNull());
  click(view, "store");
  EXPECT_EQ(workspace().storage().read().list({.mode = "imported"}).size(), 1);
  click(view, "close");
  EXPECT_NE(window.current_view().objectName(), "trace");
}

TEST_F(Dropping, ALogBecomesAJobBesideItsMeasuredTime) {
  View& view = drop({"tests/fuzz/seeds/training-log/megatron.txt"});
  EXPECT_EQ(workspace().path(), "") << "saving must not overwrite the log";
  ASSERT_EQ(view.objectName(), "trace");
  EXPECT_FALSE(view.area_of("measured step").isNull());
}

TEST_F(Dropping, ACutOffTraceSaysSo) {
  const View& view = drop({folder.write("cut.json", testing::profiler_trace({}, 0).substr(0, 999))});
  ASSERT_TRUE(view.failure());
  EXPECT_THAT(view.failure()->cause, ::testing::HasSubstr("cut off"));
}

}  // namespace
}  // namespace meshwright::gui
