#include "properties/rapidcheck/generator.h"

namespace rankcheck {
namespace {

rc::Shrinkable<Case> shrinkable_case(const Property& property, Case given) {
  return rc::shrinkable::shrinkRecur(std::move(given), [&property](const Case& start) {
    return rc::Seq<Case>([next = Simplifications(property, start)]() mutable -> rc::Maybe<Case> {
      std::optional<Case> simpler = next();
      if (!simpler) return rc::Nothing;
      return std::move(*simpler);
    });
  });
}

}  // namespace

rc::Gen<Case> case_generator(const Property& property, std::string subject, DrawOptions options) {
  return [&property, subject = std::move(subject), options = std::move(options)](
             const rc::Random& random, int /*size*/) {
    return shrinkable_case(property,
                           draw_case(property, subject, rc::Random(random).next(), options));
  };
}

}  // namespace rankcheck
