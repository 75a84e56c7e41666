#pragma once

#include <compare>
#include <memory>
#include <string>
#include <vector>

namespace rankcheck {

/// An ordered set of world ranks. Evenly spaced ones take constant space, so that each of 16,384
/// ranks can name its group without listing it.
class Group {
 public:
  /// The ranks `first`, `first + stride`, ...
  explicit Group(int size = 1, int first = 0, int stride = 1);
  /// Any order. Throws BadInput for an empty list, a negative rank or a repeated one.
  static Group of(std::vector<int> ranks);

  /// Groups of the same ranks but different tags never meet, like two process groups in PyTorch.
  Group tagged(int tag) const;
  int tag() const { return tag_; }

  int size() const { return size_; }
  /// The world rank of the member at `index`.
  int operator[](int index) const { return listed_ ? (*listed_)[index] : first_ + index * stride_; }
  /// The position of a world rank, or -1.
  int index_of(int rank) const;
  std::vector<int> ranks() const;

  friend std::strong_ordering operator<=>(const Group& a, const Group& b);
  friend bool operator==(const Group& a, const Group& b) { return std::is_eq(a <=> b); }

 private:
  int size_;
  int first_;
  int stride_;
  int tag_ = 0;
  std::shared_ptr<const std::vector<int>> listed_;
};

/// `rank 2` or `ranks 0-3, 7`; long lists are cut short.
std::string ranks_text(const std::vector<int>& ranks);

/// The same without the leading word.
std::string rank_list_text(const std::vector<int>& ranks);

}  // namespace rankcheck
