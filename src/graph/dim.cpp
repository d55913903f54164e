#include "graph/dim.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <numeric>

#include "base/check.h"
#include "base/limits.h"
#include "base/text.h"
#include "graph/found.h"
#include "graph/postfix.h"

namespace octavo {
namespace {

// What a polynomial cannot look into. Equal atoms have equal keys.
struct Atom {
  enum class Kind { kSymbol, kFloorDiv, kMin, kMax, kStretch };
  Kind kind;
  std::string name;
  Dim a, b;
  std::string key;
  bool never_negative;
  int depth = 0;  // Of the atoms within it.
};
using AtomPtr = std::shared_ptr<const Atom>;

// ONNX writes "to the end" as a huge number. No free size is this large.
constexpr int64_t kEndless = 2147483647;

[[noreturn]] void overflow() {
  refuse("a size does not fit 64 bits", "check the model's shapes and the inputs'");
}

// Each node can square a formula, or double its length.
void require_plain(bool within_limits) {
  if (!within_limits)
    refuse("a size's formula in the free dimensions is past the limit on its length or nesting",
           "fix the inputs' shapes with --shape");
}

int64_t add(int64_t a, int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

int64_t multiply(int64_t a, int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

int64_t divide_down(int64_t a, int64_t b) {
  if (b == 0) refuse("a size is divided by zero", "check the model's shapes and the inputs'");
  if (b == -1) return multiply(a, -1);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

struct PostfixOperation {
  std::string_view word;
  Dim (*apply)(const Dim&, const Dim&);
};
// The first ones stand in the order of Atom::Kind.
constexpr std::array<PostfixOperation, 6> kPostfixOperations{{
    {"/", [](const Dim& a, const Dim& b) { return floor_div(a, b); }},
    {"min", [](const Dim& a, const Dim& b) { return min_of(a, b); }},
    {"max", [](const Dim& a, const Dim& b) { return max_of(a, b); }},
    {"broadcast", stretched_size},
    {"+", [](const Dim& a, const Dim& b) { return a + b; }},
    {"*", [](const Dim& a, const Dim& b) { return a * b; }},
}};

bool by_key(const AtomPtr& a, const AtomPtr& b) { return a->key < b->key; }

}  // namespace

struct Dim::Term {
  int64_t coefficient;
  std::vector<AtomPtr> factors;  // Sorted by key.
};

struct Polynomial {
  using Term = Dim::Term;

  int64_t constant = 0;
  std::vector<Term> terms;

  static Polynomial of(const Dim& dim) {
    return {dim.constant_, dim.terms_ ? *dim.terms_ : std::vector<Term>{}};
  }

  static Dim from_atom(Atom atom) {
    if (atom.kind != Atom::Kind::kSymbol)
      atom.key = fmt::format("{}({},{})", static_cast<int>(atom.kind), key(atom.a), key(atom.b));
    atom.depth = 1 + std::max(depth(atom.a), depth(atom.b));
    require_plain(atom.depth <= limits::kFormulaDepth);
    return Polynomial{0, {{1, {std::make_shared<const Atom>(std::move(atom))}}}}.normalized();
  }

  static int depth(const Dim& dim) {
    int deepest = 0;
    for (const Term& term : of(dim).terms)
      for (const AtomPtr& atom : term.factors) deepest = std::max(deepest, atom->depth);
    return deepest;
  }

  static void check_length(const std::vector<Term>& terms) {
    size_t characters = 0;
    for (const Term& term : terms) {
      require_plain(term.factors.size() <= limits::kFormulaDegree);
      for (const AtomPtr& atom : term.factors) characters += atom->key.size();
    }
    require_plain(terms.size() <= limits::kFormulaTerms && characters <= limits::kFormulaCharacters);
  }

  static std::string key(const Dim& dim) {
    std::string result = std::to_string(dim.constant_);
    for (const Term& term : of(dim).terms) {
      result += "+" + std::to_string(term.coefficient);
      for (const AtomPtr& atom : term.factors) result += "*" + atom->key;
    }
    return result;
  }

  static bool before(const Term& a, const Term& b) {
    return std::ranges::lexicographical_compare(a.factors, b.factors, by_key);
  }

  Dim normalized() {
    std::ranges::sort(terms, before);
    std::vector<Term> merged;
    for (Term& term : terms) {
      if (term.factors.empty()) {
        constant = add(constant, term.coefficient);
      } else if (!merged.empty() && !before(merged.back(), term)) {
        merged.back().coefficient = add(merged.back().coefficient, term.coefficient);
      } else {
        merged.push_back(std::move(term));
      }
    }
    std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
    check_length(merged);
    Dim result(constant);
    if (!merged.empty()) result.terms_ = std::make_shared<const std::vector<Term>>(std::move(merged));
    return result;
  }

  // With the constant as a term of no factors.
  static std::vector<Term> all_terms(const Dim& dim) {
    std::vector<Term> terms = of(dim).terms;
    if (dim.constant_ != 0) terms.push_back({dim.constant_, {}});
    return terms;
  }

  // The sizes that stretched_size() has joined, by their keys.
  static void collect_stretched(const Dim& dim, std::map<std::string, Dim>& sizes) {
    const bool lone = dim.terms_ && dim.constant_ == 0 && dim.terms_->size() == 1 &&
                      dim.terms_->front().coefficient == 1 && dim.terms_->front().factors.size() == 1;
    const Atom* atom = lone ? dim.terms_->front().factors[0].get() : nullptr;
    if (atom == nullptr || atom->kind != Atom::Kind::kStretch) {
      sizes.emplace(key(dim), dim);
      return;
    }
    collect_stretched(atom->a, sizes);
    collect_stretched(atom->b, sizes);
  }

  // True if a <= b at all bindings.
  static bool at_most(const Dim& a, const Dim& b) {
    if (a.is_constant() && b.is_constant()) return a.constant_ <= b.constant_;
    const auto endless = [](const Dim& d) { return d.constant_ >= kEndless || d.constant_ <= -kEndless; };
    if (endless(a) || endless(b)) return a.constant_ <= b.constant_;
    return (b - a).never_negative();
  }
};

Dim Dim::symbol(const std::string& name) {
  return Polynomial::from_atom(
      {Atom::Kind::kSymbol, name, 0, 0, fmt::format("s{}:{}", name.size(), name), true});
}

int64_t Dim::value() const {
  if (terms_)
    refuse("the size " + printable(text()) + " must be fixed here", "fix the inputs' shapes with --shape");
  return constant_;
}

std::optional<std::string> Dim::symbol_name() const {
  if (!terms_ || constant_ != 0 || terms_->size() != 1) return {};
  const Term& term = terms_->front();
  if (term.coefficient != 1 || term.factors.size() != 1 || term.factors[0]->kind != Atom::Kind::kSymbol)
    return {};
  return term.factors[0]->name;
}

void Dim::collect_symbols(std::set<std::string>& names) const {
  if (!terms_) return;
  for (const Term& term : *terms_) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) names.insert(atom->name);
      atom->a.collect_symbols(names);
      atom->b.collect_symbols(names);
    }
  }
}

bool is_bound(const Dim& size, const Bindings& bindings) {
  std::set<std::string> names;
  size.collect_symbols(names);
  return std::ranges::all_of(names, [&](const std::string& name) { return bindings.contains(name); });
}

int64_t Dim::evaluate(const Bindings& bindings) const {
  if (!terms_) return constant_;
  const auto value_of = [&](const Atom& atom) {
    if (atom.kind == Atom::Kind::kSymbol) {
      const auto found = bindings.find(atom.name);
      if (found == bindings.end())
        refuse("nothing gives the size " + quote(atom.name), "fix the inputs' shapes with --shape");
      return found->second;
    }
    const int64_t a = atom.a.evaluate(bindings), b = atom.b.evaluate(bindings);
    if (atom.kind == Atom::Kind::kFloorDiv) return divide_down(a, b);
    if (atom.kind == Atom::Kind::kStretch) return a == 1 ? b : a;
    return atom.kind == Atom::Kind::kMin ? std::min(a, b) : std::max(a, b);
  };
  int64_t sum = constant_;
  for (const Term& term : *terms_) {
    int64_t value = term.coefficient;
    for (const AtomPtr& atom : term.factors) value = multiply(value, value_of(*atom));
    sum = add(sum, value);
  }
  return sum;
}

std::string Dim::text() const {
  const auto atom_text = [](const Atom& atom) {
    if (atom.kind == Atom::Kind::kSymbol) return atom.name;
    if (atom.kind == Atom::Kind::kStretch)
      return fmt::format("broadcast({}, {})", atom.a.text(), atom.b.text());
    if (atom.kind != Atom::Kind::kFloorDiv)
      return fmt::format("{}({}, {})", atom.kind == Atom::Kind::kMin ? "min" : "max", atom.a.text(),
                         atom.b.text());
    const auto operand = [](const Dim& d) {
      return d.is_constant() || d.symbol_name() ? d.text() : "(" + d.text() + ")";
    };
    return fmt::format("floor({}/{})", operand(atom.a), operand(atom.b));
  };
  std::string result;
  for (const Term& term : Polynomial::all_terms(*this)) {
    std::vector<std::string> parts;
    const std::string digits = std::to_string(term.coefficient).substr(term.coefficient < 0 ? 1 : 0);
    if (digits != "1" || term.factors.empty()) parts.push_back(digits);
    for (const AtomPtr& atom : term.factors) parts.push_back(atom_text(*atom));
    result += (term.coefficient < 0 ? "-" : result.empty() ? "" : "+") + join(parts, "*");
  }
  return result.empty() ? "0" : result;
}

bool Dim::never_negative() const {
  return std::ranges::all_of(Polynomial::all_terms(*this), [](const Term& term) {
    return term.coefficient >= 0 &&
           std::ranges::all_of(term.factors, [](const AtomPtr& atom) { return atom->never_negative; });
  });
}

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  if (!a.terms_ || !b.terms_ || a.terms_ == b.terms_) return a.terms_ == b.terms_;
  return std::ranges::equal(*a.terms_, *b.terms_, [](const Dim::Term& x, const Dim::Term& y) {
    return x.coefficient == y.coefficient && !Polynomial::before(x, y) && !Polynomial::before(y, x);
  });
}

