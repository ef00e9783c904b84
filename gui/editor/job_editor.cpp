#include "gui/editor/job_editor.h"

#include <QBoxLayout>
#include <QCheckBox>
#include <QComboBox>
#include <QFontDatabase>
#include <QGridLayout>
#include <QKeyEvent>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QRegularExpression>
#include <QScrollArea>
#include <QStyle>
#include <QSyntaxHighlighter>
#include <QTextBlock>
#include <algorithm>

#include "gui/app/strings.h"
#include "gui/paint/theme.h"

namespace meshwright::gui {
namespace {

class YamlHighlighter : public QSyntaxHighlighter {
 public:
  using QSyntaxHighlighter::QSyntaxHighlighter;

 private:
  void highlightBlock(const QString& line) override {
    static const QRegularExpression kKey(R"([\w.\-]+(?=:(\s|$)))"), kComment(R"((^|\s)#.*)");
    for (auto keys = kKey.globalMatch(line.left(2000)); keys.hasNext();) {
      const QRegularExpressionMatch key = keys.next();
      setFormat(static_cast<int>(key.capturedStart()), static_cast<int>(key.capturedLength()),
                theme().dark ? theme().accent.lighter(130) : theme().accent);
    }
    const QRegularExpressionMatch comment = kComment.match(line);
    if (comment.hasMatch())
      setFormat(static_cast<int>(comment.capturedStart()), static_cast<int>(comment.capturedLength()), theme().muted);
  }
};

QLabel* make_label(const char* role, const QString& text = {}) {
  auto* label = new QLabel(text);
  label->setTextFormat(Qt::PlainText);
  label->setProperty("role", role);
  label->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
  return label;
}

QLabel* make_error_label(const QString& name) {
  QLabel* label = make_label("error");
  label->setObjectName(name);
  label->setWordWrap(true);
  label->hide();
  return label;
}

}  // namespace

JobEditor::JobEditor(Workspace& workspace)
    : workspace_(workspace),
      scroller_(new QScrollArea),
      yaml_(new QPlainTextEdit),
      text_error_(make_error_label("text error")) {
  setObjectName("editor");
  setAttribute(Qt::WA_StyledBackground);
  setMinimumWidth(290);
  scroller_->setWidgetResizable(true);
  scroller_->setFocusPolicy(Qt::NoFocus);
  scroller_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
  QFont code = QFontDatabase::systemFont(QFontDatabase::FixedFont);
  code.setPixelSize(12);
  yaml_->setObjectName("yaml");
  yaml_->setAccessibleName("The job as YAML");
  yaml_->setDocument(&workspace.document());
  yaml_->setFont(code);
  workspace.document().setDefaultFont(code);
  workspace.document().setDocumentMargin(10);
  workspace.document().setModified(false);
  yaml_->setTabChangesFocus(true);
  yaml_->setAcceptDrops(false);
  yaml_->setMinimumHeight(120);
  yaml_->installEventFilter(this);
  (new YamlHighlighter(this))->setDocument(&workspace.document());
  text_error_->setContentsMargins(12, 6, 12, 6);

  auto* column = new QVBoxLayout(this);
  column->setContentsMargins({});
  column->setSpacing(0);
  column->addWidget(scroller_, 100);
  column->addWidget(yaml_, 1);
  column->addWidget(text_error_);
  build_form();
  connect(&workspace, &Workspace::parsed, this, [this] { show_job(); });
  connect(&workspace, &Workspace::analysed, this, [this] { show_defaults(); });
  connect(&workspace, &Workspace::progressed, this, [this] { show_failure(); });
}

void JobEditor::build_form() {
  controls_.clear();
  sections_.clear();
  auto* form = new QWidget;
  form->setObjectName("form");
  form->installEventFilter(this);
  grid_ = new QGridLayout(form);
  grid_->setContentsMargins(12, 4, 12, 12);
  grid_->setHorizontalSpacing(8);
  grid_->setVerticalSpacing(2);
  for (int column = 0; column < kFormColumns; ++column) grid_->setColumnStretch(column, 1);
  for (const FormField& field : workspace_.form()) {
    QWidget* input = make_input(field);
    input->setParent(form);
    input->setObjectName(qt(field.key));
    input->setAccessibleName(qt(field.caption));
    input->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    QLabel* caption = make_label("caption", field.is_flag ? "" : qt(field.caption));
    caption->setContentsMargins(1, 5, 0, 0);
    caption->setParent(form);
    controls_.push_back({field, caption, input});
    if (field.section.empty() || sections_.contains(field.section)) continue;
    QLabel* heading = sections_[field.section] = make_label("section", qt(field.section).toUpper());
    heading->setContentsMargins(1, 14, 0, 0);
    heading->setParent(form);
  }
  more_ = new QCheckBox("Show more keys", form);
  more_->setObjectName("more keys");
  connect(more_, &QCheckBox::toggled, this, [this] { arrange_form(); });
  field_error_ = make_error_label("field error");
  field_error_->setParent(form);
  // The old form may be in the middle of the very edit that changed the kind.
  if (QWidget* old = scroller_->takeWidget()) old->deleteLater();
  scroller_->setWidget(form);
  for (std::size_t at = 0; at < controls_.size(); ++at)
    setTabOrder(controls_[at].input, at + 1 < controls_.size() ? controls_[at + 1].input : more_);
  setTabOrder(more_, yaml_);
  arrange_form();
}

void JobEditor::arrange_form() {
  const bool wants_more = more_->isChecked();
  std::vector<Control*> shown;
  for (Control& control : controls_) {
    const FormField& field = control.field;
    // A field must not vanish under the hand that has just emptied it.
    const bool shows = field.use == FormField::Use::kUsual || (field.use == FormField::Use::kRare && wants_more) ||
                       !value_at(workspace_.job(), field.key).is_null() || control.input->hasFocus();
    for (QWidget* widget : {static_cast<QWidget*>(control.caption), control.input}) {
      grid_->removeWidget(widget);
      widget->setVisible(shows);
    }
    if (shows) shown.push_back(&control);
  }
  for (const auto& [name, heading] : sections_) {
    grid_->removeWidget(heading);
    heading->setVisible(wants_more &&
                        std::ranges::count(shown, name, [](const Control* each) { return each->field.section; }) > 0);
  }
  const auto opens_section = [&](std::size_t at) {
    return wants_more && at > 0 && shown[at]->field.section != shown[at - 1]->field.section;
  };

  // Three rows of the grid for each of the form: captions, inputs, and room for an error.
  int row = 0, column = 0;
  for (std::size_t at = 0; at < shown.size(); ++at) {
    Control& control = *shown[at];
    if (opens_section(at)) grid_->addWidget(sections_.at(control.field.section), row++, 0, 1, kFormColumns);
    const bool ends_row = at + 1 == shown.size() || opens_section(at + 1) ||
                          column + control.field.columns + shown[at + 1]->field.columns > kFormColumns;
    const int span = ends_row ? kFormColumns - column : control.field.columns;
    control.row = row;
    if (control.field.is_flag) control.caption->hide();
    grid_->addWidget(control.caption, row, column, 1, span);
    grid_->addWidget(control.input, row + 1, column, 1, span);
    column = ends_row ? 0 : column + span;
    if (ends_row) row += 3;
  }
  grid_->removeWidget(more_);
  grid_->addWidget(more_, row, 0, 1, kFormColumns);
  more_->setVisible(wants_more || std::ranges::any_of(controls_, [](const Control& each) {
                      return each.field.use == FormField::Use::kRare;
                    }));
  show_failure();
}

QWidget* JobEditor::make_input(const FormField& field) {
  if (field.is_flag) {
    auto* box = new QCheckBox(qt(field.caption));
    connect(box, &QCheckBox::clicked, this, [this, field](bool on) { assign(field, on ? "true" : ""); });
    return box;
  }
  auto* box = new QComboBox;
  box->setEditable(true);
  box->setCompleter(nullptr);
  box->setInsertPolicy(QComboBox::NoInsert);
  box->setProperty("plain", field.choices.empty());
  box->setFocusPolicy(Qt::StrongFocus);
  box->installEventFilter(this);
  for (const std::string& choice : field.choices) box->addItem(qt(choice));
  box->setCurrentIndex(-1);
  box->lineEdit()->setPlaceholderText(qt(field.fallback));
  connect(box, &QComboBox::textActivated, this, [this, field](const QString& text) { assign(field, text); });
  connect(box->lineEdit(), &QLineEdit::textEdited, this, [this, field](const QString& text) { assign(field, text); });
  return box;
}

void JobEditor::assign(const FormField& field, const QString& text) {
  // A model that is given by its keys has no preset to lay them over: a name replaces it.
  const bool replaces = field.key == "model.preset" && !workspace_.job()["model"].contains("preset");
  workspace_.assign({(replaces ? "model" : shortest_key(workspace_.job(), field.key)) + "=" + text.toStdString()});
}

void JobEditor::show_job() {
  const Value& job = workspace_.job();
  const Form& form = workspace_.form();
  if (std::ranges::equal(
          controls_, form, {}, [](const Control& control) { return control.field.key; }, &FormField::key)) {
    for (std::size_t at = 0; at < form.size(); ++at) controls_[at].field = form[at];
    arrange_form();
  } else {
    build_form();
  }
  for (const auto& [field, caption, input, row] : controls_) {
    const Value& value = value_at(job, field.key);
    const QString text = qt(inline_yaml(value));
    // A long value shows whole here.
    const std::string setting = field.key + (text.isEmpty() ? "" : ": " + inline_yaml(value));
    input->setToolTip(as_tooltip(field.help.empty() ? setting : setting + "\n" + field.help));
    if (auto* flag = qobject_cast<QCheckBox*>(input)) flag->setChecked(value.flag());
    auto* box = qobject_cast<QComboBox*>(input);
    if (box == nullptr || (box->hasFocus() && box->lineEdit()->isModified())) continue;
    box->setCurrentIndex(box->findText(text));
    box->setEditText(text);
    box->lineEdit()->setCursorPosition(0);
  }
}

void JobEditor::show_defaults() {
  const TrainingDescription* training =
      workspace_.analysis() ? workspace_.analysis()->described<TrainingDescription>() : nullptr;
  for (const Control& control : controls_) {
    auto* box = qobject_cast<QComboBox*>(control.input);
    if (box == nullptr) continue;
    std::string used = training != nullptr ? inline_yaml(value_at(training->layout, control.field.key)) : "";
    if (control.field.key == "model.preset" && workspace_.job()["model"].is_map()) used = "see the YAML";
    box->lineEdit()->setPlaceholderText(qt(used.empty() ? control.field.fallback : used));
  }
}

const JobEditor::Control* JobEditor::control_for(const std::string& key) const {
  for (const Control& control : controls_) {
    if (control.input->isHidden()) continue;
    const std::string own = shortest_key(workspace_.job(), control.field.key);
    if (key == own || key == control.field.key || key.starts_with(own + "[") || key.starts_with(own + "."))
      return &control;
  }
  return nullptr;
}

void JobEditor::show_failure() {
  const std::optional<Failure>& failure = workspace_.failure();
  const Control* faulty = failure ? control_for(failure->key) : nullptr;
  for (const Control& control : controls_) {
    if (control.input->property("invalid").toBool() == (&control == faulty)) continue;
    control.input->setProperty("invalid", &control == faulty);
    control.input->style()->polish(control.input);
  }
  grid_->removeWidget(field_error_);
  field_error_->setVisible(faulty != nullptr);
  text_error_->setVisible(failure && faulty == nullptr);
  QList<QTextEdit::ExtraSelection> marks;
  if (failure) {
    const std::string place = (failure->line > 0 ? fmt::format("Line {}: ", failure->line) : "") +
                              (failure->key.empty() ? "" : failure->key + ": ");
    field_error_->setText(qt(failure->cause).left(400));
    text_error_->setText(qt(place + failure->cause).left(400));
    if (faulty != nullptr) grid_->addWidget(field_error_, faulty->row + 2, 0, 1, kFormColumns);
    QTextEdit::ExtraSelection mark{QTextCursor(workspace_.document().findBlockByNumber(failure->line - 1)), {}};
    mark.cursor.movePosition(QTextCursor::EndOfBlock, QTextCursor::KeepAnchor);
    mark.format.setBackground(faded(theme().bad, 0.2));
    if (failure->line > 0) marks << mark;
  }
  yaml_->setExtraSelections(marks);
  fit_form();
}

void JobEditor::fit_form() {
  scroller_->setMaximumHeight(grid_->hasHeightForWidth() ? grid_->totalHeightForWidth(width()) + 2
                                                         : grid_->totalSizeHint().height() + 2);
}

bool JobEditor::eventFilter(QObject* watched, QEvent* event) {
  if (watched == yaml_) {
    if (event->type() == QEvent::StyleChange) findChild<QSyntaxHighlighter*>()->rehighlight();
    return false;
  }
  if (event->type() == QEvent::LayoutRequest && watched == scroller_->widget()) fit_form();
  // A field that is being destroyed still has events.
  auto* box = qobject_cast<QComboBox*>(watched);
  if (box == nullptr) return false;
  // Scrolling the form must not change the job.
  if (event->type() == QEvent::Wheel && !box->hasFocus()) {
    event->ignore();
    return true;
  }
  if (event->type() != QEvent::KeyPress) return false;
  // The job has one undo stack, which a field's own would hide.
  const auto* key = static_cast<QKeyEvent*>(event);
  if (!key->matches(QKeySequence::Undo) && !key->matches(QKeySequence::Redo)) return false;
  box->lineEdit()->setModified(false);
  key->matches(QKeySequence::Undo) ? workspace_.document().undo() : workspace_.document().redo();
  return true;
}

}  // namespace meshwright::gui
