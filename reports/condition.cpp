#include "reports/condition.h"

#include <bitset>
#include <boost/dynamic_bitset.hpp>
#include <set>
#include <unordered_map>

namespace rankcheck {
namespace {

struct Point {
  int64_t world;
  int64_t rows;
  /// The product of the other dims.
  int64_t cols;
  int64_t numel;
  bool empty_shard;
  const Grid::Cell* cell;
};

struct Term {
  std::string text;
  std::function<bool(const Point&)> holds;
};

struct Variable {
  const char* name;
  int64_t Point::*member;
};

constexpr size_t most_terms = 192;

/// The vocabulary. Of two expressions with as many terms, the one with earlier terms is preferred.
class Vocabulary {
 public:
  Vocabulary(std::optional<int64_t> block, const std::vector<Point>& points,
             const std::vector<const Point*>& failing) {
    constexpr Variable rows{"rows", &Point::rows};
    constexpr Variable cols{"cols", &Point::cols};
    std::vector<Variable> sizes = {rows, cols, {"numel", &Point::numel}};
    // A size that is always 1, as `cols` of a vector is, would only stand in for that number.
    std::erase_if(sizes, [&](const Variable& size) {
      return std::ranges::count(points, 1, size.member) == std::ssize(points);
    });
    for (const auto& [name, size] : sizes) {
      add_test(fmt::format("{} % world", name), "0",
               [size = size](const Point& at) { return at.*size % at.world == 0; });
    }
    terms.push_back({"empty_shard", [](const Point& at) { return at.empty_shard; }});
    terms.push_back({"!empty_shard", [](const Point& at) { return !at.empty_shard; }});
    add_bound({"world", &Point::world}, "1", [](const Point&) { return 1; });
    for (const Variable& size : sizes) {
      add_bound(size, "world", [](const Point& at) { return at.world; });
      add_bound(size, "1", [](const Point&) { return 1; });
      if (block) add_block_terms(size, *block);
    }
    for (const auto& [name, size] : sizes) {
      add_test(fmt::format("({} + 1) % world", name), "0",
               [size = size](const Point& at) { return (at.*size + 1) % at.world == 0; });
    }
    // Of all constants, only the edges of the failing region can bound it.
    for (const Variable& variable : {Variable{"world", &Point::world}, rows, cols}) {
      const auto [least, most] =
          std::minmax_element(failing.begin(), failing.end(), [&](const Point* a, const Point* b) {
            return a->*variable.member < b->*variable.member;
          });
      for (const int64_t edge : {(*least)->*variable.member, (*most)->*variable.member}) {
        add_bound(variable, fmt::to_string(edge), [edge](const Point&) { return edge; });
      }
    }
    invariant(terms.size() <= most_terms, "the vocabulary is small");
  }

  std::vector<Term> terms;

 private:
  void add_pair(std::string text, std::string opposite,
                const std::function<bool(const Point&)>& holds) {
    terms.push_back({std::move(opposite), std::not_fn(holds)});
    terms.push_back({std::move(text), holds});
  }

  void add_test(const std::string& left, const std::string& right,
                const std::function<bool(const Point&)>& equal) {
    add_pair(left + " == " + right, left + " != " + right, equal);
  }

  void add_bound(const Variable& variable, const std::string& bound,
                 const std::function<int64_t(const Point&)>& value) {
    const auto text = [&](const char* relation) {
      return fmt::format("{} {} {}", variable.name, relation, bound);
    };
    const auto member = variable.member;
    add_pair(text("<="), text(">"), [=](const Point& at) { return at.*member <= value(at); });
    add_pair(text(">="), text("<"), [=](const Point& at) { return at.*member >= value(at); });
    add_test(variable.name, bound, [=](const Point& at) { return at.*member == value(at); });
  }

