#include "local_tensor/fold.h"

#include <cstring>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

/// Runs trees over blocks that stay in the first-level cache.
class Folder {
 public:
  Folder(std::span<const Reducer> reducers, std::span<const Tensor> terms)
      : reducers_(reducers),
        reducer_(reducers[0]),
        result_(Tensor::uninitialized(reducer_.dtype(), terms[0].shape())),
        block_elements_(std::min(result_.numel(), block_bytes / size_bytes(reducer_.dtype()))),
        running_(terms.size(), nullptr) {
    for (const Tensor& term : terms) {
      if (term.dtype() != reducer_.dtype() || term.numel() != result_.numel()) {
        throw BadInput("fold: {} and {} cannot be reduced together", to_string(terms[0], 0),
                       to_string(term, 0));
      }
      terms_.push_back(term.data());
    }
  }

  void run(Range elements, const ReductionTree& tree) {
    invariant(tree.size() + 1 == terms_.size(), "a tree merges every term");
    for (int64_t first = elements.start; first < elements.stop; first += block_elements_) {
      run_block(first, std::min(block_elements_, elements.stop - first), tree);
    }
  }

  Tensor result() && { return std::move(result_); }

 private:
  static constexpr int64_t block_bytes = 16384;
  /// As many terms as the hardware can prefetch from at once.
  static constexpr size_t most_streams = 8;
  static constexpr int lookahead = 2 * most_streams;

  void run_block(int64_t first, int64_t count, const ReductionTree& tree) {
    const int64_t offset = first * size_bytes(reducer_.dtype());
    std::byte* const result = result_.mutable_data(first);
    // The first buffer handed out is the result itself, so a chain copies nothing.
    spare_.assign(1, result);
    for (Tensor& buffer : buffers_) spare_.insert(spare_.begin(), buffer.mutable_data());
    if (tree.empty()) reducer_.start(terms_[0] + offset, result, count);
    for (auto merge = tree.begin(); merge != tree.end();) {
      auto [into, from] = *merge++;
      std::byte* out = std::exchange(running_[from], nullptr);
      const std::byte* received = out;
      if (out == nullptr) {
        out = take_buffer();
        received = terms_[from] + offset;
        if (reducer_.premultiplies()) {
          reducer_of(from).start(std::exchange(received, out), out, count);
        }
      }
      if (std::byte* own = running_[into]) {
        reducer_.merge(own, received, out, count);
        spare_.push_back(own);
      } else {
        std::array<const std::byte*, most_streams> chained{terms_[into] + offset};
        size_t length = 1;
        while (length < most_streams && reducers_.size() == 1 && merge != tree.end() &&
               merge->from == into && running_[merge->into] == nullptr) {
          // In a large group, each term's few elements are on a page of their own.
          if (tree.end() - merge > lookahead)
            __builtin_prefetch(terms_[merge[lookahead].into] + offset);
          into = merge++->into;
          chained[length++] = terms_[into] + offset;
        }
        reducer_of(into).absorb_all({chained.data(), length}, received, out, count);
      }
      running_[into] = out;
    }
    const std::byte* last =
        tree.empty() ? result : std::exchange(running_[tree.back().into], nullptr);
    if (last != result) std::memcpy(result, last, count * size_bytes(reducer_.dtype()));
    reducer_.finish(result, count);
  }

  const Reducer& reducer_of(int member) const {
    return reducers_[reducers_.size() == 1 ? 0 : member];
  }

  std::byte* take_buffer() {
    if (spare_.empty()) {
      buffers_.push_back(Tensor::uninitialized(reducer_.dtype(), {block_elements_}));
      return buffers_.back().mutable_data();
    }
    std::byte* buffer = spare_.back();
    spare_.pop_back();
    return buffer;
  }

  std::span<const Reducer> reducers_;
  const Reducer& reducer_;
  Tensor result_;
  int64_t block_elements_;
  SmallVector<const std::byte*, 8> terms_;
  /// Each member's running result; null while it holds only its own term.
  SmallVector<std::byte*, 8> running_;
  SmallVector<std::byte*, 4> spare_;
  std::vector<Tensor> buffers_;
};

}  // namespace

Tensor fold(const Reducer& reducer, std::span<const Tensor> terms, const ReductionTree& tree) {
  if (terms.size() == 1 && !reducer.premultiplies()) return terms[0];
  Folder folder({&reducer, 1}, terms);
  folder.run({0, terms[0].numel()}, tree);
  return std::move(folder).result();
}

Tensor fold(const Reducer& reducer, std::span<const Tensor> terms, const Profile& profile,
            const ReductionSite& site) {
  return fold({&reducer, 1}, terms, profile, site);
}

Tensor fold(std::span<const Reducer> reducers, std::span<const Tensor> terms,
            const Profile& profile, const ReductionSite& site) {
  Folder folder(reducers, terms);
  ReductionSite scaled = site;
  scaled.premultiplied = reducers[0].premultiplies();
  for_each_segment(profile, scaled,
                   [&](Range elements, const ReductionTree& tree) { folder.run(elements, tree); });
  return std::move(folder).result();
}

Tensor fold_ideal(std::span<const Tensor> terms, Reduction reduction) {
  const auto size = static_cast<int>(terms.size());
  return fold(Reducer({}, terms[0].dtype(), reduction, size), terms, ring_chain(size, 0, 1));
}

}  // namespace rankcheck
