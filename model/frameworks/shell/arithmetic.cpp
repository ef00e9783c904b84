#include "model/frameworks/shell/arithmetic.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <utility>

#include "model/base/limits.h"
#include "model/base/text.h"

namespace meshwright::exchange {
namespace {

/// What is not known is NaN.
struct Arithmetic {
  std::string_view rest;
  const std::function<std::string(const std::string&)>& value_of;

  bool skip(std::string_view sign) {
    rest = trim(rest);
    if (!rest.starts_with(sign)) return false;
    rest.remove_prefix(sign.size());
    return true;
  }

  double comparison(int depth) {
    const double left = sum(depth);
    for (const std::string_view sign : {"==", "!=", "<=", ">=", "<", ">"}) {
      if (!skip(sign)) continue;
      const double right = sum(depth);
      if (std::isunordered(left, right)) return NAN;
      const char order = left < right ? '<' : left > right ? '>' : '=';
      return (sign == "!=" ? order != '=' : sign.find(order) != std::string_view::npos) ? 1 : 0;
    }
    return left;
  }
  double sum(int depth) {
    for (double total = product(depth);;) {
      const bool adds = skip("+");
      if (!adds && !skip("-")) return total;
      total += (adds ? 1 : -1) * product(depth);
    }
  }
  double product(int depth) {
    for (double total = power(depth);;) {
      if (skip("*")) {
        total *= power(depth);
      } else if (skip("/")) {
        total = std::trunc(total / power(depth));
      } else if (skip("%")) {
        total = std::fmod(total, power(depth));
      } else {
        return total;
      }
    }
  }
  double power(int depth) {
    if (depth > limits::kNesting) return NAN;
    const double base = operand(depth);
    return skip("**") ? std::pow(base, power(depth + 1)) : base;
  }
  double operand(int depth) {
    if (skip("-")) return -power(depth + 1);
    if (skip("(")) {
      const double inner = comparison(depth + 1);
      return skip(")") ? inner : NAN;
    }
    const std::string name(leading_name(rest));
    rest.remove_prefix(name.size());
    return parse_number(trim(value_of(name))).value_or(NAN);
  }
};

}  // namespace

std::string_view leading_name(std::string_view text) {
  const auto in_name = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  return text.substr(0, std::find_if_not(text.begin(), text.end(), in_name) - text.begin());
}

std::optional<double> evaluate_arithmetic(std::string text,
                                          const std::function<std::string(const std::string&)>& value_of) {
  std::erase_if(text, [](char letter) { return letter == '{' || letter == '}'; });
  for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at + 1)) {
    if (std::isdigit(static_cast<unsigned char>(text[at + 1])) != 0) return std::nullopt;  // an argument
  }
  std::erase(text, '$');
  Arithmetic arithmetic{text, value_of};
  const double result = arithmetic.comparison(0);
  return trim(arithmetic.rest).empty() && std::abs(result) < 1e15 ? std::optional(result) : std::nullopt;
}

}  // namespace meshwright::exchange
