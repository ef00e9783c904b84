#include "report/figures.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "model/base/table.h"
#include "model/base/text.h"
#include "model/base/units.h"

namespace meshwright::report {
namespace {

constexpr std::pair<std::string_view, std::string_view> kNames[] = {{"mfu", "MFU"},
                                                                    {"tflops_per_gpu", "TFLOP/s per GPU"},
                                                                    {"bubble", "bubble of the busiest rank"},
                                                                    {"gpu_hours", "GPU hours"},
                                                                    {"peak_bytes", "reserved memory"},
                                                                    {"spare_bytes", "memory to spare"},
                                                                    {"recv_bytes", "bytes received"}};

struct Figure {
  std::string name;
  std::string text;
  double number = 0;
};

Figure figure_of(std::string key, const Value& value) {
  const auto without = [&](std::string_view ending) {
    if (!key.ends_with(ending)) return false;
    key.resize(key.size() - ending.size());
    return true;
  };
  const double number = value.number();
  std::string text;
  if (!value.is_number()) {
    text = value.flag() ? "yes" : "no";
  } else if (without("_per_s")) {
    key += " per second";
    text = format_count(std::llround(number));
  } else if (without("_s")) {
    text = format_seconds(number);
  } else if (key.ends_with("bw")) {
    text = format_bytes_per_second(number);
  } else if (key.ends_with("bytes")) {
    text = format_bytes(std::llround(number));
  } else if (key == "mfu" || key == "bubble" || key == "goodput") {
    text = fmt::format("{:.1f}%", number * 100);
  } else {
    text = std::abs(number) >= 1000 ? format_count(std::llround(number)) : fmt::format("{:.4g}", number);
  }
  for (const auto& [known, name] : kNames) {
    if (key == known) key = name;
  }
  std::replace(key.begin(), key.end(), '_', ' ');
  return {printable(key), text, number};
}

std::vector<Figure> figures_of(const Value& summary) {
  std::vector<Figure> figures;
  for (std::size_t i = 0; i < summary.keys().size(); ++i) {
    const std::string& key = summary.keys()[i];
    const Value& value = summary.items()[i];
    if (key == "wall_s" || key.ends_with("_id")) continue;
    if (value.is_number() || value.type() == Value::Type::kBool) figures.push_back(figure_of(key, value));
    if (value["goodput"].is_number()) figures.push_back(figure_of("goodput", value["goodput"]));
    for (std::size_t part = 0; key == "breakdown" && part < value.keys().size(); ++part) {
      const std::string& name = value.keys()[part];
      figures.push_back(figure_of("step: " + part_of_step(name) + "_s", value.items()[part]));
    }
  }
  return figures;
}

}  // namespace

std::string part_of_step(const std::string& name) {
  if (name == "compute" || name == "optimizer") return name;
  if (name == "bubble") return "bubble and other waiting";
  if (name == "framework") return "waiting for the framework";
  return name == "host" ? "exposed host transfers" : fmt::format("exposed {} communication", printable(name));
}

std::string figure_text(const std::string& key, const Value& value) { return figure_of(key, value).text; }

std::string figure_table(const Value& summary) {
  std::vector<std::vector<std::string>> rows;
  for (const Figure& figure : figures_of(summary)) rows.push_back({figure.name, figure.text});
  return format_table(rows, "lr");
}

std::string figures_side_by_side(const std::string& first_name, const Value& first, const std::string& second_name,
                                 const Value& second) {
  std::vector<std::vector<std::string>> rows{{"", first_name, second_name, "change"}};
  const std::vector<Figure> others = figures_of(second);
  for (const Figure& figure : figures_of(first)) {
    const auto other =
        std::find_if(others.begin(), others.end(), [&](const Figure& f) { return f.name == figure.name; });
    if (other != others.end())
      rows.push_back({figure.name, figure.text, other->text, format_change(figure.number, other->number)});
  }
  return format_table(rows, "lrrr");
}

}  // namespace meshwright::report
