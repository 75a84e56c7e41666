#include "properties/collective/judge.h"

#include "local_tensor/scalar.h"
#include "properties/collective/order_dependence.h"
#include "properties/collective/settings.h"
#include "properties/judge/pending_reduction.h"
#include "properties/judge/reduced.h"

namespace rankcheck {
namespace {

Shape received_shape(const CollectiveSettings& settings, const Shape& input, int member) {
  const bool is_root = member == settings.root;
  int64_t count = 0;
  switch (settings.collective) {
    case Collective::reduce: return is_root ? input : Shape{0};
    case Collective::reduce_scatter:
    case Collective::scatter: return {settings.count / settings.size};
    case Collective::all_gather: return {settings.count * settings.size};
    case Collective::gather: return {is_root ? settings.count * settings.size : 0};
    case Collective::all_to_all:
      if (!settings.has_splits()) return {settings.count};
      for (int from = 0; from < settings.size; ++from) count += settings.split(from, member);
      return {count};
    case Collective::barrier: return {0};
    default: return input;
  }
}

/// The ranks of one group: what they put in and what they got.
class GroupJudge {
 public:
  GroupJudge(const Evidence& evidence, const CollectiveSettings& settings, const Group& group)
      : evidence_(evidence), settings_(settings), group_(group), site_(name(settings.collective)) {
    for (const int rank : group.ranks())
      inputs_.push_back(evidence.inputs.terms[0][rank].flatten());
  }

  void check_movement(Verdict& verdict) const {
    const Collective collective = settings_.collective;
    const int size = settings_.size;
    std::vector<int64_t> sent(size);
    for (int member = 0; member < size; ++member) {
      const Tensor& actual = output(member);
      // The members of an all-gather or broadcast have been found to agree.
      if (member > 0 &&
          (collective == Collective::all_gather || collective == Collective::broadcast))
        break;
      if (actual.numel() == 0) continue;
      Tensor expected = inputs_[settings_.root];
      if (collective == Collective::all_gather || collective == Collective::gather)
        expected = concatenate(inputs_);
      if (collective == Collective::scatter)
        expected = expected.view(member * actual.numel(), actual.shape());
      if (collective == Collective::send_receive) expected = inputs_[(member + size - 1) % size];
      if (collective == Collective::all_to_all) {
        expected = Tensor::uninitialized(actual.dtype(), actual.shape());
        std::byte* next = expected.mutable_data();
        for (int from = 0; from < size; ++from) {
          const std::byte* start = inputs_[from].data(sent[from]);
          sent[from] += settings_.split(from, member);
          next = std::copy(start, inputs_[from].data(sent[from]), next);
        }
      }
      check_bits(site_, group_[member], whole_layout(actual.shape()), actual,
                 expected.reshape(actual.shape()), verdict);
    }
  }

  void check_reduction(Verdict& verdict) const {
    const Profile& profile = evidence_.given.profile;
    const DType dtype = inputs_[0].dtype();
    const Reducer reducer(profile.arithmetic(), dtype, settings_.reduction, settings_.size);
    const ReductionSite site{settings_.collective, group_, settings_.count, size_bytes(dtype),
                             static_cast<int>(settings_.root)};
    PendingReduction pending({{settings_.reduction, group_}}, true, group_);
    const bool scattered = settings_.collective == Collective::reduce_scatter;
    std::vector<Tensor> parts;
    parts.reserve(settings_.size);
    for (int member = 0; member < (scattered ? settings_.size : 1); ++member) {
      parts.push_back(output(scattered ? member : site.root));
    }
    const Shape& shape = evidence_.given.inputs[0].shape;
    const Tensor right = fold(reducer, inputs_, profile, site);
    Verdict own;
    check_reduced(
        {site_, group_[site.root], whole_layout(shape), inputs_, concatenate(parts),
         pending.ideal(inputs_), right, right,
         [&](Unexplained& elements) {
           if (pending.enumerable()) pending.explain(elements, profile.arithmetic(), profile);
         },
         Kind::backend_dependent, Kind::backend_dependent, settings_.reduction.op == ReduceOp::avg,
         [&](const Shape& index) { return terms_table(ravel(index, shape)); }},
        own);
    if (!own.finding) note_order_dependence(reducer, own);
    if (own.finding) own.notes.push_back(std::move(*own.finding));
    for (Finding& found : own.notes) {
      if (scattered) name_receiver(found);
      verdict.add(std::move(found));
    }
  }

