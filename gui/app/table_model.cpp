#include "gui/app/table_model.h"

#include <QHeaderView>
#include <QTableView>
#include <algorithm>

#include "gui/app/strings.h"

namespace meshwright::gui {

TableModel::TableModel(std::vector<Column> columns, QObject* parent)
    : QAbstractTableModel(parent), columns_(std::move(columns)) {}

void TableModel::show(const std::function<int()>& change, const std::function<bool(int)>& passes) {
  beginResetModel();
  items_.clear();
  for (int item = 0, count = change(); item < count; ++item) {
    if (!passes || passes(item)) items_.push_back(item);
  }
  order_items();
  endResetModel();
}

int TableModel::row_of(int item) const {
  const auto found = std::find(items_.begin(), items_.end(), item);
  return found == items_.end() ? -1 : static_cast<int>(found - items_.begin());
}

int TableModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(items_.size());
}

int TableModel::columnCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(columns_.size());
}

QVariant TableModel::alignment(int column) const {
  return ((columns_[column].number ? Qt::AlignRight : Qt::AlignLeft) | Qt::AlignVCenter).toInt();
}

QVariant TableModel::data(const QModelIndex& index, int role) const {
  if (!index.isValid()) return {};
  if (role == Qt::TextAlignmentRole) return alignment(index.column());
  if (role != Qt::DisplayRole && role != Qt::ToolTipRole) return {};
  const std::string text = columns_[index.column()].text(items_[index.row()]);
  return role == Qt::DisplayRole ? qt(text) : as_tooltip(text);
}

QVariant TableModel::headerData(int section, Qt::Orientation orientation, int role) const {
  if (orientation != Qt::Horizontal || section < 0 || section >= std::ssize(columns_)) return {};
  if (role == Qt::TextAlignmentRole) return alignment(section);
  return role == Qt::DisplayRole ? qt(columns_[section].title) : QVariant();
}

void TableModel::sort(int column, Qt::SortOrder order) {
  Q_EMIT layoutAboutToBeChanged();
  const std::vector<int> before = items_;
  sort_column_ = column;
  sort_order_ = order;
  order_items();
  for (const QModelIndex& old : persistentIndexList())
    changePersistentIndex(old, index(row_of(before[old.row()]), old.column()));
  Q_EMIT layoutChanged();
}

void TableModel::order_items() {
  if (sort_column_ < 0) return;
  const Column& column = columns_[sort_column_];
  std::vector<std::tuple<double, std::string, int>> keyed;
  for (const int item : items_)
    keyed.emplace_back(column.number ? column.number(item) : 0, column.number ? "" : column.text(item), item);
  std::sort(keyed.begin(), keyed.end());
  if (sort_order_ == Qt::DescendingOrder) std::reverse(keyed.begin(), keyed.end());
  for (std::size_t row = 0; row < keyed.size(); ++row) items_[row] = std::get<int>(keyed[row]);
}

QTableView* make_table(TableModel* model, const QString& name, const std::vector<int>& widths) {
  auto* table = new QTableView;
  table->setObjectName(name);
  table->setAccessibleName(name);
  table->setModel(model);
  table->setShowGrid(false);
  table->setWordWrap(false);
  table->setTabKeyNavigation(false);
  table->setSelectionBehavior(QAbstractItemView::SelectRows);
  table->verticalHeader()->hide();
  table->verticalHeader()->setDefaultSectionSize(25);
  table->horizontalHeader()->setHighlightSections(false);
  table->horizontalHeader()->setStretchLastSection(true);
  table->horizontalHeader()->setSortIndicator(-1, Qt::AscendingOrder);
  table->setSortingEnabled(true);
  for (int column = 0; column < std::ssize(widths); ++column) table->setColumnWidth(column, widths[column]);
  return table;
}

}  // namespace meshwright::gui