Dim operator+(const Dim& a, const Dim& b) {
  if (!a.terms_ || !b.terms_) {
    Dim sum = a.terms_ ? a : b;
    sum.constant_ = add(a.constant_, b.constant_);
    return sum;
  }
  Polynomial sum{add(a.constant_, b.constant_), *a.terms_};
  sum.terms.insert(sum.terms.end(), b.terms_->begin(), b.terms_->end());
  return sum.normalized();
}

Dim operator-(const Dim& a, const Dim& b) { return a + b * -1; }

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return multiply(a.constant_, b.constant_);
  Polynomial result;
  for (const Dim::Term& x : Polynomial::all_terms(a)) {
    for (const Dim::Term& y : Polynomial::all_terms(b)) {
      require_plain(result.terms.size() < 16 * limits::kFormulaTerms);
      Dim::Term& term = result.terms.emplace_back(Dim::Term{multiply(x.coefficient, y.coefficient), {}});
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors), by_key);
    }
  }
  return result.normalized();
}

int64_t Dim::common_factor() const {
  int64_t factor = 0;
  for (const Term& term : Polynomial::all_terms(*this)) factor = std::gcd(factor, term.coefficient);
  return factor;
}

// Long division, leading terms first. The order is by degree, so each step makes progress.
std::optional<Dim> exact_div(const Dim& a, const Dim& b) {
  if (b == 0) return {};
  const auto leading = [](const Dim& dim) {
    return std::ranges::max(Polynomial::all_terms(dim), [](const Dim::Term& x, const Dim::Term& y) {
      return x.factors.size() != y.factors.size() ? x.factors.size() < y.factors.size()
                                                  : Polynomial::before(x, y);
    });
  };
  const Dim::Term divisor = leading(b);
  Dim quotient, rest = a;
  while (rest != 0) {
    const Dim::Term top = leading(rest);
    Dim::Term part{divide_down(top.coefficient, divisor.coefficient), {}};
    if (multiply(part.coefficient, divisor.coefficient) != top.coefficient) return {};
    if (!std::ranges::includes(top.factors, divisor.factors, by_key)) return {};
    std::ranges::set_difference(top.factors, divisor.factors, std::back_inserter(part.factors), by_key);
    const Dim step = Polynomial{0, {part}}.normalized();
    quotient = quotient + step;
    rest = rest - step * b;
  }
  return quotient;
}

