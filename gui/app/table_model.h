#pragma once

#include <QAbstractTableModel>
#include <functional>
#include <string>
#include <vector>

class QTableView;

namespace meshwright::gui {

/// A table over items that live elsewhere, known by their index. It sorts and filters, and formats only what shows.
class TableModel : public QAbstractTableModel {
 public:
  struct Column {
    std::string title;
    std::function<std::string(int item)> text;
    /// With this, the column sorts by number and aligns right.
    std::function<double(int item)> number;
  };

  TableModel(std::vector<Column> columns, QObject* parent);

  /// Shows the items below `count` that pass. `change` may replace the items first.
  void show(const std::function<int()>& change, const std::function<bool(int item)>& passes = nullptr);
  int item_at(int row) const { return items_[row]; }
  /// -1 if it is not shown.
  int row_of(int item) const;

  int rowCount(const QModelIndex& parent) const override;
  int columnCount(const QModelIndex& parent) const override;
  QVariant data(const QModelIndex& index, int role) const override;
  QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
  void sort(int column, Qt::SortOrder order) override;

 private:
  void order_items();
  QVariant alignment(int column) const;

  std::vector<Column> columns_;
  std::vector<int> items_;
  int sort_column_ = -1;
  Qt::SortOrder sort_order_ = Qt::AscendingOrder;
};

/// Sortable, and selected by rows.
QTableView* make_table(TableModel* model, const QString& name, const std::vector<int>& widths);

}  // namespace meshwright::gui
