#include "local_tensor/probe.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>
#include <random>

#include "local_tensor/fold.h"
#include "local_tensor/scalar.h"

namespace rankcheck {
namespace {

/// A dtype of the site's width, with values for M and u.
struct ProbeFormat {
  DType dtype;
  double large;
  double small;
};

ProbeFormat probe_format(int64_t element_bytes) {
  switch (element_bytes) {
    case 1: return {DType::float8_e4m3fn, 0x1p8, 0x1p-9};
    case 2: return {DType::float16, 0x1p15, 0x1p-14};
    case 4: return {DType::float32, 0x1p60, 1};
    default: return {DType::float64, 0x1p120, 1};
  }
}

/// Two subtrees that meet, by their members.
struct Join {
  std::vector<int> own;
  std::vector<int> received;
};

/// Neighbouring elements that have answered every probe alike.
struct Span {
  Range elements;
  /// For members j < i, at i(i-1)/2 + j, the size of the smallest subtree that holds both.
  std::vector<int> subtree_sizes;
  /// Children before their parents.
  std::vector<Join> joins;

  int subtree_size(int a, int b) const {
    const auto [j, i] = std::minmax(a, b);
    return subtree_sizes[i * (i - 1) / 2 + j];
  }
};

/// Adds the joins of the subtree of `members`; false if no tree has these subtree sizes.
bool find_joins(Span& span, const std::vector<int>& members) {
  const auto size = static_cast<int>(members.size());
  if (size == 1) return true;
  Join join;
  for (const int member : members) {
    const bool apart = member != members[0] && span.subtree_size(members[0], member) == size;
    (apart ? join.received : join.own).push_back(member);
  }
  for (const int a : join.own) {
    for (const int b : join.received) {
      if (span.subtree_size(a, b) != size) return false;
    }
  }
  if (join.received.empty() || !find_joins(span, join.own) || !find_joins(span, join.received)) {
    return false;
  }
  // Until a probe says otherwise, as in a chain.
  if (join.received.size() == 1) std::swap(join.own, join.received);
  span.joins.push_back(std::move(join));
  return true;
}

ReductionTree merges_of(const std::vector<Join>& joins) {
  std::vector<int> holder = Group(static_cast<int>(joins.size()) + 1).ranks();
  ReductionTree tree;
  for (const Join& join : joins) {
    const Merge merge{holder[join.own[0]], holder[join.received[0]]};
    for (const int member : join.received) holder[member] = merge.into;
    tree.push_back(merge);
  }
  return tree;
}

class Learner {
 public:
  Learner(const Arithmetic& arithmetic, const ReductionSite& site, const LiveReduction& live)
      : arithmetic_(arithmetic),
        site_(site),
        live_(live),
        format_(probe_format(site.element_bytes)),
        size_(site.group.size()),
        sum_(site.premultiplied ? ReduceOp::premul_sum : ReduceOp::sum),
        spans_{{{0, site.count}}} {}

  LearnedOrder learn() {
    for (int i = 1; i < size_; ++i) {
      for (int j = 0; j < i; ++j) probe_pair(i, j);
    }
    for (Span& span : spans_) {
      if (find_joins(span, Group(size_).ranks())) continue;
      fail(fmt::format("the probes of element {} contradict each other", span.elements.start));
    }
    for (int join = 0; join + 1 < size_; ++join) {
      if (arithmetic_.min_max == NanRule::keep_own) {
        probe_tie(join);
      } else if (arithmetic_.fuses_multiply_add && site_.premultiplied && site_.element_bytes > 1) {
        probe_fusion(join);
      }
    }
    LearnedOrder order = collect();
    validate(order);
    return order;
  }

 private:
  [[noreturn]] void fail(const std::string& evidence) const {
    throw NoOrderFits(fmt::format(
        "no pairwise tree fits {}: {}. NVLS, CollNet and kernels that accumulate in a wider type "
        "reduce like this",
        to_string(site_), evidence));
  }

  void fill(Tensor& term, Range elements, double value) const {
    const Bits bits = from_double(format_.dtype, value);
    std::byte* out = term.mutable_data(elements.start);
    for (int64_t i = 0; i < elements.length(); ++i) {
      std::memcpy(out + i * site_.element_bytes, &bits, site_.element_bytes);
    }
  }

  Tensor constant(double value) const {
    Tensor term = Tensor::uninitialized(format_.dtype, {site_.count});
    fill(term, {0, site_.count}, value);
    return term;
  }

  /// Runs a probe, cuts the spans where its result changes, and shows each span its value.
  void ask(Reduction reduction, const std::vector<Tensor>& terms,
           const std::function<void(Span&, double)>& answer) {
    constexpr size_t most_spans = 1 << 15;
    const Tensor result = live_(site_, reduction, terms);
    std::vector<Span> cut;
    for (Span& span : spans_) {
      for (int64_t i = span.elements.start + 1; i < span.elements.stop; ++i) {
        if (result.bits(i) == result.bits(i - 1)) continue;
        cut.emplace_back(span).elements.stop = i;
        span.elements.start = i;
        if (cut.size() > most_spans) fail("the order changes from element to element");
      }
      cut.push_back(std::move(span));
    }
    spans_ = std::move(cut);
    for (Span& span : spans_) answer(span, result.value(span.elements.start));
  }

