#pragma once

// Patterns of tensor names. Names fold into patterns that match just those names again.

#include <span>
#include <vector>

#include "local_tensor/layout.h"

namespace rankcheck::preflight {

/// `2..4, 6, 8` for ascending numbers, with this separator.
std::string numbers_text(std::span<const int64_t> numbers, std::string_view separator);

/// `*` is any text and `?` any byte. `{q,k}` is one of the words, and `{0..3,7}` one of the whole
/// numbers. A backslash makes the next character plain.
class NamePattern {
 public:
  /// Throws BadInput for a brace that is not closed, or that holds a pattern.
  explicit NamePattern(std::string_view text);

  const std::string& text() const { return text_; }
  /// Whether it matches the whole name.
  bool matches(std::string_view name) const;

 private:
  struct Part {
    enum class Kind : uint8_t { choice, any_byte, any_text };

    Kind kind = Kind::choice;
    std::vector<std::string> words;
    std::vector<Range> numbers;
  };

  void add_choice(std::string_view items);

  std::string text_;
  std::vector<Part> parts_;
};

/// A name with its numbers taken out, so that the layers of a model have one skeleton.
struct NumberedName {
  explicit NumberedName(std::string_view name);

  std::string skeleton;
  Shape numbers;
};

struct FoldedNames {
  std::string pattern;
  int64_t count;
};

/// Patterns that together match exactly these distinct names, which have one skeleton.
std::vector<FoldedNames> fold_numbers(std::string_view skeleton, std::vector<Shape> numbers);

}  // namespace rankcheck::preflight
