#include <QAction>
#include <QComboBox>
#include <QDialog>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QTableView>
#include <QTest>
#include <filesystem>

#include "api/import.h"
#include "gui/app/strings.h"
#include "gui/models/pipeline.h"
#include "model/base/document.h"
#include "model/base/files.h"
#include "tests/gui/driver.h"

namespace meshwright::gui {
namespace {

using ::testing::HasSubstr;

class Tasks : public Window {
 protected:
  void choose(const QString& menu_entry) {
    for (QAction* action : window.findChildren<QAction*>()) {
      if (action->text().remove('&').startsWith(menu_entry)) action->trigger();
    }
    Background::settle();
  }

  void start() { click(find<QPushButton>("start task"), {8, 8}); }
  std::string text() { return find<QPlainTextEdit>("answer").toPlainText().toStdString(); }
  std::string notes() { return find<QLabel>("notes").text().toStdString(); }
};

TEST_F(Tasks, AJobExportsToEachFrameworkOrSaysWhyNot) {
  open_text(kSmallTraining);
  choose("Export to a framework");
  EXPECT_THAT(text(), HasSubstr("--pipeline-model-parallel-size 2"));
  find<QComboBox>("Framework").setCurrentText("deepspeed");
  Background::settle();
  EXPECT_EQ(text(), "");
  EXPECT_THAT(notes(), HasSubstr("parallel.pp"));
}

TEST_F(Tasks, SettingsThatNameNoModelAskForOneAndThenOpen) {
  open(folder.write(
      "ds.json",
      R"({"train_micro_batch_size_per_gpu": 2, "bf16": {"enabled": true}, "zero_optimization": {"stage": 2}})"));
  EXPECT_THAT(notes(), HasSubstr("model"));
  find<QPlainTextEdit>("Keys").setPlainText("model=gpt2\n\ngpus=4\n");
  start();
  ASSERT_NE(workspace().analysis(), nullptr);
  EXPECT_EQ(workspace().analysis()->plan().ranks(), 4);
  EXPECT_EQ(workspace().job()["parallel"]["zero"].integer(), 2);
  EXPECT_EQ(workspace().path(), "") << "saving must not overwrite the settings";
}

TEST_F(Tasks, ACheckpointOpensAsALoadAndConverts) {
  open("tests/model/checkpoint/fixtures/dcp");
  ASSERT_FALSE(workspace().failure()) << workspace().failure()->cause;
  EXPECT_EQ(window.current_view().objectName(), "timeline");
  choose("Convert a checkpoint");
  start();
  EXPECT_THAT(notes(), HasSubstr("Destination"));
  find<QLineEdit>("Destination").setText(qt(folder / "hf"));
  start();
  EXPECT_THAT(text(), HasSubstr("dcp to hf")) << notes();
  EXPECT_TRUE(std::filesystem::exists(folder / "hf/model.safetensors"));
}

TEST_F(Tasks, AnInspectionCanBeStoppedAndStartedAgain) {
  choose("Inspect a checkpoint");
  find<QLineEdit>("Checkpoint").setText("tests/model/checkpoint/fixtures/dcp");
  auto& button = find<QPushButton>("start task");
  button.click();
  ASSERT_EQ(button.text(), "Stop");
  start();
  EXPECT_EQ(notes(), "Stopped.");
  EXPECT_EQ(text(), "");
  start();
  EXPECT_THAT(text(), HasSubstr("dcp")) << notes();
}

TEST_F(Tasks, AMeasuredJobCalibratesAProfile) {
  choose("Calibrate");
  start();
  EXPECT_THAT(notes(), HasSubstr("Runs"));
  find<QPlainTextEdit>("Runs").setPlainText(
      qt(folder.write("run.yaml", "{model: gpt2, batch: {seq: 1024}, measured: {time: 20ms}}")));
  find<QLineEdit>("Write to").setText(qt(folder / "ours.yaml"));
  start();
  EXPECT_THAT(text(), HasSubstr("ours.yaml")) << notes();
  EXPECT_THAT(read_file(folder / "ours.yaml"), HasSubstr("preset"));
}

TEST_F(Tasks, TheFullReportHasTheJobsWarnings) {
  open_text(std::string(kSmallTraining) + "recompute:\n");
  ASSERT_EQ(workspace().analysis()->warnings.size(), 1);
  click(find<Canvas>("summary"), "report");
  EXPECT_THAT(text(), HasSubstr(workspace().analysis()->warnings.front()));
  EXPECT_THAT(text(), HasSubstr("MFU"));
}

TEST_F(Window, ASweepKeepsInvalidRowsAndAnotherBecomesTheJob) {
  open_text(kSmallTraining);
  View& view = show("sweep");
  click(view, "batch.micro=2 recompute=full");
  EXPECT_EQ(workspace().job()["batch"]["micro"].integer(), 2);
  EXPECT_EQ(workspace().job()["recompute"].text(), "full");

  find<QComboBox>("key 0").setEditText("parallel.tp");
  find<QLineEdit>("values 0").setText("2, 7");
  find<QComboBox>("key 1").setEditText("");
  click(find<QPushButton>("start sweep"), {8, 8});
  click(view, "parallel.tp=7");
  EXPECT_EQ(workspace().analysis()->plan().ranks(), 2);
  click(view, "parallel.tp=2");
  EXPECT_EQ(workspace().analysis()->plan().ranks(), 4);
}

TEST_F(Window, ASweepSavesItsRowsUnlessItWasStopped) {
  open_text(kSmallTraining);
  show("sweep");
  find<QLineEdit>("values 0").setText("1, 2");
  find<QComboBox>("key 1").setEditText("");
  auto &start = find<QPushButton>("start sweep"), &save = find<QPushButton>("save sweep");
  start.click();
  ASSERT_EQ(start.text(), "Stop");
  click(start, {8, 8});
  EXPECT_FALSE(save.isEnabled());

  click(start, {8, 8});
  choose_file(folder / "rows.csv");
  save.click();
  const std::string csv = read_file(folder / "rows.csv");
  EXPECT_THAT(csv, ::testing::StartsWith("batch.micro,"));
  EXPECT_EQ(std::ranges::count(csv, '\n'), 3);
}

TEST_F(Window, ASearchTakesAJobThatHasNoPlanOfItsOwn) {
  open_text("model: gpt2\ngpus: [1, 2]\nbatch: {global: 2, seq: 128}\n");
  ASSERT_TRUE(workspace().failure());
  click(show("search"), "best");
  EXPECT_FALSE(workspace().failure());
}

TEST_F(Window, AnImportedSweepShowsBesideItsPrediction) {
  api::import_runs({.files = {"tests/fuzz/seeds/nccl-log/text.txt"},
                    .changes = {.overrides = {"op=all_reduce", "ranks=8", "cluster=dgx-h100"}},
                    .storage = workspace().storage()});
  open(workspace().database());
  EXPECT_FALSE(window.current_view().area_of("By size 0").isEmpty());
}

TEST_F(Window, TheFormGreysInWhatThePlanTookForAKey) {
  open_text("model: llama-3.2-1b\ngpus: 8\nbatch: {seq: 512}\nparallel: {tp: 2}\n");
  EXPECT_EQ(find<QComboBox>("parallel.dp").lineEdit()->placeholderText(), "4");
}

TEST(PipelinePicture, PassesThatTakeTurnsEachSpanTheOthersStart) {
  const Analysis analysis(parse_document(api::open_file("tiny-moe").text, {}), {});
  const std::vector<TickSpan> last_rank = PipelinePicture(analysis).timetable.back();
  // After its first forward pass, each backward pass runs beside the next forward one.
  EXPECT_GT(last_rank.at(1).end, last_rank.at(2).start);
  EXPECT_LE(last_rank.at(0).end, last_rank.at(1).start);
}

// A key that is renamed, or a choice that is dropped, must not linger in a form.
TEST(Forms, EachFieldThatAppliesHasAChoiceThatPlans) {
  const std::string training =
      "{model: {preset: mixtral-8x7b, num_hidden_layers: 2}, precision: fp8, batch: {global: 16, seq: 256}, "
      "parallel: {dp: 2, tp: 2, pp: 2, cp: 2, zero: 1, sequence_parallel: true}, "
      "budget: {tokens: 1B, failures: {mtbf: 1000h, restart: 1min}}}";
  const std::string jobs[] = {
      training, "{stages: 2, microbatches: 4, times: {forward: 1ms, backward_input: 1ms, backward_weight: 1ms}}",
      "{op: all_reduce, bytes: 1MiB, ranks: 8}", "{shape: [8, 8], mesh: 2, src: S0, dst: R}",
      "{model: {preset: mixtral-8x7b, num_hidden_layers: 1}, src: {layout: fsdp2}, dst: {layout: vllm}}"};
  for (const std::string& text : jobs) {
    const api::Draft draft = api::read_draft(text, {});
    for (const FormField& field : draft.form) {
      if (field.use == FormField::Use::kIdle || field.choices.empty() || field.key.ends_with(".preset")) continue;
      std::string refusal;
      const auto plans = [&](const std::string& choice) {
        try {
          return Analysis(parse_document(with_key(text, field.key, choice), {}), {}).time_s() >= 0;
        } catch (const InputError& error) {
          refusal = error.what();
          return false;
        }
      };
      EXPECT_TRUE(std::ranges::any_of(field.choices, plans)) << field.key << ": " << refusal;
    }
  }
}

}  // namespace
}  // namespace meshwright::gui
