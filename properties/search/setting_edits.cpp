#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "properties/search/edits.h"
#include "properties/search/simplicity.h"

namespace rankcheck {
namespace {

/// One Partial never becomes another: code treats each kind apart, so that would be another fault.
std::vector<Placement> plainer_placements(const Placement& placement, int ndim) {
  std::vector<Placement> options = {Placement::replicate()};
  for (int dim = 0; dim < ndim; ++dim) options.push_back(Placement::shard(dim));
  for (const int64_t factor :
       {int64_t{2}, placement.split_factor / 2, placement.split_factor - 1}) {
    if (factor > 1) options.push_back(Placement::strided_shard(placement.dim, factor));
  }
  std::erase_if(options, [&](const Placement& option) { return option >= placement; });
  return options;
}

void add_placement_edits(const Case& given, size_t index, Edits& edits) {
  const Input& input = given.inputs[index];
  const auto ndim = static_cast<int>(input.shape.size());
  for (int dim = 0; dim < std::ssize(input.placements); ++dim) {
    for (const Placement& option : plainer_placements(input.placements[dim], ndim)) {
      edits.emplace_back([=](Case& edited) {
        keep_terms(edited.inputs[index], edited.mesh, dim, {0});
        edited.inputs[index].placements[dim] = option;
      });
    }
  }
}

std::vector<Arg> plainer_args(const ArgSpec& spec, const Arg& arg, int ndim) {
  std::vector<Arg> options;
  if (const auto* placements = std::get_if<Placements>(&arg)) {
    for (size_t dim = 0; dim < placements->size(); ++dim) {
      for (const Placement& option : plainer_placements((*placements)[dim], ndim)) {
        std::get<Placements>(options.emplace_back(arg))[dim] = option;
      }
    }
  } else if (spec.type == ArgSpec::Type::choice) {
    for (const std::string_view choice : spec.choices) options.emplace_back(std::string(choice));
  } else if (spec.type == ArgSpec::Type::dtype) {
    options.assign(all_dtypes.begin(), all_dtypes.end());
  } else if (spec.type == ArgSpec::Type::number) {
    for (const double value : plain_values) options.push_back(number_arg(value));
  } else {
    const auto* integer = std::get_if<int64_t>(&arg);
    const int64_t value = integer != nullptr ? *integer : 4;
    for (const int64_t option :
         {int64_t{0}, int64_t{1}, int64_t{2}, value / 2, value - (value > 0 ? 1 : 0)}) {
      options.emplace_back(option);
    }
  }
  return options;
}

void replace_zeros_by_ones(Input& input) {
  for (Tensor& term : input.terms) {
    for (int64_t i = 0; i < term.numel(); ++i) {
      if (term.bits(i) == 0) term.set_bits(i, from_integer(input.dtype, 1));
    }
  }
}

}  // namespace

void add_setting_edits(const Property& property, const Case& given, Edits& edits) {
  for (size_t index = 0; index < given.inputs.size(); ++index)
    add_placement_edits(given, index, edits);
  if (!given.args.entries().empty()) edits.emplace_back([](Case& edited) { edited.args = {}; });
  for (const ArgSpec& spec : property.signature().args) {
    const auto found = given.args.entries().find(spec.name);
    if (found == given.args.entries().end()) continue;
    edits.emplace_back([key = spec.name](Case& edited) { edited.args.erase(key); });
    // Zeros may have come in only because this setting was there to differ from them.
    edits.emplace_back([key = spec.name](Case& edited) {
      edited.args.erase(key);
      replace_zeros_by_ones(edited.inputs[0]);
    });
    if (spec.type == ArgSpec::Type::placements) {
      edits.emplace_back([key = std::string(spec.name)](Case& edited) {
        std::swap(edited.inputs[0].placements, std::get<Placements>(edited.args.entries()[key]));
      });
    }
    for (const Arg& option :
         plainer_args(spec, found->second, static_cast<int>(given.inputs[0].shape.size()))) {
      edits.emplace_back([key = spec.name, option](Case& edited) { edited.args.set(key, option); });
    }
  }
  for (size_t index = 0; index < given.inputs.size(); ++index) {
    for (const DType dtype :
         std::span(all_dtypes).first(static_cast<size_t>(given.inputs[index].dtype))) {
      edits.emplace_back([=](Case& edited) {
        edited.inputs[index].dtype = dtype;
        for (Tensor& term : edited.inputs[index].terms) term = cast(term, dtype);
      });
    }
  }
  edits.emplace_back([](Case& edited) { edited.profile = {}; });
}

}  // namespace rankcheck