Dim floor_div(const Dim& a, const Dim& b) {
  if (b.is_constant() && (a.is_constant() || b == 0)) return divide_down(a.constant_, b.constant_);
  if (auto quotient = exact_div(a, b)) return *quotient;
  if (!b.is_constant())
    return Polynomial::from_atom(
        {Atom::Kind::kFloorDiv, "", a, b, "", a.never_negative() && b.never_negative()});
  const int64_t divisor = b.constant_;
  if (divisor < 0) return floor_div(a * -1, b * -1);

  // Whole multiples of the divisor move outside.
  Polynomial whole{divide_down(a.constant_, divisor), {}},
      rest{a.constant_ % divisor + (a.constant_ % divisor < 0 ? divisor : 0), {}};
  int64_t common = divisor;
  for (const Dim::Term& term : *a.terms_) {
    if (term.coefficient % divisor == 0) {
      whole.terms.push_back({term.coefficient / divisor, term.factors});
    } else {
      rest.terms.push_back(term);
      common = std::gcd(common, term.coefficient % divisor);
    }
  }
  if (rest.terms.empty()) return whole.normalized();
  if (common > 1) {
    rest.constant /= common;
    for (Dim::Term& term : rest.terms) term.coefficient /= common;
    return whole.normalized() + floor_div(rest.normalized(), divisor / common);
  }
  // floor((floor(x / m) + r) / d) = floor((x + r m) / (m d)) keeps a chain of strided layers flat.
  if (rest.terms.size() == 1 && rest.terms[0].coefficient == 1 && rest.terms[0].factors.size() == 1) {
    const Atom& inner = *rest.terms[0].factors[0];
    if (inner.kind == Atom::Kind::kFloorDiv && inner.b.is_constant() && inner.b.constant_ < kEndless)
      return whole.normalized() + floor_div(inner.a + inner.b * rest.constant, inner.b * b);
  }
  const Dim numerator = rest.normalized();
  return whole.normalized() +
         Polynomial::from_atom({Atom::Kind::kFloorDiv, "", numerator, b, "", numerator.never_negative()});
}

