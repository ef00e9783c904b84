#include <QAbstractItemModelTester>
#include <QApplication>
#include <QCheckBox>
#include <QClipboard>
#include <QComboBox>
#include <QDropEvent>
#include <QLabel>
#include <QLineEdit>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProcess>
#include <QPushButton>
#include <QSvgRenderer>
#include <QTableView>
#include <QTest>

#include "gui/app/strings.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "sim/regress/reports.h"
#include "sim/store/store.h"
#include "tests/gui/driver.h"
#include "tests/support/program.h"

namespace meshwright::gui {
namespace {

using ::testing::HasSubstr;

TEST_F(Window, OpensAnExampleAndFollowsAnEditAndItsUndo) {
  click(find<Canvas>("start"), "mixtral");
  EXPECT_EQ(window.current_view().objectName(), "pipeline");
  const double before = time_s();
  const QString shown = find<Canvas>("summary").accessibleName();

  type_into("parallel.tp", "2");
  EXPECT_EQ(workspace().analysis()->plan().ranks(), 128);
  EXPECT_NE(time_s(), before);
  EXPECT_NE(find<Canvas>("summary").accessibleName(), shown);
  EXPECT_THAT(find<QPlainTextEdit>("yaml").toPlainText().toStdString(), HasSubstr("tp: 2"));

  press(find<QComboBox>("parallel.tp"), Qt::Key_Z, Qt::ControlModifier);
  EXPECT_EQ(time_s(), before);
  EXPECT_EQ(find<QComboBox>("parallel.tp").currentText(), "");
}

TEST_F(Window, TheFormFollowsTheYamlAndOnlyTheLastEditCounts) {
  open_text(kSmallTraining);
  int results = 0;
  QObject::connect(&workspace(), &Workspace::analysed, [&] { ++results; });
  auto& yaml = find<QPlainTextEdit>("yaml");
  press(yaml, Qt::Key_End, Qt::ControlModifier);
  QTest::keyClicks(&yaml, "recompute: full");
  Background::settle();
  EXPECT_EQ(results, 1);
  EXPECT_EQ(find<QComboBox>("recompute").currentText(), "full");
  EXPECT_EQ(workspace().analysis()->job["recompute"].text(), "full");
}

TEST_F(Window, TheFormShowsAKeyWhereItAppliesOrIsSet) {
  const auto shows = [&](const char* key) { return find<QWidget>(key).isVisible(); };
  open_text("model: llama-3.2-1b\nbatch: {seq: 1024}\nloss: fused\n");
  EXPECT_TRUE(shows("loss"));
  for (const char* key : {"parallel.ep", "pipeline.schedule", "parallel.cp_comm", "cuda_graphs"})
    EXPECT_FALSE(shows(key)) << key;

  type_into("parallel.cp", "2");
  EXPECT_TRUE(shows("parallel.cp_comm"));
  type_into("model.preset", "mixtral-8x7b");
  EXPECT_TRUE(shows("moe.dispatcher"));
  find<QCheckBox>("more keys").click();
  EXPECT_TRUE(shows("cuda_graphs"));
  EXPECT_TRUE(shows("moe.overlap"));
}

TEST_F(Window, ShowsAnErrorAtItsFieldUntilItIsMended) {
  open_text("model: llama-3.2-1b\nbatch: {global: 8, seq: 1024}\nparallel: {tp: 7}\n");
  EXPECT_EQ(workspace().analysis(), nullptr);
  EXPECT_TRUE(find<QComboBox>("parallel.tp").property("invalid").toBool());
  EXPECT_TRUE(find<QLabel>("field error").isVisible());
  EXPECT_FALSE(find<QPushButton>("run").isEnabled());

  type_into("parallel.tp", "4");
  EXPECT_FALSE(workspace().failure());
  EXPECT_FALSE(find<QComboBox>("parallel.tp").property("invalid").toBool());
  EXPECT_FALSE(find<QLabel>("field error").isVisible());
  EXPECT_GT(time_s(), 0);
}

TEST_F(Window, ShowsOtherErrorsWithTheirLineAsPlainText) {
  open_text("op: all_reduce\nbytes: 1MiB\nranks: 4\n<b>bold</b>: 1\n");
  const auto& error = find<QLabel>("text error");
  EXPECT_THAT(error.text().toStdString(), HasSubstr("Line 4: <b>bold</b>"));
  EXPECT_EQ(error.textFormat(), Qt::PlainText);
  open_text("op: all_reduce\nranks: 4\nbytes: }\n");
  EXPECT_THAT(error.text().toStdString(), HasSubstr("Line 3"));
}

TEST_F(Window, AsksBeforeLosingEditsAndSavesThem) {
  open_text(kSmallTraining);
  type_into("parallel.pp", "4");
  answer(QMessageBox::Cancel);
  EXPECT_FALSE(window.close());
  answer(QMessageBox::Save);
  open("pipeline");
  EXPECT_EQ(questions, 2);
  EXPECT_EQ(workspace().kind()->name, "pipeline");
  EXPECT_THAT(read_file(folder / "job.yaml"), HasSubstr("  pp: 4  # two stages\n"));
  EXPECT_FALSE(find<Canvas>("start").area_of(folder / "job.yaml").isEmpty());
}

TEST_F(Window, SavingElsewhereKeepsTextThatDoesNotParse) {
  const testing::TemporaryFolder other;
  folder.write("slow.yaml", "preset: dgx-a100\n");
  open_text("op: all_reduce\nbytes: 1MiB\nranks: 4\ncluster: slow.yaml\n");
  const double before = time_s();
  workspace().save(other / "moved.yaml");
  open(other / "moved.yaml");
  EXPECT_EQ(time_s(), before);

  open(folder / "job.yaml");
  QTest::keyClicks(&find<QPlainTextEdit>("yaml"), "[half done ");
  Background::settle();
  workspace().save(other / "draft.yaml");
  EXPECT_THAT(read_file(other / "draft.yaml"), HasSubstr("[half done "));
}

TEST_F(Window, ChangingTheThemeIsNoEdit) {
  open("pipeline");
  const SharedAnalysis before = workspace().analysis();
  for (const bool dark : {true, false}) {
    press(window, Qt::Key_D, Qt::ControlModifier);
    EXPECT_EQ(window.current_view().grab().toImage().pixelColor(1, 1).lightness() < 128, dark);
  }
  EXPECT_FALSE(workspace().document().isModified());
  EXPECT_EQ(workspace().analysis(), before);
}

TEST_F(Window, TheCopiedCommandPredictsTheSameTime) {
  open("gpt2-train-to-infer");
  press(window, Qt::Key_C, Qt::ControlModifier | Qt::ShiftModifier);
  QProcess shell;
  shell.start("sh", {"-c", qt(testing::built("bin/")) + QApplication::clipboard()->text() + " --json --no-store"});
  ASSERT_TRUE(shell.waitForFinished(120'000));
  EXPECT_EQ(parse_json(shell.readAllStandardOutput().toStdString(), {})["time_s"].number(), time_s());
}

TEST_F(Window, ADroppedConfigBecomesATrainingJob) {
  QMimeData data;
  data.setUrls({QUrl::fromLocalFile(qt(folder.write("config.json", R"({"model_type": "llama", "num_hidden_layers": 2,
      "hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 4, "vocab_size": 256})")))});
  QDragEnterEvent enter({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
  QDropEvent drop({5, 5}, Qt::CopyAction, &data, Qt::LeftButton, {});
  QApplication::sendEvent(&window, &enter);
  QApplication::sendEvent(&window, &drop);
  Background::settle();
  ASSERT_NE(workspace().analysis(), nullptr);
  EXPECT_EQ(workspace().kind()->name, "train");
  EXPECT_EQ(workspace().path(), "") << "saving must not overwrite the config";
}

TEST_F(Window, RunsAJobAndComparesItWithItsPrediction) {
  open_text("shape: [64, 64]\nmesh: 2\nsrc: S0\ndst: R\n");
  auto& table = find<QTableView>("history");
  const QAbstractItemModelTester tester(table.model(), QAbstractItemModelTester::FailureReportingMode::Fatal);
  for (int run = 0; run < 2; ++run) {
    click(find<QPushButton>("run"), {8, 8});
    wait_for_run();
  }
  View& runs = window.current_view();
  ASSERT_EQ(runs.objectName(), "runs");
  ASSERT_EQ(table.model()->rowCount(), 4);
  EXPECT_EQ(table.model()->index(table.currentIndex().row(), 2).data().toString(), "executed");
  EXPECT_FALSE(runs.area_of("Ops that differ most 0").isEmpty());
  click(runs, "run 2");
  EXPECT_EQ(table.model()->index(table.currentIndex().row(), 0).data().toString(), "2");

  table.sortByColumn(0, Qt::AscendingOrder);
  EXPECT_EQ(table.currentIndex().row(), 1);
  QTest::keyClicks(&find<QLineEdit>("filter"), "executed");
  ASSERT_EQ(table.model()->rowCount(), 2);
  QTest::mouseClick(table.viewport(), Qt::LeftButton, Qt::ControlModifier,
                    table.visualRect(table.model()->index(1, 1)).center());
  Background::settle();
  EXPECT_EQ(table.selectionModel()->selectedRows().size(), 2);
  EXPECT_FALSE(runs.area_of("By kind of op 0").isEmpty());
}

TEST_F(Window, ARunCanBeCancelledAndAFailedOneIsReported) {
  open_text("stages: 2\nmicrobatches: 2\ntimes: {forward: 20s, backward_input: 20s, backward_weight: 20s}\n");
  auto& button = find<QPushButton>("run");
  click(button, {8, 8});
  ASSERT_EQ(button.text(), "Cancel");
  click(button, {8, 8});
  wait_for_run();
  EXPECT_EQ(window.findChild<QMessageBox*>(), nullptr);

  workspace().use_database(folder.write("other.db", "not a database"));
  open("all-gather");
  click(button, {8, 8});
  wait_for_run();
  ASSERT_NE(window.findChild<QMessageBox*>(), nullptr);
  EXPECT_THAT(window.findChild<QMessageBox*>()->text().toStdString(), HasSubstr("other.db"));
}

TEST_F(Window, ShowsASuitesVerdictsFromAnOpenedDatabase) {
  const SuiteResult suite{.findings = {{.job = "gather", .expected_s = 1, .measured_s = 1},
                                       {.job = "nic", .passed = false, .expected_s = 1, .measured_s = 2}}};
  Store(folder / "night.db", Store::Access::kWrite)
      .add({.mode = "suite", .name = "night", .summary = summary_of(suite)});
  open(folder / "night.db");
  View& runs = window.current_view();
  ASSERT_FALSE(runs.area_of("nic failed").isEmpty());
  EXPECT_LT(runs.area_of("nic failed").top(), runs.area_of("gather passed").top());
}

std::pair<int, std::string> run_headless(const QStringList& arguments) {
  QProcess program;
  QProcessEnvironment environment = QProcessEnvironment::systemEnvironment();
  for (const char* name : {"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"}) environment.remove(name);
  program.setProcessEnvironment(environment);
  program.start(qt(testing::built("bin/meshwright-gui")), arguments);
  EXPECT_TRUE(program.waitForFinished(120'000));
  return {program.exitStatus() == QProcess::NormalExit ? program.exitCode() : -1,
          program.readAllStandardError().toStdString()};
}

TEST(Headless, ExportsPngAndSvg) {
  const testing::TemporaryFolder folder;
  const QString png = qt(folder / "a.png"), svg = qt(folder / "a.svg");
  EXPECT_EQ(run_headless({"pipeline", "schedule=zb-v", "--view", "timeline", "--export", png}),
            std::pair(0, std::string()));
  EXPECT_GT(QImage(png).width(), 1000);
  EXPECT_EQ(
      run_headless({qt(folder.write("a<b&c.yaml", "shape: [4, 8]\nmesh: 4\nsrc: S0\ndst: R")), "--export", svg}).first,
      0);
  EXPECT_TRUE(QSvgRenderer(svg).isValid());
  EXPECT_THAT(read_file(svg.toStdString()), HasSubstr(">rank 3<"));
}

TEST(Headless, BadInputExitsWithTheCauseAndNoPicture) {
  const testing::TemporaryFolder folder;
  const QString png = qt(folder / "a.png");
  const std::pair<QStringList, const char*> cases[] = {
      {{"pipeline", "stages=0", "--export", png}, "stages"},
      {{"pipeline", "--view", "reshard", "--export", png}, "does not apply"},
      {{"pipeline", "--view", "timelime", "--export", png}, "did you mean 'timeline'"},
      {{"pipeline", "--export", qt(folder / "a.gif")}, ".png or .svg"},
      {{"missing.yaml", "--export", png}, "missing.yaml"},
      {{"pipeline"}, "no display"}};
  for (const auto& [arguments, cause] : cases)
    EXPECT_THAT(run_headless(arguments), ::testing::Pair(2, HasSubstr(cause)));
  EXPECT_FALSE(QFile::exists(png));
}

}  // namespace
}  // namespace meshwright::gui
