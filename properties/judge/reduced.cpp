#include "properties/judge/reduced.h"

#include "local_tensor/cast.h"
#include "local_tensor/scalar.h"
#include "local_tensor/slicing.h"
#include "properties/judge/pending_reduction.h"

namespace rankcheck {
namespace {

bool finite_at(const Tensor& tensor, int64_t index) {
  return is_finite(tensor.dtype(), tensor.bits(index));
}

void add_element(const ReducedShard& shard, Kind kind, int64_t index, const Tensor& expected,
                 std::string_view relation, Verdict& verdict) {
  if (!verdict.wants(kind, shard.site)) return;
  Finding found = element_finding(kind, shard.site, shard.rank, shard.layout, index,
                                  element_of(expected, index), element_of(shard.observed, index));
  found.message = fmt::format("on rank {}, element {} of {} is {}, {} {}", shard.rank,
                              to_string(*found.global_index), shard.site, to_string(*found.actual),
                              relation, to_string(*found.expected));
  found.table = shard.table(*found.global_index);
  verdict.add(std::move(found));
}

/// The first element that `selected` takes and that nothing explains. Explaining a wrong element
/// tries everything, so batches start small and grow only while they come out right.
std::optional<int64_t> first_wrong(const ReducedShard& shard,
                                   const std::function<bool(int64_t)>& selected) {
  constexpr size_t largest_batch = 4096;
  const Tensor& observed = shard.observed;
  size_t batch = shard.terms.size() > 64 ? 1 : 16;
  const auto next = [&](int64_t first) {
    return next_unlike_both(observed, shard.right, shard.likeliest, first);
  };
  std::vector<int64_t> positions;
  for (int64_t i = next(0); i < observed.numel();) {
    if (selected(i)) positions.push_back(i);
    i = next(i + 1);
    if (positions.empty() || (positions.size() < batch && i < observed.numel())) continue;
    Unexplained elements = Unexplained::select(shard.terms, observed, std::exchange(positions, {}));
    shard.explain(elements);
    if (!elements.empty()) return elements.positions[0];
    batch = std::min(4 * batch, largest_batch);
  }
  return std::nullopt;
}

void add_notes(const ReducedShard& shard, Verdict& verdict) {
  const Tensor& observed = shard.observed;
  SmallVector<std::pair<int64_t, Kind>, 3> notes;
  for (const auto& [difference, kind] : {std::pair(Difference::zero_sign, Kind::signed_zero),
                                         std::pair(Difference::finite, shard.finite_note),
                                         std::pair(Difference::nonfinite, shard.nonfinite_note)}) {
    if (!verdict.wants(kind, shard.site)) continue;
    const int64_t i = first_difference(observed, shard.ideal, difference);
    if (i < observed.numel()) notes.emplace_back(i, kind);
  }
  std::sort(notes.begin(), notes.end());
  for (const auto& [i, kind] : notes)
    add_element(shard, kind, i, shard.ideal, "where the ideal profile gives", verdict);
  if (!shard.averages || !has_nonfinite(observed)) return;
  for (int64_t i = 0; i < observed.numel() && verdict.wants(Kind::backend_dependent, shard.site);
       ++i) {
    if (finite_at(observed, i) || !all_finite(shard.terms, i)) continue;
    add_element(shard, Kind::backend_dependent, i, shard.ideal,
                "an overflow that the exact mean does not have; the ideal profile gives", verdict);
  }
}

}  // namespace

void for_each_shard(const Evidence& evidence, const MeshDims& resolved, const LocalTensor& output,
                    const MeshDims& created, const std::function<void(const ShardTerms&)>& visit) {
  const Mesh& mesh = output.mesh;
  const MeshDims partial = mesh_dims(evidence.inputs.local[0].placements, Placement::Kind::partial);
  const PendingReduction total =
      PendingReduction::of(mesh, 0, output.placements, created, output.ranks[0].dtype());
  std::vector<Tensor> output_terms(mesh.size(created));
  for (int rank = 0; rank < mesh.world_size(); ++rank) {
    if (output.first_replica(rank) != rank || mesh.coordinate(rank, created) != 0) continue;
    if (output.ranks[rank].numel() == 0) continue;
    ShardTerms shard{rank, output.layout(rank)};
    shard.terms.reserve(mesh.size(resolved));
    for (int term = 0; term < mesh.size(resolved); ++term) {
      const int index = mesh.coordinate(mesh.move(rank, resolved, term), partial);
      shard.terms.push_back(take(evidence.inputs.terms[0][index], shard.layout));
    }
    for (int term = 0; term < mesh.size(created); ++term)
      output_terms[term] = output.ranks[mesh.move(rank, created, term)];
    shard.observed = total.ideal(output_terms);
    visit(shard);
  }
}

bool all_finite(std::span<const Tensor> terms, int64_t index) {
  return std::all_of(terms.begin(), terms.end(),
                     [&](const Tensor& term) { return finite_at(term, index); });
}

void check_reduced(const ReducedShard& shard, Verdict& verdict) {
  if (!verdict.wants(Kind::nonfinite)) return;
  const auto nonfinite = [&](int64_t i) {
    return !finite_at(shard.observed, i) || !finite_at(shard.right, i) ||
           !all_finite(shard.terms, i);
  };
  std::optional<int64_t> wrong;
  if (!verdict.finding) wrong = first_wrong(shard, [](int64_t) { return true; });
  if (!verdict.finding && !wrong) return add_notes(shard, verdict);
  if (has_nonfinite(shard.observed) || has_nonfinite(shard.right) ||
      std::any_of(shard.terms.begin(), shard.terms.end(), has_nonfinite)) {
    if (const std::optional<int64_t> worse = first_wrong(shard, nonfinite)) wrong = worse;
  }
  if (!wrong) return;
  add_element(shard, nonfinite(*wrong) ? Kind::nonfinite : Kind::wrong_value, *wrong, shard.right,
              "but should be", verdict);
}

}  // namespace rankcheck