  /// A narrow format counts only so far, so the other members may have to take turns.
  void probe_pair(int i, int j) {
    const int64_t most_counted = int64_t{2} << float_format(format_.dtype).mantissa_bits;
    for (Span& span : spans_) span.subtree_sizes.push_back(size_);
    for (int64_t first = 0; first < size_ && size_ > 2; first += most_counted) {
      std::vector<Tensor> terms(size_, constant(0));
      std::fill_n(terms.begin() + first, std::min(most_counted, size_ - first),
                  constant(format_.small));
      terms[i] = constant(format_.large);
      terms[j] = constant(-format_.large);
      ask(sum_, terms, [&](Span& span, double value) {
        const double outside = value / format_.small;
        if (!(outside >= 0 && outside < size_ && outside == std::floor(outside))) {
          fail(fmt::format("a probe of element {} gave {}", span.elements.start, value));
        }
        span.subtree_sizes.back() -= static_cast<int>(outside);
      });
    }
  }

  /// Terms that are `elsewhere`, but for one member on each side of the join.
  std::vector<Tensor> opposed(int join, double own, double elsewhere) const {
    std::vector<Tensor> terms(size_, constant(elsewhere));
    for (const Span& span : spans_) {
      fill(terms[span.joins[join].own[0]], span.elements, own);
      fill(terms[span.joins[join].received[0]], span.elements, -own);
    }
    return terms;
  }

  /// Sums do not show which side did the adding. Where a rank keeps its own value in a tie, the
  /// maximum of +0 and -0 does.
  void probe_tie(int index) {
    ask(ReduceOp::max, opposed(index, 0.0, -1), [&](Span& span, double value) {
      Join& join = span.joins[index];
      if (std::signbit(value)) std::swap(join.own, join.received);
    });
  }

  /// So does a fused multiply-add: of x * x - x * x it leaves the rounding error of one product,
  /// with the sign of the side that was not rounded.
  void probe_fusion(int index) {
    const double x = 1 + std::ldexp(1, -float_format(format_.dtype).mantissa_bits);
    ask({ReduceOp::premul_sum, x}, opposed(index, x, 0), [&](Span& span, double value) {
      Join& join = span.joins[index];
      if (value < 0 || (value == 0 && join.own.size() < join.received.size())) {
        std::swap(join.own, join.received);
      }
    });
  }

  LearnedOrder collect() const {
    LearnedOrder order;
    std::map<ReductionTree, int> positions;
    for (const Span& span : spans_) {
      const auto [known, is_new] = positions.emplace(merges_of(span.joins), positions.size());
      if (is_new) order.trees.push_back(known->first);
      if (order.stretches.empty() || order.stretches.back().tree != known->second) {
        order.stretches.push_back({0, known->second});
      }
      order.stretches.back().length += span.elements.length();
    }
    return order;
  }

  void validate(const LearnedOrder& order) const {
    const int rounds = site_.count < 256 ? 4 : 1;
    const Reduction reduction{sum_.op, 1.0 / 3};
    const Reducer reducer(arithmetic_, format_.dtype, reduction, size_);
    const Profile profile =
        Profile::tuned(Profile::Base::ideal, {.learned = LearnedOrders{{site_.key(), order}}});
    std::mt19937_64 random(site_.count);
    for (int round = 0; round < rounds; ++round) {
      std::vector<Tensor> terms;
      for (int member = 0; member < size_; ++member) {
        std::vector<double> values(site_.count);
        for (double& value : values) {
          const auto word = static_cast<int64_t>(random());
          value = std::ldexp(static_cast<double>(word), -63 + static_cast<int>(word & 3));
        }
        terms.push_back(Tensor::from_values(format_.dtype, {site_.count}, values));
      }
      const Tensor real = live_(site_, reduction, terms);
      const Tensor predicted = fold(reducer, terms, profile, site_);
      int64_t wrong = 0;
      for (int64_t i = 0; i < site_.count; ++i) wrong += real.bits(i) != predicted.bits(i) ? 1 : 0;
      if (wrong == 0) continue;
      fail(fmt::format("the trees that fit the probes mispredict {} random {} sums of {}", wrong,
                       name(format_.dtype), site_.count));
    }
  }

  const Arithmetic& arithmetic_;
  const ReductionSite& site_;
  const LiveReduction& live_;
  ProbeFormat format_;
  int size_;
  Reduction sum_;
  std::vector<Span> spans_;
};

}  // namespace

LearnedOrder learn_order(const Arithmetic& arithmetic, const ReductionSite& site,
                         const LiveReduction& live) {
  return Learner(arithmetic, site, live).learn();
}

}  // namespace rankcheck
