#include "harness/preflight/plan.h"

#include <algorithm>

#include <set>

#include "properties/validate.h"

namespace rankcheck::preflight {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

/// What the names that Transformers and torchtitan use say of a tensor.
class Convention {
 public:
  explicit Convention(const ModelTensor& tensor) : ndim_(tensor.shape.size()) {
    std::string_view name = tensor.name;
    // DDP and torch.compile put these before the names of the module that they wrap.
    while (name.starts_with("module.") || name.starts_with("_orig_mod."))
      name.remove_prefix(name.find('.') + 1);
    const size_t dot = name.rfind('.');
    leaf_ = name.substr(dot + 1);
    const std::string_view owner = name.substr(0, dot);
    module_ = leaf_ == "weight" || leaf_ == "bias" ? owner.substr(owner.rfind('.') + 1) : leaf_;
    top_level_ = module_.data() == name.data();
  }

  bool is_buffer() const {
    // A bias of four dims is an attention mask.
    return is_one_of(leaf_, {"running_mean", "running_var", "inv_freq", "weight_scale",
                             "weight_scale_inv", "input_scale"}) ||
           (leaf_ == "bias" && ndim_ == 4);
  }

  bool usually_float8() const {
    return (ndim_ == 2 || ndim_ == 3) && !is_embedding() && !module_.starts_with("conv");
  }

  bool usually_muon() const { return ndim_ >= 2 && !is_embedding() && !is_head(); }

  /// Column-parallel layers divide their outputs, and row-parallel ones their inputs. Stacked
  /// experts have one more dim in front.
  Placement usual_tp() const {
    const auto last = static_cast<int>(ndim_) - 1;
    if (is_one_of(module_, {"o_proj", "out_proj", "down_proj", "fc2", "wo", "w2"}))
      return last > 0 ? Placement::shard(last) : Placement::replicate();
    const bool by_outputs =
        is_head() || is_one_of(module_, {"q_proj", "k_proj", "v_proj", "qkv_proj", "gate_proj",
                                         "up_proj", "gate_up_proj", "fc1", "wq", "wk", "wv", "w1",
                                         "w3", "embed_tokens", "tok_embeddings"});
    return by_outputs ? Placement::shard(std::max(last - 1, 0)) : Placement::replicate();
  }

 private:
  bool is_embedding() const {
    return module_.find("embed") != std::string_view::npos || module_.ends_with("_token") ||
           is_one_of(module_, {"wte", "wpe", "shared", "relative_attention_bias"});
  }
  bool is_head() const { return module_ == "lm_head" || (top_level_ && module_ == "output"); }

  size_t ndim_;
  std::string_view leaf_;
  std::string_view module_;
  bool top_level_;
};

class Planner {
 public:
  Planner(const Job& job, const Overrides& overrides) : job_(job), overrides_(overrides) {}

  /// Nothing for a tensor that the job does not shard.
  std::optional<Parameter> parameter_of(const ModelTensor& tensor) {
    const Convention convention(tensor);
    const bool usual = tensor.floating && !convention.is_buffer();
    if (!selects(overrides_.parameters, tensor.name, usual) || tensor.shape.empty() ||
        count_elements(tensor.shape) == 0) {
      return std::nullopt;
    }
    Parameter parameter{
        tensor.shape, Placement::shard(0), convention.usual_tp(),
        job_.float8 && selects(overrides_.float8, tensor.name, convention.usually_float8()),
        job_.muon && selects(overrides_.muon, tensor.name, convention.usually_muon())};
    for (const PlacementRule& rule : overrides_.placements) {
      if (!matches(rule.names, tensor.name)) continue;
      parameter.fsdp = rule.fsdp;
      parameter.tp = rule.tp.value_or(parameter.tp);
    }
    if (job_.tp == 1) parameter.tp = Placement::replicate();
    try {
      for (Placement* placement : {&parameter.fsdp, &parameter.tp})
        *placement = resolve_placements({*placement}, one_rank_, tensor.shape)[0];
    } catch (const BadInput& error) {
      throw BadInput("--placement: \"{:.200}\": {}", tensor.name, error.what());
    }
    return parameter;
  }

