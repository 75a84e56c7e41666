#include "properties/equal_shards/subjects.h"

#include "local_tensor/slicing.h"

namespace rankcheck {
namespace {

using ChooseDim = int (*)(const Shape& shape, int degree);

int by_rows(const Shape& /*shape*/, int /*degree*/) { return 0; }

int single_row_by_columns(const Shape& shape, int degree) {
  return shape.size() == 2 && shape[0] == 1 && shape[1] % degree == 0 ? 1 : 0;
}

enum class Padding { none, to_first_rank };

/// Muon's round trip for a batch of like matrices, at most one for each member of the group.
class MuonBatch {
 public:
  MuonBatch(const Rank& rank, const Case& given, const Tensor& like, ChooseDim choose,
            Padding padding)
      : group_(rank.along(sharding_dims(given))),
        mesh_(rank.mesh()),
        like_(like),
        placements_(sharded_on(given, choose(like.shape(), group_.size()))),
        piece_(layout_of(padding == Padding::none ? group_.rank() : 0).shape) {}

  /// `matrices[0]` is matrix number `first` of the case.
  void run(std::span<const Tensor> matrices, size_t first, Output& output) const {
    const auto owner_of = [&](size_t i) { return static_cast<int>((first + i) % group_.size()); };
    const Layout own = layout_of(group_.rank());
    Tensor message = empty_message();
    bool owns = false;
    for (size_t i = 0; i < matrices.size(); ++i) {
      write_piece(message, owner_of(i), take(matrices[i], own));
      owns |= owner_of(i) == group_.rank();
    }
    message = group_.all_to_all(message);
    Tensor rebuilt;
    if (owns) {
      rebuilt = Tensor::empty(like_.dtype(), like_.shape());
      for (int member = 0; member < group_.size(); ++member) {
        const Layout layout = layout_of(member);
        put(rebuilt, layout, read_piece(message, member, layout));
      }
    }
    message = empty_message();
    for (int member = 0; owns && member < group_.size(); ++member) {
      write_piece(message, member, take(rebuilt, layout_of(member)));
    }
    message = group_.all_to_all(message);
    for (size_t i = 0; i < matrices.size(); ++i) {
      output.emplace_back(read_piece(message, owner_of(i), own), placements_);
      output.emplace_back(owner_of(i) == group_.rank() ? rebuilt : Tensor());
    }
  }

 private:
  Layout layout_of(int member) const {
    return local_layout(like_.shape(), mesh_, placements_, group_.group()[member]);
  }

  Tensor empty_message() const {
    return Tensor::zeros(like_.dtype(), {group_.size(), count_elements(piece_)});
  }

  void write_piece(Tensor& message, int member, const Tensor& shard) const {
    const Tensor piece = resize(shard, piece_);
    std::copy_n(piece.data(), piece.size_bytes(), message.mutable_data(member * piece.numel()));
  }

  Tensor read_piece(const Tensor& message, int member, const Layout& layout) const {
    return resize(message.view(member * count_elements(piece_), piece_), layout.shape);
  }

  Communicator group_;
  const Mesh& mesh_;
  const Tensor& like_;
  Placements placements_;
  Shape piece_;
};

SubjectFunction muon_round_trip(ChooseDim choose, Padding padding) {
  return [=](Rank& rank, const Case& given, std::span<const Tensor> matrices) {
    const auto degree = static_cast<size_t>(rank.mesh().size(sharding_dims(given)));
    Output output;
    for (size_t first = 0, last = 0; first < matrices.size(); first = last) {
      const Tensor& like = matrices[first];
      while (last < matrices.size() && last - first < degree &&
             matrices[last].shape() == like.shape() && matrices[last].dtype() == like.dtype()) {
        ++last;
      }
      MuonBatch(rank, given, like, choose, padding)
          .run(matrices.subspan(first, last - first), first, output);
    }
    return output;
  };
}

}  // namespace

MeshDims sharding_dims(const Case& given) {
  return mesh_dims(given.inputs[0].placements, Placement::Kind::shard);
}

Placements sharded_on(const Case& given, int dim) {
  Placements placements(given.mesh.ndim());
  for (const int mesh_dim : sharding_dims(given)) placements[mesh_dim] = Placement::shard(dim);
  return placements;
}

std::vector<Subject> equal_shards_subjects() {
  using Role = Subject::Role;
  return {
      {"reference", "shards rows, and pads every shard to the first rank's",
       muon_round_trip(by_rows, Padding::to_first_rank), Role::reference},
      {"rows", "shards rows and does not pad", muon_round_trip(by_rows, Padding::none),
       Role::faulty},
      {"single-row-by-columns", "does not pad, but shards a single row by columns if they divide",
       muon_round_trip(single_row_by_columns, Padding::none), Role::faulty},
  };
}

}  // namespace rankcheck
