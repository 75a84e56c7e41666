#include "properties/registry.h"

#include "properties/collective/collective.h"
#include "properties/equal_shards/equal_shards.h"
#include "properties/float8_gather/float8_gather.h"
#include "properties/op_order/op_order.h"
#include "properties/redistribute/redistribute.h"
#include "properties/transfer_plan/transfer_plan.h"

namespace rankcheck {

Registry::Registry() {
  add(make_redistribute_property());
  add(make_float8_gather_property());
  add(make_equal_shards_property());
  add(make_transfer_plan_property());
  add(make_op_order_property());
  add(make_collective_property());
}

Property& Registry::add(std::unique_ptr<Property> property) {
  for (const std::string_view name : names_) {
    if (fold_name(name) == fold_name(property->name())) {
      throw BadInput("there already is a property named \"{}\"", name);
    }
  }
  names_.push_back(property->name());
  return *properties_.emplace_back(std::move(property));
}

const Property& Registry::property(std::string_view name) const {
  return *properties_[find_name("property", name, names_)];
}

Property& Registry::property(std::string_view name) {
  return *properties_[find_name("property", name, names_)];
}

}  // namespace rankcheck