Dim min_of(const Dim& a, const Dim& b) {
  if (Polynomial::at_most(a, b)) return a;
  if (Polynomial::at_most(b, a)) return b;
  if (Polynomial::key(b) < Polynomial::key(a)) return min_of(b, a);
  return Polynomial::from_atom({Atom::Kind::kMin, "", a, b, "", a.never_negative() && b.never_negative()});
}

Dim max_of(const Dim& a, const Dim& b) {
  if (Polynomial::at_most(a, b)) return b;
  if (Polynomial::at_most(b, a)) return a;
  if (Polynomial::key(b) < Polynomial::key(a)) return max_of(b, a);
  return Polynomial::from_atom({Atom::Kind::kMax, "", a, b, "", a.never_negative() || b.never_negative()});
}

Dim stretched_size(const Dim& a, const Dim& b) {
  std::map<std::string, Dim> sizes;
  Polynomial::collect_stretched(a, sizes);
  Polynomial::collect_stretched(b, sizes);
  Dim joined = 1;
  for (const auto& [key, size] : sizes)
    joined = joined == 1 ? size : Polynomial::from_atom({Atom::Kind::kStretch, "", joined, size, "", true});
  return joined;
}

std::vector<std::string> to_postfix(const Dim& size) {
  const Polynomial polynomial = Polynomial::of(size);
  std::vector<std::string> words{std::to_string(polynomial.constant)};
  for (const Dim::Term& term : polynomial.terms) {
    words.push_back(std::to_string(term.coefficient));
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::kSymbol) {
        words.push_back("$" + atom->name);
      } else {
        for (const Dim& operand : {atom->a, atom->b})
          std::ranges::move(to_postfix(operand), std::back_inserter(words));
        words.emplace_back(kPostfixOperations[static_cast<size_t>(atom->kind) - 1].word);
      }
      words.emplace_back("*");
    }
    words.emplace_back("+");
  }
  return words;
}

std::optional<Dim> from_postfix(const std::vector<std::string>& words) {
  std::vector<Dim> stack;
  for (const std::string& word : words) {
    const auto* operation = std::ranges::find(kPostfixOperations, word, &PostfixOperation::word);
    if (operation != kPostfixOperations.end()) {
      if (stack.size() < 2) return {};
      const Dim right = std::move(stack.back());
      stack.pop_back();
      stack.back() = operation->apply(stack.back(), right);
    } else if (word.starts_with('$')) {
      stack.push_back(Dim::symbol(word.substr(1)));
    } else {
      int64_t number = 0;
      const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
      if (error != std::errc() || end != word.data() + word.size()) return {};
      stack.emplace_back(number);
    }
  }
  return stack.size() == 1 ? std::optional(stack[0]) : std::nullopt;
}

Shape to_shape(const Extents& extents) { return {extents.begin(), extents.end()}; }

bool is_constant(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Extents evaluate(const Shape& shape, const Bindings& bindings) {
  Extents extents(shape.size());
  std::ranges::transform(shape, extents.begin(), [&](const Dim& dim) { return dim.evaluate(bindings); });
  return extents;
}

Dim product(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies<>());
}

std::string shape_text(const Shape& shape) {
  std::vector<std::string> parts(shape.size());
  std::ranges::transform(shape, parts.begin(), &Dim::text);
  return "[" + printable(join(parts, ", ")) + "]";
}

}  // namespace octavo
