#include "properties/transfer_plan/judge.h"

#include <cstring>

#include "properties/judge/compare.h"
#include "properties/transfer_plan/transfer_plan.h"

namespace rankcheck {
namespace {

constexpr std::string_view pieces_site = "pieces";

struct Claim : Piece {
  int rank;
};

struct CoverageFault {
  std::string message;
  std::optional<int> rank;
  /// The first few.
  std::vector<Range> gaps;
  std::vector<Range> overlaps;
};

/// The pieces of a rank that are not empty.
std::vector<Claim> claims_of(const Evidence& evidence, int rank) {
  const Tensor& table = evidence.outputs[rank][1].tensor;
  std::vector<Claim> claims;
  for (int64_t row = 0; row < table.shape()[0]; ++row) {
    Claim claim{{}, rank};
    std::memcpy(static_cast<Piece*>(&claim), table.data(3 * row), sizeof(Piece));
    if (claim.length != 0) claims.push_back(claim);
  }
  return claims;
}

std::string span_text(int64_t start, int64_t length) {
  return fmt::format("[{}, {})", start, static_cast<__int128>(start) + length);
}

std::optional<CoverageFault> find_out_of_range(const Evidence& evidence, const Claim& claim) {
  const auto outside = [&](int64_t start, int64_t count) {
    return start < 0 || claim.length < 0 || claim.length > count - start;
  };
  const int64_t whole = evidence.inputs.terms[0][0].numel();
  const int64_t buffer = evidence.outputs[claim.rank][0].tensor.numel();
  if (outside(claim.global, whole)) {
    return CoverageFault{fmt::format("rank {} claims elements {} of a tensor that has {}",
                                     claim.rank, span_text(claim.global, claim.length), whole),
                         claim.rank};
  }
  if (outside(claim.local, buffer)) {
    return CoverageFault{fmt::format("rank {} serves elements {} of a buffer that has {}",
                                     claim.rank, span_text(claim.local, claim.length), buffer),
                         claim.rank};
  }
  return std::nullopt;
}

std::optional<CoverageFault> find_gap_or_overlap(std::vector<Claim> claims, int64_t count) {
  std::stable_sort(claims.begin(), claims.end(),
                   [](const Claim& a, const Claim& b) { return a.global < b.global; });
  CoverageFault fault;
  const auto mark = [](std::vector<Range>& marked, Range range) {
    if (range.length() > 0 && marked.size() < Picture::max_spans) marked.push_back(range);
  };
  int64_t covered = 0;
  int covering_rank = 0;
  for (const Claim& claim : claims) {
    const int64_t stop = claim.global + claim.length;
    mark(fault.gaps, {covered, claim.global});
    mark(fault.overlaps, {claim.global, std::min(covered, stop)});
    if (!fault.overlaps.empty() && !fault.rank) {
      fault.message = fmt::format("ranks {} and {} both claim elements {}", covering_rank,
                                  claim.rank, span_text(claim.global, fault.overlaps[0].length()));
      fault.rank = claim.rank;
    }
    if (stop > covered) std::tie(covered, covering_rank) = std::pair(stop, claim.rank);
  }
  mark(fault.gaps, {covered, count});
  if (fault.gaps.empty()) return fault.rank ? std::optional(fault) : std::nullopt;
  fault.message += fmt::format("{}no rank claims elements {}", fault.rank ? ", and " : "",
                               span_text(fault.gaps[0].start, fault.gaps[0].length()));
  return fault;
}

std::optional<CoverageFault> find_coverage_fault(const Evidence& evidence,
                                                 const std::vector<Claim>& claims) {
  for (const Claim& claim : claims) {
    if (auto fault = find_out_of_range(evidence, claim)) return fault;
  }
  const Mesh& mesh = evidence.given.mesh;
  const MeshDims replicating =
      mesh_dims(evidence.given.inputs[0].placements, Placement::Kind::replicate);
  const int64_t count = evidence.inputs.terms[0][0].numel();
  std::optional<CoverageFault> together = find_gap_or_overlap(claims, count);
  if (!together || claims.empty()) return together;
  std::vector<std::vector<Claim>> replicas(mesh.size(replicating));
  for (const Claim& claim : claims)
    replicas[mesh.coordinate(claim.rank, replicating)].push_back(claim);
  for (std::vector<Claim>& replica : replicas) {
    if (replica.empty()) continue;
    if (auto fault = find_gap_or_overlap(std::move(replica), count)) return fault;
  }
  return std::nullopt;
}

Table plan_table(const Evidence& evidence, int focus) {
  constexpr size_t most_shown = 4;
  RankTable table({"shape", "offset", "claims"});
  for (int rank = 0; rank < evidence.given.mesh.world_size(); ++rank) {
    std::vector<std::string> spans;
    for (const Claim& claim : claims_of(evidence, rank)) {
      spans.push_back(spans.size() < most_shown ? span_text(claim.global, claim.length) : "...");
      if (spans.size() > most_shown) break;
    }
    const Layout layout = evidence.inputs.local[0].layout(rank);
    table.add(rank, {to_string(layout.shape), to_string(layout.offset),
                     spans.empty() ? "nothing" : fmt::to_string(fmt::join(spans, " "))});
  }
  return std::move(table).finish(focus);
}

void check_claim(const Evidence& evidence, const Claim& claim, Verdict& verdict) {
  const Tensor& whole = evidence.inputs.terms[0][0];
  const Tensor& buffer = evidence.outputs[claim.rank][0].tensor;
  const int64_t bytes = claim.length * size_bytes(whole.dtype());
  if (std::memcmp(whole.data(claim.global), buffer.data(claim.local), bytes) == 0) return;
  Verdict piece;
  check_bits(pieces_site, claim.rank, whole_layout({claim.length}),
             buffer.view(claim.local, {claim.length}), whole.view(claim.global, {claim.length}),
             piece);
  Finding& found = *piece.finding;
  if (!verdict.wants(found.kind)) return;
  const int64_t within = (*found.local_index)[0];
  found.local_index = unravel(claim.local + within, buffer.shape());
  found.global_index = unravel(claim.global + within, whole.shape());
  found.message = fmt::format("rank {} serves {} as element {}, which is {}", claim.rank,
                              to_string(*found.actual), to_string(*found.global_index),
                              to_string(*found.expected));
  found.table = plan_table(evidence, claim.rank);
  verdict.add(std::move(found));
}

bool check_plan_structure(const Evidence& evidence, Verdict& verdict) {
  if (!check_output_count(evidence, 2, verdict)) return false;
  const LocalTensor buffers = collect_output(evidence, 0, {}, {});
  const LocalTensor tables = collect_output(evidence, 1, {}, {});
  const auto any_shape = [&](int rank) { return buffers.ranks[rank].shape(); };
  const auto three_columns = [&](int rank) { return Shape{tables.ranks[rank].numel() / 3, 3}; };
  return check_metadata(pieces_site, tables.ranks, DType::int64, three_columns, verdict) &&
         check_metadata("buffer", buffers.ranks, evidence.given.inputs[0].dtype, any_shape,
                        verdict);
}

std::vector<Claim> all_claims(const Evidence& evidence) {
  std::vector<Claim> claims;
  for (int rank = 0; rank < evidence.given.mesh.world_size(); ++rank) {
    const std::vector<Claim> own = claims_of(evidence, rank);
    claims.insert(claims.end(), own.begin(), own.end());
  }
  return claims;
}

}  // namespace

std::vector<Picture> picture_transfer_plan(const Evidence& evidence) {
  constexpr int64_t far = int64_t{1} << 40;
  if (Verdict malformed; !check_plan_structure(evidence, malformed)) return {};
  const int world = evidence.given.mesh.world_size();
  Picture picture{"elements claimed, row-major", evidence.inputs.terms[0][0].numel()};
  for (int rank = 0; rank < world; ++rank) {
    if (!Picture::shows(rank, world)) continue;
    std::vector<Range>& spans = picture.lanes.emplace_back(Picture::Lane{rank}).spans;
    for (const Claim& claim : claims_of(evidence, rank)) {
      const int64_t start = std::clamp(claim.global, -far, far);
      if (spans.size() < Picture::max_spans)
        spans.push_back({start, start + std::clamp<int64_t>(claim.length, 0, far)});
    }
  }
  if (const auto fault = find_coverage_fault(evidence, all_claims(evidence))) {
    picture.gaps = fault->gaps;
    picture.overlaps = fault->overlaps;
  }
  return {picture};
}

void judge_transfer_plan(const Evidence& evidence, Verdict& verdict) {
  if (!check_plan_structure(evidence, verdict)) return;
  const std::vector<Claim> claims = all_claims(evidence);
  if (const std::optional<CoverageFault> fault = find_coverage_fault(evidence, claims)) {
    return verdict.add({Kind::coverage, std::string(pieces_site), fault->message, fault->rank,
                        plan_table(evidence, fault->rank.value_or(0))});
  }
  for (const Claim& claim : claims) check_claim(evidence, claim, verdict);
}

}  // namespace rankcheck
