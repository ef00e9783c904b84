#include "gui/dialogs/task_dialog.h"

#include <QApplication>
#include <QBoxLayout>
#include <QClipboard>
#include <QComboBox>
#include <QDialog>
#include <QDialogButtonBox>
#include <QFileDialog>
#include <QFontDatabase>
#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>

#include "gui/app/strings.h"
#include "gui/paint/theme.h"
#include "model/base/files.h"
#include "model/base/text.h"

namespace meshwright::gui {
namespace {

class TaskDialog : public QDialog {
 public:
  TaskDialog(QWidget* parent, Workspace& workspace, Task task)
      : QDialog(parent), workspace_(workspace), task_(std::move(task)) {
    setObjectName("task");
    setWindowTitle(qt(task_.title));
    setAttribute(Qt::WA_DeleteOnClose);
    resize(900, 620);
    auto* form = new QFormLayout;
    for (const Task::Input& input : task_.inputs) add_input(*form, input);
    QFont code = QFontDatabase::systemFont(QFontDatabase::FixedFont);
    code.setPixelSize(12);
    text_->setObjectName("answer");
    text_->setReadOnly(true);
    text_->setFont(code);
    notes_->setObjectName("notes");
    notes_->setTextFormat(Qt::PlainText);
    notes_->setTextInteractionFlags(Qt::TextSelectableByMouse);
    notes_->setWordWrap(true);

    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Close);
    copy_ = buttons->addButton("Copy", QDialogButtonBox::ActionRole);
    save_ = buttons->addButton("Save…", QDialogButtonBox::ActionRole);
    start_ = new QPushButton(qt(task_.action), this);
    task_.action.empty() ? start_->hide() : buttons->addButton(start_, QDialogButtonBox::ActionRole);
    start_->setObjectName("start task");
    start_->setProperty("role", "primary");
    start_->setDefault(!task_.action.empty());
    auto* column = new QVBoxLayout(this);
    column->addLayout(form);
    column->addWidget(text_, 1);
    column->addWidget(notes_);
    column->addWidget(buttons);

    connect(start_, &QPushButton::clicked, this, [this] { running_ ? stop() : start(); });
    connect(copy_, &QPushButton::clicked, this, [this] { QApplication::clipboard()->setText(qt(answer_.text)); });
    connect(save_, &QPushButton::clicked, this, [this] { save(); });
    connect(buttons, &QDialogButtonBox::rejected, this, &QDialog::close);
    task_.action.empty() || task_.starts_at_once ? start() : display({});
  }

 private:
  enum class State : std::uint8_t { kIdle, kRunning, kFailed };

  void add_input(QFormLayout& form, const Task::Input& input) {
    auto* row = new QHBoxLayout;
    if (input.type == Task::Input::Type::kChoice) {
      auto* box = new QComboBox;
      for (const std::string& choice : input.choices) box->addItem(qt(choice));
      box->setCurrentText(qt(input.value));
      if (task_.action.empty()) connect(box, &QComboBox::currentIndexChanged, this, [this] { start(); });
      readers_[input.name] = [box] { return box->currentText(); };
      row->addWidget(box);
    } else if (input.type == Task::Input::Type::kLines) {
      auto* lines = new QPlainTextEdit(qt(input.value));
      lines->setPlaceholderText(qt(input.hint));
      lines->setTabChangesFocus(true);
      lines->setFixedHeight(66);
      readers_[input.name] = [lines] { return lines->toPlainText(); };
      row->addWidget(lines);
    } else {
      add_path(*row, input);
    }
    row->itemAt(0)->widget()->setObjectName(qt(input.name));
    row->itemAt(0)->widget()->setAccessibleName(qt(input.name));
    form.addRow(qt(input.name), row);
  }

  void add_path(QBoxLayout& row, const Task::Input& input) {
    auto* line = new QLineEdit(qt(input.value));
    line->setPlaceholderText(qt(input.hint));
    readers_[input.name] = [line] { return line->text(); };
    row.addWidget(line, 1);
    const auto add_picker = [&](const char* caption, std::function<QString()> pick) {
      auto* button = new QPushButton(caption);
      button->setAutoDefault(false);
      connect(button, &QPushButton::clicked, this, [line, pick = std::move(pick)] {
        if (const QString path = pick(); !path.isEmpty()) line->setText(path);
      });
      row.addWidget(button);
    };
    if (input.type == Task::Input::Type::kNewPath) {
      add_picker("Choose…", [this] { return QFileDialog::getSaveFileName(this); });
    } else {
      add_picker("File…", [this] { return QFileDialog::getOpenFileName(this); });
      add_picker("Folder…", [this] { return QFileDialog::getExistingDirectory(this); });
    }
  }

  void start() {
    Task::Given given;
    for (const auto& [name, read] : readers_) given.texts[name] = read().trimmed().toStdString();
    display({.notes = "Working…"}, State::kRunning);
    background_.request([work = task_.work, given](const api::Context& context) { return work(given, context); },
                        [this](const Task::Answer& answer) { finish(answer); },
                        [this](const Failure& failure) { display({.notes = failure.text()}, State::kFailed); },
                        [this](const api::Progress& progress) { notes_->setText(qt(progress.status)); });
  }

  void stop() {
    background_.cancel();
    display({.notes = "Stopped."});
  }

  void finish(const Task::Answer& answer) {
    if (!answer.opened) return display(answer);
    close();
    Q_EMIT workspace_.open_wanted(*answer.opened);
  }

  void display(const Task::Answer& answer, State state = State::kIdle) {
    answer_ = answer;
    running_ = state == State::kRunning;
    text_->setPlainText(qt(answer.text));
    notes_->setText(qt(answer.notes).left(2000));
    notes_->setStyleSheet(state == State::kFailed ? "color: " + theme().bad.name() : QString());
    start_->setText(running_ ? "Stop" : qt(task_.action));
    for (QPushButton* button : {copy_, save_}) button->setEnabled(!answer.text.empty());
  }

  void save() {
    const QString path = QFileDialog::getSaveFileName(this, "Save", qt(answer_.file_name));
    try {
      if (!path.isEmpty()) write_file(path.toStdString(), answer_.text);
    } catch (const std::exception& error) {
      notes_->setText(error.what());
    }
  }

  Workspace& workspace_;
  Task task_;
  Task::Answer answer_;
  bool running_ = false;
  std::map<std::string, std::function<QString()>> readers_;
  QPlainTextEdit* text_ = new QPlainTextEdit;
  QLabel* notes_ = new QLabel;
  QPushButton *start_ = nullptr, *copy_ = nullptr, *save_ = nullptr;
  Background background_;
};

}  // namespace

const std::string& Task::Given::needed(const std::string& name) const {
  if (texts.at(name).empty()) throw InputError("{}: missing", name);
  return texts.at(name);
}

std::optional<std::string> Task::Given::optional(const std::string& name) const {
  return texts.at(name).empty() ? std::nullopt : std::optional(texts.at(name));
}

std::vector<std::string> Task::Given::lines(const std::string& name) const {
  std::vector<std::string> all;
  for (const std::string_view line : split(texts.at(name), '\n')) {
    if (!trim(line).empty()) all.emplace_back(trim(line));
  }
  return all;
}

void show_task(QWidget* parent, Workspace& workspace, Task task) {
  (new TaskDialog(parent, workspace, std::move(task)))->open();
}

}  // namespace meshwright::gui
