#include "local_tensor/storage.h"

#include <sys/mman.h>

#include <atomic>
#include <memory>
#include <new>

#include "local_tensor/errors.h"
#include "local_tensor/memory_budget.h"

namespace rankcheck {
namespace {

constexpr int64_t huge_page_bytes = int64_t{2} << 20;

std::atomic<int64_t> held_bytes = 0;

/// Faulting a large tensor in by 4 KiB pages costs more than computing it.
void prefer_huge_pages(void* memory, int64_t size_bytes) {
  auto space = static_cast<size_t>(size_bytes);
  if (std::align(huge_page_bytes, huge_page_bytes, memory, space) != nullptr) {
    madvise(memory, space - space % huge_page_bytes, MADV_HUGEPAGE);
  }
}

/// Vector loads that straddle cache lines cost a long loop a tenth of its speed.
void* allocate_bytes(int64_t size_bytes) {
  constexpr size_t line_bytes = 64;
  static_assert(sizeof(Storage) % (line_bytes / 2) == 0);
  const size_t total = sizeof(Storage) + static_cast<size_t>(size_bytes);
  if (total < 1024 * line_bytes) return std::malloc(total);
  return std::aligned_alloc(line_bytes, total / line_bytes * line_bytes + line_bytes);
}

}  // namespace

boost::intrusive_ptr<Storage> Storage::allocate(int64_t size_bytes) {
  const int64_t held = held_bytes.load(std::memory_order_relaxed);
  void* memory = size_bytes > memory_budget_bytes() - held ? nullptr : allocate_bytes(size_bytes);
  if (memory == nullptr) {
    throw OutOfMemory("a tensor of {} does not fit in memory: {} are in use, of {}",
                      bytes_text(static_cast<double>(size_bytes)),
                      bytes_text(static_cast<double>(held)),
                      bytes_text(static_cast<double>(memory_budget_bytes())));
  }
  if (size_bytes >= 2 * huge_page_bytes) prefer_huge_pages(memory, size_bytes);
  held_bytes.fetch_add(size_bytes, std::memory_order_relaxed);
  return {new (memory) Storage(size_bytes)};
}

void Storage::destroy() {
  held_bytes.fetch_sub(size_bytes_, std::memory_order_relaxed);
  this->~Storage();
  std::free(this);
}

}  // namespace rankcheck
