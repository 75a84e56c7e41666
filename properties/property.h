#pragma once

#include <functional>

#include "local_tensor/local_tensor.h"
#include "local_tensor/rank.h"
#include "properties/case.h"

namespace rankcheck {

class Draw;

/// A tensor that a rank returns. Where the property leaves the placements to the subject, the
/// subject states them here.
struct Placed {
  Placed(Tensor tensor = {}, Placements placements = {})
      : tensor(std::move(tensor)), placements(std::move(placements)) {}

  Tensor tensor;
  Placements placements;
};

/// What one rank returns; each property says what belongs in it.
using Output = std::vector<Placed>;

/// The code under test, as one rank runs it. `inputs` has the rank's part of each of the case's.
using SubjectFunction = std::function<Output(Rank&, const Case&, std::span<const Tensor> inputs)>;

struct Subject {
  enum class Role : uint8_t { user, reference, faulty };

  std::string name;
  std::string description;
  SubjectFunction run;
  Role role = Role::user;
};

/// A case's inputs, made ready.
struct Inputs {
  /// Per input, the unsharded terms, from which the judge works.
  std::vector<std::vector<Tensor>> terms;
  /// Per input, what the ranks are given.
  std::vector<LocalTensor> local;

  SmallVector<Tensor, 2> of_rank(int rank) const;
};

/// A run in which every rank returned.
struct Evidence {
  const Case& given;
  const Inputs& inputs;
  /// By rank.
  const std::vector<Output>& outputs;
};

/// The awkward features of a case, counted to show what a run has covered.
struct Traits {
  bool uneven = false;
  bool empty_shard = false;
  bool nonfinite = false;

  /// Takes in how a tensor of `shape` falls to the ranks.
  void include(const Shape& shape, const Mesh& mesh, const Placements& placements);
  /// The same from the sizes of its largest and smallest shard.
  void include_shards(int64_t most, int64_t least) {
    uneven |= least != most;
    empty_shard |= least == 0 && most > 0;
  }
};

/// A claim about distributed code: the cases that it covers, how to judge a run, and its subjects.
class Property {
 public:
  struct Signature {
    std::string name;
    std::string claim;
    std::vector<ArgSpec> args;
    int max_inputs = 1;
    bool takes_partial = false;
    /// Inputs have no placements, and `shape` is each rank's own.
    bool per_rank_inputs = false;
    /// What `sweep` takes where the user says nothing else.
    Args example_args;
    Placement example_placement = Placement::shard(0);
  };

  explicit Property(Signature signature) : signature_(std::move(signature)) {}
  virtual ~Property() = default;

  const Signature& signature() const { return signature_; }
  const std::string& name() const { return signature_.name; }

  const std::vector<Subject>& subjects() const { return subjects_; }
  /// Throws BadInput if there is none of that name, or for `add_subject` if there already is.
  const Subject& subject(std::string_view name) const;
  void add_subject(Subject subject);

  /// Throws BadInput, naming the key at fault, for a case that this property cannot run.
  virtual void validate(const Case& /*given*/) const {}
  virtual void judge(const Evidence& evidence, Verdict& verdict) const = 0;
  /// Draws mesh, inputs and args into a case whose profile is already chosen.
  virtual void draw(Draw& draw, Case& drawn) const = 0;

  /// Whether the unsharded computation takes these inputs. If not, a rank may throw too.
  virtual bool is_defined(const Inputs& /*inputs*/) const { return true; }
  /// Pictures for a report, besides those of the placements, from a run in which all ranks
  /// returned.
  virtual std::vector<Picture> pictures(const Evidence& /*evidence*/) const { return {}; }
  /// Brings args back in line after shrinking has changed the mesh or a shape.
  virtual void repair(Case& /*edited*/) const {}
  /// The values of an input.
  virtual std::vector<Tensor> terms(const Case& given, size_t input) const {
    return given.terms(input);
  }
  /// How the ranks are given an input.
  virtual Placements given_placements(const Case& given, const Input& input) const;
  /// The bytes that a run holds at its peak, besides the inputs.
  virtual double working_bytes(const Case& /*given*/) const { return 0; }
  virtual Traits traits(const Case& given) const;

  /// What a recording holds of a rank's output, flat, and its dtype.
  virtual Tensor recorded(const Output& output) const;
  virtual DType recorded_dtype(const Case& given) const { return given.inputs[0].dtype; }

 private:
  Signature signature_;
  std::vector<Subject> subjects_;
};

/// The size of one term of the input.
double whole_bytes(const Input& input);

/// Whether every shard is one stretch of the whole, so that sharding and joining copy nothing.
bool shards_are_contiguous(const Shape& shape, const Mesh& mesh, const Placements& placements);

}  // namespace rankcheck
