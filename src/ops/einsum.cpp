// Einsum, which becomes a MatMul for each operand after the first, between Transposes and Reshapes.
#include <cctype>

#include "ops/expression.h"
#include "ops/rules.h"
#include "ops/sizes.h"

namespace octavo {
namespace {

// A character for each axis. Those that an ellipsis stands for count up from 1, from its last axis on.
using Labels = std::string;
constexpr int kLongestEllipsis = 31;

struct Term {
  ValueId tensor;
  Labels labels;
};

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

// Those of `labels` that are, or are not, among `others`.
Labels filtered(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

Labels ellipsis(int length) {
  Labels labels;
  for (int label = length; label > 0; --label) labels += static_cast<char>(label);
  return labels;
}

Labels parse(std::string text, int ellipsis_length) {
  const size_t dots = text.find("...");
  if (dots != std::string::npos) text.erase(dots, 3);
  if (!std::ranges::all_of(text, [](unsigned char letter) { return std::isalpha(letter) != 0; }))
    invalid("its equation has the term " + quote(text));
  if (dots != std::string::npos)
    text.insert(dots, ellipsis(std::clamp(ellipsis_length, 0, kLongestEllipsis)));
  return text;
}

// An axis whose label comes again, and that other one, give way to a last axis along their diagonal.
Term on_diagonals(Import& node, Term term) {
  for (size_t first = 0; first < term.labels.size(); ++first) {
    const char label = term.labels[first];
    const size_t second = term.labels.find(label, first + 1);
    if (second == Labels::npos) continue;
    const int last = static_cast<int>(term.labels.size()) - 1;
    const Expr squares =
        Expr(node, term.tensor).moved(static_cast<int>(second), last).moved(static_cast<int>(first), last);
    const Expr side = squares.size(-1);
    const Expr diagonal =
        squares.reshaped_from(last - 1, {side * side}).gathered(squares.positions(-1) * (side + 1), -1);
    return on_diagonals(node, {diagonal.id(), term.labels.erase(second, 1).erase(first, 1) + label});
  }
  return term;
}

std::vector<Term> parse_operands(Import& node, const std::string& text) {
  if (std::ranges::count(text, ',') + 1 != std::ssize(node.inputs))
    invalid("its equation does not have a term for each input");
  std::vector<Term> terms;
  for (size_t start = 0; start <= text.size();) {
    const std::string term = text.substr(start, text.find(',', start) - start);
    const Value input = node.value(node.input(terms.size()));
    const Labels labels = parse(term, input.rank() + 3 - static_cast<int>(term.size()));
    if (std::ssize(labels) != input.rank()) invalid(quote(term) + " does not fit " + describe(input));
    terms.push_back({node.input(terms.size()), labels});
    start += term.size() + 1;
  }
  return terms;
}

// With no text, the ellipsis and then the letters that occur once, in their order.
Labels parse_result(const std::optional<std::string>& text, Labels all) {
  int longest = 0;
  while (longest < kLongestEllipsis && has(all, static_cast<char>(longest + 1))) ++longest;
  if (text) {
    const Labels labels = parse(*text, longest);
    for (const char label : labels)
      if (std::ranges::count(labels, label) > 1) invalid("its result has a letter twice");
    if (!filtered(labels, all, false).empty()) invalid("its result has a letter that no input has");
    return labels;
  }
  std::ranges::sort(all);
  Labels labels = ellipsis(longest);
  for (const char label : filtered(all, labels, false)) {
    if (std::ranges::count(all, label) == 1) labels += label;
  }
  return labels;
}

Extents axes_of(const Term& term, const Labels& labels) {
  Extents axes;
  for (const char label : labels) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
  return axes;
}

Term keeping(Import& node, const Term& term, const Labels& needed) {
  const Extents summed = axes_of(term, filtered(term.labels, needed, false));
  if (summed.empty()) return term;
  return {node.step("ReduceSum", {term.tensor, node.integers("axes", summed)}, {{{"keepdims", int64_t{0}}}}),
          filtered(term.labels, needed, true)};
}

std::vector<ValueId> sizes_of(Import& node, const Term& term, const Labels& labels) {
  std::vector<ValueId> sizes;
  for (const int64_t axis : axes_of(term, labels))
    sizes.push_back(size_along(node, term.tensor, static_cast<int>(axis)));
  return sizes;
}

// The tensor with the axes of `batch`, then one for all of `rows` and one for all of `columns`.
ValueId as_matrices(Import& node, const Term& term, const Labels& batch, const Labels& rows,
                    const Labels& columns) {
  const ValueId ordered = permute(node, term.tensor, axes_of(term, batch + rows + columns));
  if (rows.size() == 1 && columns.size() == 1) return ordered;
  std::vector<ValueId> sizes = sizes_of(node, term, batch);
  for (const Labels& group : {rows, columns}) {
    ValueId count = node.integers("one", {1});
    for (const ValueId size : sizes_of(node, term, group)) count = node.step("Mul", {count, size});
    sizes.push_back(count);
  }
  return reshape_to(node, ordered, sizes);
}

// Those that both have, unless it broadcasts in one: a sum along such an axis is a product of two sums.
Labels paired_labels(const Import& node, const Term& a, const Term& b) {
  Labels labels = filtered(a.labels, b.labels, true);
  std::erase_if(labels, [&](char label) {
    const auto is_one = [&](const Term& term) {
      return node.value(term.tensor).shape[term.labels.find(label)] == Dim(1);
    };
    return is_one(a) != is_one(b);
  });
  return labels;
}

Term multiply(Import& node, const Term& a, const Term& b, const Labels& needed) {
  const Labels shared = filtered(a.labels, b.labels, true);
  const Labels batch = filtered(shared, needed, true), summed = filtered(shared, needed, false);
  const Labels rows = filtered(a.labels, shared, false), columns = filtered(b.labels, shared, false);
  const ValueId product = node.main_step(
      "MatMul", {as_matrices(node, a, batch, rows, summed), as_matrices(node, b, batch, summed, columns)});
  const Labels labels = batch + rows + columns;
  if (rows.size() == 1 && columns.size() == 1) return {product, labels};
  std::vector<ValueId> sizes = sizes_of(node, {product, batch}, batch);
  std::ranges::copy(sizes_of(node, a, rows), std::back_inserter(sizes));
  std::ranges::copy(sizes_of(node, b, columns), std::back_inserter(sizes));
  return {reshape_to(node, product, sizes), labels};
}

void import_einsum(Import& node) {
  std::string equation = node.take_text("equation", "");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = parse_operands(node, equation.substr(0, arrow));
  const auto labels_from = [&](size_t first) {
    Labels labels;
    for (size_t i = first; i < terms.size(); ++i) labels += terms[i].labels;
    return labels;
  };
  const Labels result = parse_result(
      arrow == std::string::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)), labels_from(0));

  for (Term& term : terms) term = on_diagonals(node, term);
  Term sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    const Labels needed = result + labels_from(i + 1), kept = needed + paired_labels(node, sum, terms[i]);
    const Term left = keeping(node, sum, kept);
    sum = multiply(node, left, keeping(node, terms[i], kept), needed);
  }
  sum = keeping(node, sum, result);
  node.finish("Identity", {permute(node, sum.tensor, axes_of(sum, result))}, node.attributes);
}

}  // namespace

void define_einsum(Catalog& catalog) { catalog.push_back(spelled_out("Einsum", kAnyNumber, import_einsum)); }

}  // namespace octavo
