// libFuzzer's entry points. RANKCHECK_READER names the reader; scripts/fuzz-readers.sh runs each.

#include <cstdlib>

#include "tests/fuzz/readers.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace rankcheck::fuzzing;
  static const char* const name = std::getenv("RANKCHECK_READER");
  static const Reader reader = find_reader(name == nullptr ? "" : name);
  accepts(reader, {reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  char* text = reinterpret_cast<char*>(data);
  if (seed % 2 == 0) {
    const auto changed = rankcheck::fuzzing::mutate_json({text, size}, seed);
    if (changed && changed->size() <= max_size) return changed->copy(text, max_size);
  }
  return LLVMFuzzerMutate(data, size, max_size);
}
