// `replay_fuzz_inputs READER MUTATIONS FILE...` gives a reader each file, and that many seeded
// mutations of it. It needs no libFuzzer.

#include <span>

#include "local_tensor/errors.h"
#include "reports/files.h"
#include "tests/fuzz/readers.h"

int main(int argc, char** argv) {
  using namespace rankcheck;
  invariant(argc > 3, "a reader, a number of mutations and files are given");
  const fuzzing::Reader reader = fuzzing::find_reader(argv[1]);
  const int mutations = std::stoi(argv[2]);
  for (const char* path : std::span(argv, argc).subspan(3)) {
    const std::string bytes = read_file(path);
    fmt::print(stderr, "{}: ", path);
    fmt::print(stderr, "{}\n", fuzzing::accepts(reader, bytes) ? "accepted" : "refused");
    for (int seed = 1; seed <= mutations; ++seed) {
      if (const auto changed = fuzzing::mutate_json(bytes, seed))
        fuzzing::accepts(reader, *changed);
    }
  }
}
