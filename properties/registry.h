#pragma once

#include <memory>

#include "properties/property.h"

namespace rankcheck {

/// The properties that a program knows: the six built in, and any of its own.
class Registry {
 public:
  Registry();

  /// Throws BadInput if the name is taken.
  Property& add(std::unique_ptr<Property> property);

  /// Throws BadInput for an unknown name.
  const Property& property(std::string_view name) const;
  Property& property(std::string_view name);

  const std::vector<std::unique_ptr<Property>>& properties() const { return properties_; }

 private:
  std::vector<std::unique_ptr<Property>> properties_;
  std::vector<std::string_view> names_;
};

}  // namespace rankcheck
