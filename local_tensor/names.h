#pragma once

#include <span>
#include <string>
#include <string_view>

namespace rankcheck {

using Names = std::span<const std::string_view>;

/// `text` in lower case, without white space and with `-` as `_`: the form in which names compare.
std::string fold_name(std::string_view text);

/// The position of `text` in `known`. Throws BadInput naming `what`, the nearest name and the rest.
size_t find_name(std::string_view what, std::string_view text, Names known);

/// "did you mean ...? Known: ...", to follow a complaint about `text`.
std::string suggest_name(std::string_view text, Names known);

}  // namespace rankcheck
