#pragma once

#include <QWidget>
#include <map>
#include <vector>

#include "gui/app/workspace.h"

class QCheckBox;
class QGridLayout;
class QLabel;
class QPlainTextEdit;
class QScrollArea;

namespace meshwright::gui {

/// A form above the YAML. Both edit the workspace's one document, so they cannot disagree.
class JobEditor : public QWidget {
 public:
  explicit JobEditor(Workspace& workspace);

 private:
  struct Control {
    FormField field;
    QLabel* caption;
    QWidget* input;
    int row = 0;
  };

  void build_form();
  /// Shows the fields that apply, in full rows.
  void arrange_form();
  QWidget* make_input(const FormField& field);
  void assign(const FormField& field, const QString& text);
  void show_job();
  /// Greys in the values that the plan took for keys that the job leaves out.
  void show_defaults();
  void show_failure();
  /// Gives the form the height that it needs, and the text the rest.
  void fit_form();
  const Control* control_for(const std::string& key) const;
  bool eventFilter(QObject* watched, QEvent* event) override;

  Workspace& workspace_;
  QScrollArea* scroller_;
  QGridLayout* grid_ = nullptr;
  QCheckBox* more_ = nullptr;
  QPlainTextEdit* yaml_;
  QLabel* field_error_ = nullptr;
  QLabel* text_error_;
  std::map<std::string, QLabel*> sections_;
  std::vector<Control> controls_;
};

}  // namespace meshwright::gui
