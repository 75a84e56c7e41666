#pragma once

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <functional>

namespace rankcheck {

/// A vector that holds its first `N` items without allocating.
///
/// Boost's own copies, moves, appends and compares one or two items through several calls and
/// `memmove`, which was a quarter of a small case's time. These do it in line.
template <class T, size_t N>
class SmallVector : public boost::container::small_vector<T, N> {
  using Base = boost::container::small_vector<T, N>;

 public:
  using Base::Base;
  SmallVector() = default;
  SmallVector(std::initializer_list<T> items) { fill<const T&>(items); }
  SmallVector(const SmallVector& other) : Base() { fill<const T&>(other); }
  SmallVector(SmallVector&& other) noexcept : Base() { take(other); }
  ~SmallVector() = default;

  SmallVector& operator=(const SmallVector& other) {
    if (this == &other) return *this;
    this->clear();
    fill<const T&>(other);
    return *this;
  }

  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    this->clear();
    take(other);
    return *this;
  }

  void push_back(T item) {
    if (this->size() == this->capacity()) [[unlikely]] {
      this->reserve(2 * this->size() + 1);
    }
    this->stable_emplace_back(std::move(item));
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    return std::equal(a.data(), a.data() + a.size(), b.data(), b.data() + b.size(),
                      std::equal_to<T>());
  }

 private:
  template <class Reference, class Items>
  void fill(Items& items) {
    if (items.size() > this->capacity()) [[unlikely]] {
      this->reserve(items.size());
    }
    for (auto& item : items) this->stable_emplace_back(static_cast<Reference>(item));
  }

  void take(SmallVector& other) {
    if (other.size() > N) [[unlikely]] {
      Base::operator=(std::move(other));
    } else {
      fill<T&&>(other);
      other.clear();
    }
  }
};

}  // namespace rankcheck
