#include "properties/collective/order_dependence.h"

#include <cmath>
#include <numeric>

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "properties/judge/compare.h"
#include "properties/judge/tree_results.h"
#include "properties/judge/unexplained.h"

namespace rankcheck {
namespace {

class OrderSearch {
 public:
  OrderSearch(const Reducer& reducer, double scalar, std::span<const Tensor> terms)
      : reducer_(reducer),
        dtype_(reducer.dtype()),
        scalar_(scalar),
        terms_(terms),
        size_(static_cast<int>(terms.size())) {}

  std::optional<OrderDependence> run() && {
    const int64_t count = terms_[0].numel();
    for (int64_t first = 0; first < count; first += staging_elements) {
      for (const int64_t position :
           near_overflow(first, std::min(staging_elements, count - first))) {
        try_extreme_chains(position);
        try_all_trees(position);
        if (found_ && found_->changes_finiteness) return found_;
      }
    }
    if (selects(reducer_.op())) return found_;
    try_whole_folds();
    for (int64_t position = 0; position < count && !found_ && may_enumerate(); ++position)
      try_all_trees(position);
    return found_;
  }

 private:
  bool may_enumerate() const { return size_ <= max_enumerated_terms && enumeration_budget_ > 0; }

  /// The elements of a block that have a non-finite term, or that some order might take out of
  /// range.
  std::vector<int64_t> near_overflow(int64_t first, int64_t count) const {
    const bool product = reducer_.op() == ReduceOp::prod;
    std::vector<double> bound(count, product ? 1 : 0);
    std::vector<double> values(count);
    for (const Tensor& term : terms_) {
      load_elements(dtype_, term.data(first), count, values.data());
      for (int64_t i = 0; i < count; ++i) {
        const double magnitude = std::abs(values[i]);
        bound[i] = product ? bound[i] * std::max(magnitude, 1.0) : bound[i] + magnitude;
      }
    }
    const double limit = to_double(dtype_, highest(dtype_)) / 2 / std::max(1.0, std::abs(scalar_));
    std::vector<int64_t> positions;
    for (int64_t i = 0; i < count; ++i) {
      // A NaN term makes every sum and product NaN, and is all that can sway a min or max.
      if (selects(reducer_.op()) ? std::isnan(bound[i]) : bound[i] >= limit)
        positions.push_back(first + i);
    }
    return positions;
  }

  void consider(int64_t position, Bits a, const ReductionTree& a_tree, Bits b,
                const ReductionTree& b_tree) {
    const bool finiteness = is_finite(dtype_, a) != is_finite(dtype_, b);
    if (equivalent(dtype_, a, b) || (found_ && (found_->changes_finiteness || !finiteness))) return;
    found_ = {position,
              finiteness,
              {{{to_string(a_tree, reducer_.op()), {dtype_, a}, a_tree},
                {to_string(b_tree, reducer_.op()), {dtype_, b}, b_tree}}}};
  }

  /// Smallest first and largest first run furthest from zero; alternating stays nearest to it.
  void try_extreme_chains(int64_t position) {
    const std::vector<Tensor> terms = Unexplained::select(terms_, terms_[0], {position}).terms;
    std::vector<double> keys;
    for (const Tensor& term : terms) {
      const double key =
          reducer_.op() == ReduceOp::prod ? std::log(std::abs(term.value(0))) : term.value(0);
      keys.push_back(std::isnan(key) ? HUGE_VAL : std::clamp(key, -0x1p1023, 0x1p1023));
    }
    std::vector<int> ascending(size_);
    std::iota(ascending.begin(), ascending.end(), 0);
    std::stable_sort(ascending.begin(), ascending.end(),
                     [&](int a, int b) { return keys[a] < keys[b]; });
    std::vector<int> alternating;
    double running = 0;
    for (int low = 0, high = size_ - 1; low <= high; running += keys[alternating.back()]) {
      alternating.push_back(running > 0 ? ascending[low++] : ascending[high--]);
    }
    const ReductionTree base = chain(alternating);
    const Bits base_result = fold(reducer_, terms, base).bits(0);
    for (int pass = 0; pass < 2; ++pass, std::reverse(ascending.begin(), ascending.end())) {
      const ReductionTree tree = chain(ascending);
      consider(position, base_result, base, fold(reducer_, terms, tree).bits(0), tree);
    }
  }

  void try_all_trees(int64_t position) {
    if (!may_enumerate()) return;
    enumeration_budget_ -= std::pow(3, size_);
    std::vector<std::vector<Bits>> members;
    for (const Tensor& term : terms_) members.push_back({term.bits(position)});
    const TreeResults results(reducer_, members);
    for (size_t i = 1; i < results.values().size(); ++i) {
      consider(position, results.values()[0], results.tree(0), results.values()[i],
               results.tree(i));
    }
  }

  void try_whole_folds() {
    if (found_) return;
    const ReductionTree base = ring_chain(size_, 0, 1);
    const Tensor base_result = fold(reducer_, terms_, base);
    for (const ReductionTree& tree :
         {ring_chain(size_, -1, -1), ring_chain(size_, 1, 1), balanced_tree(size_)}) {
      const Tensor result = fold(reducer_, terms_, tree);
      for (int64_t i = -1; (i = next_difference(base_result, result, i + 1)) < result.numel();) {
        consider(i, base_result.bits(i), base, result.bits(i), tree);
        if (found_) return;
      }
    }
  }

  const Reducer& reducer_;
  DType dtype_;
  double scalar_;
  std::span<const Tensor> terms_;
  int size_;
  /// In pairs of subsets, of which an element has 3^size.
  double enumeration_budget_ = 60000;
  std::optional<OrderDependence> found_;
};

}  // namespace

std::optional<OrderDependence> find_order_dependence(const Reducer& reducer, double scalar,
                                                     std::span<const Tensor> terms) {
  if (!is_floating(reducer.dtype()) || terms.size() < 2) return std::nullopt;
  return OrderSearch(reducer, scalar, terms).run();
}

}  // namespace rankcheck
