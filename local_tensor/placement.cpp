#include "local_tensor/placement.h"

#include <algorithm>
#include <charconv>
#include <functional>
#include <optional>

#include "local_tensor/errors.h"

namespace rankcheck {
namespace {

/// A rank holds one range of each group.
constexpr int64_t max_stride_groups = 1 << 16;

/// Splits at the commas that are outside parentheses.
std::vector<std::string_view> split_list(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    depth += static_cast<int>(text[i] == '(') - static_cast<int>(text[i] == ')');
    if (text[i] != ',' || depth != 0) continue;
    items.push_back(text.substr(start, i - start));
    start = i + 1;
  }
  if (start < text.size()) items.push_back(text.substr(start));
  return items;
}

std::string without_spaces_or_quotes(std::string_view text) {
  std::string kept;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (std::isspace(code) == 0 && letter != '\'' && letter != '"') {
      kept += static_cast<char>(std::tolower(code));
    }
  }
  return kept;
}

/// The value of the parameter at `position`, which may also be given as `keyword=value`.
std::optional<std::string_view> parameter(const std::vector<std::string_view>& arguments,
                                          size_t position,
                                          std::initializer_list<std::string_view> keywords) {
  for (const std::string_view argument : arguments) {
    for (const std::string_view keyword : keywords) {
      if (argument.starts_with(keyword)) return argument.substr(keyword.size());
    }
  }
  if (position < arguments.size()) return arguments[position];
  return std::nullopt;
}

template <class Integer>
bool read_number(std::optional<std::string_view> text, Integer& number) {
  if (!text) return false;
  const char* end = text->data() + text->size();
  const auto result = std::from_chars(text->data(), end, number);
  return result.ec == std::errc{} && result.ptr == end;
}

std::optional<Placement> read_placement(std::string_view head,
                                        const std::vector<std::string_view>& arguments) {
  if ((head == "replicate" || head == "r") && arguments.empty()) return Placement::replicate();
  if ((head == "partial" || head == "p") && arguments.size() <= 1) {
    const std::string_view op = parameter(arguments, 0, {"reduce_op="}).value_or("sum");
    return Placement::partial(
        static_cast<ReduceOp>(find_name("Partial op", op, Names(reduce_op_names).first(4))));
  }
  Placement shard = Placement::shard(0);
  if (!read_number(parameter(arguments, 0, {"dim="}), shard.dim)) return std::nullopt;
  if ((head == "shard" || head == "s") && arguments.size() == 1) return shard;
  const bool strided =
      head == "stridedshard" || head == "_stridedshard" || head == "_s" || head == "ss";
  if (strided && arguments.size() == 2 &&
      read_number(parameter(arguments, 1, {"sf=", "split_factor="}), shard.split_factor)) {
    return shard;
  }
  return std::nullopt;
}

}  // namespace

Placement parse_placement(std::string_view text) {
  const std::string compact = without_spaces_or_quotes(text);
  std::string_view head = compact;
  std::string_view inside;
  if (const size_t open = head.find('('); open != std::string_view::npos && head.back() == ')') {
    inside = head.substr(open + 1, head.size() - open - 2);
    head = head.substr(0, open);
  }
  if (const auto placement = read_placement(head, split_list(inside))) return *placement;
  throw BadInput(
      "\"{:.80}\" is not a placement; write Replicate, Shard(DIM), StridedShard(DIM,SPLIT_FACTOR) "
      "or Partial(sum|avg|max|min)",
      text);
}

Placements parse_placements(std::string_view text) {
  const std::string compact = without_spaces_or_quotes(text);
  std::string_view list = compact;
  if ((list.starts_with('(') && list.ends_with(')')) ||
      (list.starts_with('[') && list.ends_with(']'))) {
    list = list.substr(1, list.size() - 2);
  }
  Placements placements;
  for (const std::string_view item : split_list(list)) placements.push_back(parse_placement(item));
  return placements;
}

std::string to_string(const Placement& placement) {
  if (placement.is_replicate()) return "Replicate";
  if (placement.is_partial()) return fmt::format("Partial({})", name(placement.op));
  if (placement.split_factor == 1) return fmt::format("Shard({})", placement.dim);
  return fmt::format("StridedShard({},{})", placement.dim, placement.split_factor);
}

std::string to_string(const Placements& placements) {
  std::vector<std::string> items;
  for (const Placement& placement : placements) items.push_back(to_string(placement));
  return fmt::format("[{}]", fmt::join(items, ", "));
}

Placements resolve_placements(Placements placements, const Mesh& mesh, const Shape& shape) {
  if (std::ssize(placements) != mesh.ndim()) {
    throw BadInput("mesh {} needs one placement per dim, {} in all, but there are {}",
                   to_string(mesh.sizes()), mesh.ndim(), placements.size());
  }
  const auto ndim = static_cast<int>(shape.size());
  for (Placement& placement : placements) {
    if (placement.is_partial() && placement.op > ReduceOp::avg) {
      throw BadInput("{} is not a placement", to_string(placement));
    }
    if (!placement.is_shard()) continue;
    if (placement.dim < -ndim || placement.dim >= ndim) {
      throw BadInput("{} names dim {}, which a tensor of shape {} does not have",
                     to_string(placement), placement.dim, to_string(shape));
    }
    if (placement.split_factor < 1) {
      throw BadInput("{} has a split factor below 1", to_string(placement));
    }
    if (placement.dim < 0) placement.dim += ndim;
    if (placement.split_factor > max_stride_groups &&
        placement.split_factor < shape[placement.dim]) {
      throw BadInput("{} exceeds the limit of {} groups", to_string(placement), max_stride_groups);
    }
  }
  return placements;
}

MeshDims mesh_dims(const Placements& placements, Placement::Kind kind) {
  MeshDims dims;
  for (int dim = 0; dim < std::ssize(placements); ++dim) {
    if (placements[dim].kind == kind) dims.push_back(dim);
  }
  return dims;
}

bool has_kind(const Placements& placements, Placement::Kind kind) {
  return std::ranges::count(placements, kind, &Placement::kind) > 0;
}

int64_t degree_along(const Placements& placements, const Mesh& mesh, int dim) {
  int64_t degree = 1;
  for (int mesh_dim = 0; mesh_dim < mesh.ndim(); ++mesh_dim) {
    if (placements[mesh_dim].shards(dim)) degree *= mesh.size(mesh_dim);
  }
  return degree;
}

Placements without_partials(Placements placements) {
  std::replace_if(placements.begin(), placements.end(), std::mem_fn(&Placement::is_partial),
                  Placement::replicate());
  return placements;
}

bool partials_commute(const Placements& a, const Placements& b, DType dtype) {
  std::optional<ReduceOp> family;
  for (const Placements* placements : {&a, &b}) {
    for (const Placement& placement : *placements) {
      if (!placement.is_partial()) continue;
      if (placement.op == ReduceOp::avg && !is_floating(dtype)) return false;
      const ReduceOp op = placement.op == ReduceOp::avg ? ReduceOp::sum : placement.op;
      if (family.value_or(op) != op) return false;
      family = op;
    }
  }
  return true;
}

}  // namespace rankcheck
