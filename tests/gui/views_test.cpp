#include <QAbstractItemModelTester>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QSlider>
#include <QTableView>
#include <QTest>
#include <filesystem>

#include "sim/kinds/train.h"
#include "tests/gui/driver.h"

namespace meshwright::gui {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST_F(Window, DraggingASplitMovesLayersBetweenStages) {
  open_text(kSmallTraining);
  View& view = show("pipeline");
  const auto first_stage = [&] {
    return workspace().analysis()->plan().description.value()["stages"].items()[0].size();
  };
  const std::size_t before = first_stage();
  const QPointF handle = view.area_of("split 1").center();
  const double layer_width = (view.width() - 94) / 20.0;  // 16 blocks, and 4 other layers
  drag(view, handle, handle + QPointF(3 * layer_width, 0));
  EXPECT_THAT(workspace().text(), HasSubstr("split_spec: [11, 5]"));
  EXPECT_EQ(first_stage(), before + 3);

  view.grab();
  press(view, Qt::Key_Right);
  press(view, Qt::Key_Left, Qt::ShiftModifier);
  EXPECT_EQ(first_stage(), before + 2);
  drag(view, view.area_of("split 1").center(), {-500, 0});
  EXPECT_FALSE(workspace().failure());
  EXPECT_THAT(workspace().text(), HasSubstr("split_spec: [0, 16]"));
}

TEST_F(Window, StepsThroughAReshardAndLinksTilesWithRanks) {
  open("all-gather");
  View& view = show("reshard");
  hover(view, "Before 2");
  EXPECT_THAT(workspace().selection().lit, ElementsAre(2));
  hover(view, "After 0");
  EXPECT_THAT(workspace().selection().lit, ElementsAre(0, 1, 2, 3));
  hover(view, "to 1");
  EXPECT_THAT(workspace().selection().lit, ElementsAre(1));

  click(view, "collectives");
  EXPECT_EQ(workspace().job()["strategy"].text(), "collectives");
  EXPECT_FALSE(view.area_of("All transfers").isEmpty());
  press(find<QSlider>("step"), Qt::Key_Right);
  EXPECT_FALSE(view.area_of("Step 1 of 1: all_gather").isEmpty());
}

TEST_F(Window, TheTimelineZoomsFindsAndFollowsWhatAnOpWaitedFor) {
  open("pipeline");
  View& view = show("timeline");
  const Selection& selection = workspace().selection();
  press(view, Qt::Key_W);
  const TimeWindow zoomed = selection.window;
  EXPECT_LT(zoomed.span(), time_s());
  press(view, Qt::Key_D);
  EXPECT_GT(selection.window.begin(), zoomed.begin());
  press(view, Qt::Key_Home);
  EXPECT_TRUE(selection.window.is_whole());

  auto& query = find<QLineEdit>("find");
  QTest::keyClicks(&query, "stage 2 microbatch 0 forward");
  Background::settle();
  press(query, Qt::Key_Return);
  ASSERT_EQ(selection.rank, 2);
  const TracedPlan& traced = workspace().analysis()->traced;
  EXPECT_EQ(traced.at({2, selection.op}).label.microbatch, 0);
  for (int hop = 0; hop < 3 && selection.rank == 2; ++hop) click(view, "cause");
  EXPECT_EQ(selection.rank, 1);
  press(view, Qt::Key_F);
  EXPECT_FALSE(selection.window.is_whole());
  press(view, Qt::Key_Backspace);
  EXPECT_TRUE(selection.window.is_whole());
  press(view, Qt::Key_Escape);
  EXPECT_EQ(selection.rank, kNone);
}

TEST_F(Window, TheViewsShareOneSelectionAndOneTimeAxis) {
  open_text(kSmallTraining);
  View& mesh = show("mesh");
  click(mesh, "rank 0");
  press(mesh, Qt::Key_Right);
  EXPECT_EQ(workspace().selection().rank, 1);

  View& memory = show("memory");
  const QRectF plot = memory.area_of("time");
  click(memory, plot.topLeft() + QPointF(2, plot.height() / 2));
  EXPECT_TRUE(memory.area_of("Live at the peak").isEmpty());
  click(memory, "peak");
  EXPECT_FALSE(memory.area_of("Live at the peak").isEmpty());
  drag(memory, plot.center(), plot.center() + QPointF(plot.width() / 4, 0));
  EXPECT_NEAR(workspace().selection().window.span() / time_s(), 0.25, 0.01);
  click(memory, "stage 0");
  EXPECT_EQ(workspace().selection().rank, 0);
}

TEST_F(Window, AJobThatDoesNotFitOffersAChangeThatDoes) {
  open_text("model: llama-3-8b\nbatch: {global: 8, seq: 1024}\nparallel: {dp: 8}\n");
  ASSERT_FALSE(workspace().analysis()->predicted<TrainingPrediction>()->fits);
  click(find<Canvas>("summary"), "remedy");
  EXPECT_TRUE(workspace().analysis()->predicted<TrainingPrediction>()->fits);
}

TEST_F(Window, ASearchListsLayoutsThatOpenAndExport) {
  open_text(kSmallTraining);
  const double before = time_s();
  auto& table = find<QTableView>("layouts");
  const QAbstractItemModelTester tester(table.model(), QAbstractItemModelTester::FailureReportingMode::Fatal);
  View& view = show("search");
  ASSERT_GT(table.model()->rowCount(), 1);
  EXPECT_EQ(table.model()->index(0, 2).data().toString(), "best");
  click(*table.viewport(), table.visualRect(table.model()->index(1, 0)).center());
  EXPECT_THAT(find<Canvas>("summary").accessibleName().toStdString(),
              HasSubstr(table.model()->index(1, 0).data().toString().toStdString()));
  click(view, "best");
  EXPECT_LT(time_s(), before);
  EXPECT_THAT(workspace().text(), HasSubstr("# A small model."));

  click(find<QPushButton>("export layout"), {8, 8});
  EXPECT_THAT(find<QPlainTextEdit>("answer").toPlainText().toStdString(), HasSubstr("--micro-batch-size"));
}

TEST_F(Window, EveryKindOfJobDrawsInEveryViewThatApplies) {
  const std::string jobs[] = {
      kSmallTraining,
      "model: {preset: deepseek-v3, num_hidden_layers: 4}\nmtp: 1\nbatch: {seq: 64}\nparallel: {pp: 2}",
      "model: gpt2\nbatch: {global: 1, seq: 64}",
      "stages: 1\nmicrobatches: 1\ntimes: {forward: 1ms, backward_input: 1ms, backward_weight: 1ms}",
      "shape: []\nmesh: 2\nsrc: P\ndst: R",
      "shape: [0, 4]\nmesh: 2\nsrc: S0\ndst: S1",
      "shape: [5]\nmesh: 1\nsrc: R\ndst: R",
      "shape: [3, 5, 7]\nsrc: {mesh: 2x2, placements: [S0, S2]}\ndst: {mesh: 40-70, placements: [S1]}",
      "op: all_to_all\nbytes: 1KiB..1MiB\nranks: 200",
      "flows: [{src: 0, dst: 9, bytes: 1MB}]",
      "kind: links\nranks: 16\nbytes: 1MiB",
      fmt::format("checkpoint: {}/tests/model/checkpoint/fixtures/dcp\nmesh: 3\ndst: S0",
                  std::filesystem::current_path().string())};
  for (const std::string& job : jobs) {
    SCOPED_TRACE(job);
    // A click on a sweep edits the job before.
    workspace().document().setModified(false);
    open_text(job);
    ASSERT_FALSE(workspace().failure()) << workspace().failure()->cause;
    workspace().select(0);
    for (const char* name : {"mesh", "reshard", "pipeline", "timeline", "memory", "traffic", "sweep"}) {
      if (!static_cast<View&>(find<Canvas>(name)).applies()) continue;
      View& view = show(name);
      EXPECT_FALSE(view.failure()) << name << ": " << view.failure()->cause;
      for (const Qt::Key key : {Qt::Key_Period, Qt::Key_Down, Qt::Key_F}) QTest::keyClick(&view, key);
      click(view, view.rect().center());
    }
  }
}

}  // namespace
}  // namespace meshwright::gui