  void add_block_terms(const Variable& variable, int64_t block) {
    const auto [name, size] = variable;
    add_test(fmt::format("{} % block", name), "0",
             [=, size = size](const Point& at) { return at.*size % block == 0; });
    add_test(fmt::format("{} % (world * block)", name), "0", [=, size = size](const Point& at) {
      return at.*size % block == 0 && at.*size / block % at.world == 0;
    });
    add_test(
        fmt::format("({} + world - 1) / world % block", name), "0",
        [=, size = size](const Point& at) { return ceil_divide(at.*size, at.world) % block == 0; });
    add_bound(variable, "block", [block](const Point&) { return block; });
  }
};

using Truth = boost::dynamic_bitset<>;

struct Formula {
  std::string text;
  Truth truth;
  /// `&`, `|`, or 0 for a single term.
  char joint = 0;
  /// Mostly the number of terms; their places in the vocabulary break ties.
  size_t cost;
};

Formula join(const Formula& a, char joint, const Formula& b) {
  const auto part = [joint](const Formula& of) {
    return of.joint == 0 || of.joint == joint ? of.text : "(" + of.text + ")";
  };
  return {fmt::format("{0} {1}{1} {2}", part(a), joint, part(b)),
          joint == '&' ? a.truth & b.truth : a.truth | b.truth, joint, a.cost + b.cost};
}

/// Every distinct truth table of one or two terms, cheapest first.
std::vector<Formula> small_formulas(std::vector<Formula> formulas) {
  const auto keep_cheapest = [&] {
    std::stable_sort(formulas.begin(), formulas.end(),
                     [](const Formula& a, const Formula& b) { return a.cost < b.cost; });
    std::set<Truth> seen;
    std::erase_if(formulas,
                  [&](const Formula& formula) { return !seen.insert(formula.truth).second; });
  };
  keep_cheapest();
  for (size_t first = 0, singles = formulas.size(); first < singles; ++first) {
    for (size_t second = first + 1; second < singles; ++second) {
      for (const char joint : {'&', '|'})
        formulas.push_back(join(formulas[first], joint, formulas[second]));
    }
  }
  keep_cheapest();
  return formulas;
}

/// Both sides of an `&&` hold wherever the target does, and must between them exclude the rest. For
/// `||` the same is true of the complements.
std::optional<Formula> cheapest_fit(const std::vector<Formula>& formulas, const Truth& target) {
  std::optional<Formula> best;
  for (const Formula& formula : formulas) {
    if (formula.truth == target) return formula;
  }
  for (const char joint : {'&', '|'}) {
    std::vector<std::pair<const Formula*, Truth>> sides;
    for (const Formula& formula : formulas) {
      const bool usable =
          joint == '&' ? target.is_subset_of(formula.truth) : formula.truth.is_subset_of(target);
      if (usable) sides.emplace_back(&formula, formula.truth ^ target);
    }
    for (auto a = sides.begin(); a != sides.end(); ++a) {
      for (auto b = a + 1;
           b != sides.end() && !(best && a->first->cost + b->first->cost >= best->cost); ++b) {
        if (!a->second.intersects(b->second)) best = join(*a->first, joint, *b->first);
      }
    }
  }
  return best;
}

/// Empty if nothing fits.
std::string fit(const std::vector<Point>& points, std::optional<int64_t> block,
                const std::function<bool(const Grid::Cell&)>& fails) {
  constexpr size_t cost_per_term = 4 * most_terms;
  std::vector<const Point*> failing;
  for (const Point& point : points) {
    if (fails(*point.cell)) failing.push_back(&point);
  }
  if (failing.empty() || failing.size() == points.size()) return failing.empty() ? "0" : "1";
  const std::vector<Term> terms = Vocabulary(block, points, failing).terms;
  // Cells that no term tells apart count once, which leaves a few hundred of any grid.
  std::unordered_map<std::bitset<most_terms>, bool> classes;
  for (const Point& point : points) {
    std::bitset<most_terms> signature;
    for (size_t i = 0; i < terms.size(); ++i) signature[i] = terms[i].holds(point);
    if (classes.emplace(signature, fails(*point.cell)).first->second != fails(*point.cell))
      return "";
  }
  std::vector<Formula> singles;
  for (size_t i = 0; i < terms.size(); ++i)
    singles.push_back({terms[i].text, {}, 0, cost_per_term + i});
  Truth target;
  for (const auto& [signature, failed] : classes) {
    target.push_back(failed);
    for (size_t i = 0; i < terms.size(); ++i) singles[i].truth.push_back(signature[i]);
  }
  const std::optional<Formula> best = cheapest_fit(small_formulas(std::move(singles)), target);
  return best ? best->text : "";
}

}  // namespace

void fit_conditions(Report& report) {
  Grid& grid = report.grid;
  const Grid::Sweep& sweep = grid.sweep.value();
  std::vector<Point> points;
  std::set<std::string> ids;
  for (const auto& [place, cell] : grid.cells) {
    const Shape shape = sweep.shape_at(place.first, place.second);
    points.push_back({place.first, shape.empty() ? 1 : shape[0],
                      count_elements(shape, 1, shape.size()), count_elements(shape),
                      cell.empty_shard, &cell});
    ids.insert(cell.failing_ids.begin(), cell.failing_ids.end());
  }
  grid.condition = fit(points, sweep.block, [](const Grid::Cell& cell) { return cell.failed > 0; });
  for (auto& [key, entry] : report.entries) {
    const std::string& id = key.first;
    if (!ids.contains(id)) continue;
    entry.condition =
        ids.size() == 1 ? *grid.condition : fit(points, sweep.block, [&](const Grid::Cell& cell) {
          return cell.failing_ids.contains(id);
        });
  }
}

}  // namespace rankcheck