 private:
  const Tensor& output(int member) const { return evidence_.outputs[group_[member]][0].tensor; }

  /// A reduce-scatter is judged as one tensor, so the rank that got the element is put in
  /// afterwards.
  void name_receiver(Finding& found) const {
    const int64_t position = ravel(*found.global_index, evidence_.given.inputs[0].shape);
    const int64_t part = settings_.count / settings_.size;
    const std::string judged_as = fmt::format("on rank {},", *found.rank);
    found.rank = group_[static_cast<int>(position / part)];
    found.local_index = Shape{position % part};
    if (found.message.starts_with(judged_as)) {
      found.message.replace(0, judged_as.size(), fmt::format("on rank {},", *found.rank));
    }
  }

  Table terms_table(int64_t position) const {
    RankTable table({"input"});
    for (int member = 0; member < settings_.size; ++member) {
      table.add(group_[member],
                {value_text(inputs_[member].dtype(), inputs_[member].bits(position))});
    }
    return std::move(table).finish(group_[0]);
  }

  void note_order_dependence(const Reducer& reducer, Verdict& verdict) const {
    const std::optional<OrderDependence> found =
        find_order_dependence(reducer, settings_.reduction.scalar, inputs_);
    if (!found) return;
    const Shape index = unravel(found->position, evidence_.given.inputs[0].shape);
    const auto& [first, second] = found->orders;
    Finding note{
        Kind::order_dependent,
        std::string(site_) + (found->changes_finiteness ? "-finiteness" : ""),
        fmt::format("element {} of {} depends on the order: it can be {} or {}", to_string(index),
                    site_, to_string(first.result), to_string(second.result)),
        group_[static_cast<int>(settings_.root)],
        terms_table(found->position),
        index,
        index};
    note.orders = {first, second};
    verdict.add(std::move(note));
  }

  const Evidence& evidence_;
  const CollectiveSettings& settings_;
  const Group& group_;
  std::string_view site_;
  std::vector<Tensor> inputs_;
};

}  // namespace

void judge_collective(const Evidence& evidence, Verdict& verdict) {
  const Mesh& mesh = evidence.given.mesh;
  const Input& input = evidence.given.inputs[0];
  const CollectiveSettings settings(evidence.given);
  const Collective collective = settings.collective;
  if (!check_output_count(evidence, 1, verdict)) return;
  Placements agreeing(mesh.ndim(), Placement::partial());
  for (const int dim : settings.dims) agreeing[dim] = Placement::replicate();
  const LocalTensor output =
      collect_output(evidence, 0, received_shape(settings, input.shape, 0), agreeing);
  const auto shape_of = [&](int rank) {
    return received_shape(settings, input.shape, mesh.coordinate(rank, settings.dims));
  };
  const bool replicated = collective == Collective::all_reduce ||
                          collective == Collective::all_gather ||
                          collective == Collective::broadcast;
  if (replicated
          ? !check_structure(name(collective), output, input.dtype, verdict)
          : !check_metadata(name(collective), output.ranks, input.dtype, shape_of, verdict)) {
    return;
  }
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    if (mesh.coordinate(rank, settings.dims) != 0) continue;
    const Group group = mesh.group(rank, settings.dims);
    const GroupJudge judge(evidence, settings, group);
    reduces(collective) ? judge.check_reduction(verdict) : judge.check_movement(verdict);
  }
}

}  // namespace rankcheck