  /// A mistyped pattern would otherwise change the answer without a word.
  void require_all_matched(std::string_view example) const {
    const auto require = [&](const OptionPattern& names) {
      if (matched_.contains(&names)) return;
      throw BadInput(
          "{}: \"{}\" matches no parameter; it must match a whole name, such as \"{:.200}\"",
          names.option, names.pattern.text(), example);
    };
    for (const PlacementRule& rule : overrides_.placements) require(rule.names);
    for (const Selection* of : {&overrides_.parameters, &overrides_.float8, &overrides_.muon}) {
      std::ranges::for_each(of->only, require);
      std::ranges::for_each(of->skip, require);
    }
  }

 private:
  bool matches(const OptionPattern& names, std::string_view name) {
    if (!names.pattern.matches(name)) return false;
    matched_.insert(&names);
    return true;
  }

  bool selects(const Selection& selection, std::string_view name, bool usual) {
    bool selected = usual && selection.only.empty();
    for (const OptionPattern& names : selection.only) selected |= matches(names, name);
    for (const OptionPattern& names : selection.skip) selected &= !matches(names, name);
    return selected;
  }

  const Job& job_;
  const Overrides& overrides_;
  Mesh one_rank_;
  std::set<const OptionPattern*> matched_;
};

struct Member {
  Parameter parameter;
  NumberedName name;

  auto key() const {
    const auto dim = [](const Placement& of) { return of.is_shard() ? of.dim : -1; };
    return std::tuple<const std::string&, const Shape&, int, int, bool, bool>(
        name.skeleton, parameter.shape, dim(parameter.fsdp), dim(parameter.tp), parameter.float8,
        parameter.muon);
  }
};

/// Sorts positions, since moving the items themselves is slow.
template <class Item, class Less>
std::vector<Item*> sorted_pointers(std::vector<Item>& items, Less less) {
  std::vector<Item*> order;
  order.reserve(items.size());
  for (Item& item : items) order.push_back(&item);
  std::stable_sort(order.begin(), order.end(),
                   [&](const Item* a, const Item* b) { return less(*a, *b); });
  return order;
}

std::vector<ParameterGroup> fold_members(std::vector<Member> members) {
  const auto order =
      sorted_pointers(members, [](const Member& a, const Member& b) { return a.key() < b.key(); });
  std::vector<ParameterGroup> groups;
  for (auto member = order.begin(); member != order.end();) {
    const Member& first = **member;
    std::vector<Shape> numbers;
    for (; member != order.end() && (*member)->key() == first.key(); ++member)
      numbers.push_back((*member)->name.numbers);
    for (auto& [pattern, count] : fold_numbers(first.name.skeleton, std::move(numbers)))
      groups.push_back({std::move(pattern), count, first.parameter});
  }
  const auto larger = [](const ParameterGroup& a, const ParameterGroup& b) {
    return a.elements > b.elements;
  };
  for (ParameterGroup& group : groups) {
    group.elements = static_cast<double>(count_elements(group.parameter.shape)) *
                     static_cast<double>(group.count);
  }
  std::vector<ParameterGroup> by_size;
  by_size.reserve(groups.size());
  for (ParameterGroup* group : sorted_pointers(groups, larger))
    by_size.push_back(std::move(*group));
  return by_size;
}

}  // namespace

Plan make_plan(const Model& model, const Job& job, const Overrides& overrides) {
  Planner planner(job, overrides);
  std::vector<Member> members;
  members.reserve(model.tensors.size());
  for (const ModelTensor& tensor : model.tensors) {
    if (std::optional<Parameter> parameter = planner.parameter_of(tensor))
      members.push_back({std::move(*parameter), NumberedName(tensor.name)});
  }
  planner.require_all_matched(model.tensors[model.tensors.size() / 2].name);
  const auto require_any = [&](bool asked, std::string_view complaint, auto applies) {
    if (asked && std::ranges::none_of(members, applies, &Member::parameter))
      throw BadInput("{}", complaint);
  };
  require_any(true, "the model has no parameters: floating tensors with a dim, other than buffers",
              [](const Parameter&) { return true; });
  require_any(job.float8.has_value(), "--float8: applies to no parameter; see --float8-only",
              &Parameter::float8);
  require_any(job.muon, "--muon: applies to no parameter; see --muon-only", &Parameter::muon);
  require_any(job.tp > 1,
              "--tp: no name says how to divide its tensor; give placements such as --placement "
              "'*.query.weight=Shard(0),Shard(0)'",
              [](const Parameter& parameter) { return parameter.tp.is_shard(); });
  const int64_t skipped = std::ssize(model.tensors) - std::ssize(members);
  return {job, fold_members(std::move(members)), skipped};
}

}  // namespace rankcheck::preflight
