#include <csignal>

#include "harness/cli/main.h"
#include "local_tensor/redistribute.h"

namespace {

using namespace rankcheck;

/// A right redistribution, except that a rank with an empty shard first does `misbehave`.
Subject on_empty_shard(const std::string& name, void (*misbehave)()) {
  return {name, "",
          [misbehave](Rank& rank, const Case& given, std::span<const Tensor> inputs) -> Output {
            const Input& input = given.inputs[0];
            if (inputs[0].numel() == 0 && count_elements(input.shape) > 0) misbehave();
            return {redistribute(rank, inputs[0], input.shape, input.placements,
                                 given.args.get<Placements>("to"))};
          }};
}

}  // namespace

int main(int argc, char** argv) {
  Registry registry;
  Property& property = registry.property("redistribute");
  property.add_subject(on_empty_shard(
      "throws", [] { throw std::runtime_error("it's <b>empty</b> \x1b[2J\n::error::&\xff"); }));
  property.add_subject(on_empty_shard("is-killed", [] { std::raise(SIGKILL); }));
  property.add_subject(on_empty_shard("exits", [] { std::_Exit(0); }));
  property.add_subject(on_empty_shard("segfaults", [] { std::raise(SIGSEGV); }));
  property.add_subject(on_empty_shard("aborts", [] { std::abort(); }));

  property.add_subject(on_empty_shard("spins", [] {
    for (volatile bool forever = true; forever;) {
    }
  }));
  property.add_subject({"always-declines", "",
                        [](Rank&, const Case&, auto) -> Output { throw Unsupported("all"); }});
  return rankcheck::main(argc, argv, registry);
}
