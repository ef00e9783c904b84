#include "gui/views/export_dialog.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QComboBox>
#include <QDialog>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFontDatabase>
#include <QLabel>
#include <QPlainTextEdit>
#include <QPushButton>

#include "gui/app/background.h"
#include "gui/app/strings.h"
#include "model/base/files.h"
#include "model/base/text.h"
#include "model/frameworks/export.h"
#include "model/training/description.h"

namespace meshwright::gui {
namespace {

class ExportDialog : public QDialog {
 public:
  ExportDialog(QWidget* parent, SharedAnalysis analysis) : QDialog(parent), analysis_(std::move(analysis)) {
    setWindowTitle("Export the layout");
    setAttribute(Qt::WA_DeleteOnClose);
    resize(720, 520);
    for (const std::string& target : export_targets()) target_->addItem(qt(target));
    target_->setAccessibleName("Framework");
    const auto* training = analysis_->described<TrainingDescription>();
    target_->setCurrentText(qt(
        usual_export_target(training != nullptr ? training->framework : "", analysis_->plan().job.contains("lora"))));
    text_->setObjectName("exported");
    text_->setReadOnly(true);
    text_->setFont(QFontDatabase::systemFont(QFontDatabase::FixedFont));
    notes_->setTextFormat(Qt::PlainText);
    notes_->setWordWrap(true);
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    copy_ = buttons->addButton("Copy", QDialogButtonBox::ActionRole);
    save_ = buttons->addButton("Save…", QDialogButtonBox::ActionRole);
    auto* column = new QVBoxLayout(this);
    for (QWidget* part : std::initializer_list<QWidget*>{target_, text_, notes_, buttons}) column->addWidget(part);
    connect(target_, &QComboBox::currentIndexChanged, this, [this] { convert(); });
    connect(copy_, &QPushButton::clicked, this, [this] { QApplication::clipboard()->setText(qt(exported_.text)); });
    connect(save_, &QPushButton::clicked, this, [this] { save(); });
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::close);
    convert();
  }

 private:
  void convert() {
    display({}, "Working…");
    background_.start([analysis = analysis_, target = target_->currentText().toStdString()](
                          CancelToken) { return export_layout(analysis->plan(), analysis->cluster(), target); },
                      [this](const Exported& exported) {
                        display(exported, fmt::format("For {}. {}", exported.version, join(exported.notes, " ")));
                      },
                      [this](const Failure& failure) {
                        display({}, (failure.key.empty() ? "" : failure.key + ": ") + failure.cause);
                      });
  }

  void display(const Exported& exported, const std::string& notes) {
    exported_ = exported;
    text_->setPlainText(qt(exported.text));
    notes_->setText(qt(notes));
    for (QPushButton* button : {copy_, save_}) button->setEnabled(!exported.text.empty());
  }

  void save() {
    const QString path = QFileDialog::getSaveFileName(this, "Save", qt(exported_.file_name));
    try {
      if (!path.isEmpty()) write_file(path.toStdString(), exported_.text);
    } catch (const std::exception& error) {
      notes_->setText(error.what());
    }
  }

  SharedAnalysis analysis_;
  Exported exported_;
  QComboBox* target_ = new QComboBox;
  QPlainTextEdit* text_ = new QPlainTextEdit;
  QLabel* notes_ = new QLabel;
  QPushButton *copy_ = nullptr, *save_ = nullptr;
  Background background_;
};

}  // namespace

void show_export_dialog(QWidget* parent, const SharedAnalysis& analysis) {
  (new ExportDialog(parent, analysis))->open();
}

}  // namespace meshwright::gui
