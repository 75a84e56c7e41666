#include "properties/case.h"

#include "local_tensor/local_tensor.h"
#include "properties/seeded.h"

namespace rankcheck {

Placements Input::term_placements(const Mesh& mesh) const {
  return placements.empty() ? Placements(mesh.ndim(), Placement::partial()) : placements;
}

int Input::term_count(const Mesh& mesh) const { return count_terms(mesh, term_placements(mesh)); }

std::vector<Tensor> Case::terms(size_t input) const {
  const Input& given = inputs[input];
  if (!given.seed) return given.terms;
  std::vector<Tensor> made(given.term_count(mesh));
  for (size_t term = 0; term < made.size(); ++term) {
    made[term] = seeded_tensor(given.dtype, given.shape, *given.seed, input, term);
  }
  return made;
}

int64_t Case::total_elements() const {
  int64_t total = 0;
  for (const Input& input : inputs) {
    total =
        checked_add(total, checked_multiply(count_elements(input.shape), input.term_count(mesh)));
  }
  return total;
}

}  // namespace rankcheck
