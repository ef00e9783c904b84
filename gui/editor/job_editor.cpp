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

#include "gui/app/strings.h"
#include "gui/paint/theme.h"
#include "model/nn/network.h"

namespace meshwright::gui {
namespace {

constexpr std::string_view kPreset = ".preset", kPlacements = ".placements";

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

/// `cluster: dgx-h100` stands for `cluster.preset`, and stays that short where it can.
std::string shortest_key(const Value& job, const std::string& key) {
  const std::string parent = key.substr(0, key.find('.'));
  return (key.ends_with(kPreset) || key.ends_with(kPlacements)) && !job[parent].is_map() ? parent : key;
}

/// Nothing for a model that cannot be read: its error comes with the analysis.
std::optional<bool> has_experts(const Value& model) {
  try {
    return read_network(Field(model, "model")).experts() > 0;
  } catch (const InputError&) {
    return std::nullopt;
  }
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
  build_form("");
  connect(&workspace, &Workspace::parsed, this, [this] { show_job(); });
  connect(&workspace, &Workspace::progressed, this, [this] { show_failure(); });
}

void JobEditor::build_form(const std::string& kind) {
  form_kind_ = kind;
  controls_.clear();
  auto* form = new QWidget;
  form->setObjectName("form");
  grid_ = new QGridLayout(form);
  grid_->setContentsMargins(12, 4, 12, 12);
  grid_->setHorizontalSpacing(8);
  grid_->setVerticalSpacing(2);
  for (int column = 0; column < kFormColumns; ++column) grid_->setColumnStretch(column, 1);
  for (const FormField& field : form_fields(kind)) {
    QWidget* input = make_input(field);
    input->setParent(form);
    input->setObjectName(qt(field.key));
    input->setAccessibleName(qt(field.caption));
    input->setToolTip(as_tooltip(field.help));
    input->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Fixed);
    QLabel* caption = make_label("caption", field.is_flag ? "" : qt(field.caption));
    caption->setContentsMargins(1, 5, 0, 0);
    caption->setParent(form);
    controls_.push_back({field, caption, input});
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
  const FormContext context{workspace_.job(), has_experts_, more_->isChecked()};
  std::vector<Control*> shown;
  bool has_conditions = false;
  for (Control& control : controls_) {
    const FormField& field = control.field;
    // A field must not vanish under the hand that has just emptied it.
    const bool shows = field.applies == nullptr || field.applies(context) ||
                       !value_at(context.job, field.key).is_null() || control.input->hasFocus();
    for (QWidget* widget : {static_cast<QWidget*>(control.caption), control.input}) {
      grid_->removeWidget(widget);
      widget->setVisible(shows);
    }
    if (shows) shown.push_back(&control);
    has_conditions = has_conditions || field.applies != nullptr;
  }
  // Three rows of the grid for each of the form: captions, inputs, and room for an error.
  int row = 0, column = 0;
  for (std::size_t at = 0; at < shown.size(); ++at) {
    Control& control = *shown[at];
    const bool ends_row =
        at + 1 == shown.size() || column + control.field.columns + shown[at + 1]->field.columns > kFormColumns;
    const int span = ends_row ? kFormColumns - column : control.field.columns;
    control.row = row;
    grid_->addWidget(control.caption, row, column, 1, span);
    grid_->addWidget(control.input, row + 1, column, 1, span);
    column = ends_row ? 0 : column + span;
    if (ends_row) row += 3;
  }
  grid_->removeWidget(more_);
  grid_->addWidget(more_, row, 0, 1, kFormColumns);
  more_->setVisible(has_conditions);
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
  const std::string parent = field.key.substr(0, field.key.find('.'));
  // A model that is given by its keys has no preset to lay them over: a name replaces it.
  const bool replaces =
      field.key.ends_with(kPreset) && !workspace_.job()[parent].contains("preset") && parent == "model";
  workspace_.assign({(replaces ? parent : shortest_key(workspace_.job(), field.key)) + "=" + text.toStdString()});
}

void JobEditor::show_job() {
  const Value& job = workspace_.job();
  const std::string kind =
      workspace_.kind() == "reshard" && job["src"].contains("layout") ? "model reshard" : workspace_.kind();
  if (kind == "train" && job["model"] != model_) {
    model_ = job["model"];
    has_experts_ = has_experts(model_).value_or(has_experts_);
  }
  kind == form_kind_ ? arrange_form() : build_form(kind);
  for (const auto& [field, caption, input, row] : controls_) {
    const Value& value = value_at(job, field.key);
    if (auto* flag = qobject_cast<QCheckBox*>(input)) flag->setChecked(value.flag());
    auto* box = qobject_cast<QComboBox*>(input);
    if (box == nullptr || (box->hasFocus() && box->lineEdit()->isModified())) continue;
    const QString text = qt(inline_yaml(value));
    box->setCurrentIndex(box->findText(text));
    box->setEditText(text);
    box->lineEdit()->setCursorPosition(0);
    if (field.key == "model.preset") box->lineEdit()->setPlaceholderText(job["model"].is_map() ? "see the YAML" : "");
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
  scroller_->setMaximumHeight(grid_->hasHeightForWidth() ? grid_->totalHeightForWidth(width())
                                                         : grid_->totalSizeHint().height());
}

bool JobEditor::eventFilter(QObject* watched, QEvent* event) {
  if (watched == yaml_) {
    if (event->type() == QEvent::StyleChange) findChild<QSyntaxHighlighter*>()->rehighlight();
    return false;
  }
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
