#pragma once

#include <nccl.h>

#include "local_tensor/backend.h"

namespace rankcheck::cuda {

/// NCCL's functions, loaded at run time. The library stays loaded, since it starts threads.
class NcclLibrary {
  void* handle_;
  void* find(const char* symbol) const;

 public:
  /// Throws CannotRun for a file that cannot be loaded or is not NCCL 2.14 or later.
  explicit NcclLibrary(const std::string& path);

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define RANKCHECK_NCCL_FUNCTION(Name) \
  decltype(&nccl##Name) Name = reinterpret_cast<decltype(&nccl##Name)>(find("nccl" #Name))
  // NOLINTEND(bugprone-macro-parentheses)
  RANKCHECK_NCCL_FUNCTION(GetVersion);
  RANKCHECK_NCCL_FUNCTION(GetErrorString);
  RANKCHECK_NCCL_FUNCTION(GetLastError);
  RANKCHECK_NCCL_FUNCTION(GetUniqueId);
  RANKCHECK_NCCL_FUNCTION(CommInitRankConfig);
  RANKCHECK_NCCL_FUNCTION(CommGetAsyncError);
  RANKCHECK_NCCL_FUNCTION(CommAbort);
  RANKCHECK_NCCL_FUNCTION(RedOpCreatePreMulSum);
  RANKCHECK_NCCL_FUNCTION(RedOpDestroy);
  RANKCHECK_NCCL_FUNCTION(AllReduce);
  RANKCHECK_NCCL_FUNCTION(Reduce);
  RANKCHECK_NCCL_FUNCTION(ReduceScatter);
  RANKCHECK_NCCL_FUNCTION(AllGather);
  RANKCHECK_NCCL_FUNCTION(Broadcast);
  RANKCHECK_NCCL_FUNCTION(Send);
  RANKCHECK_NCCL_FUNCTION(Recv);
  RANKCHECK_NCCL_FUNCTION(GroupStart);
  RANKCHECK_NCCL_FUNCTION(GroupEnd);
#undef RANKCHECK_NCCL_FUNCTION

  int version = 0;
};

/// Sets the variables that confine NCCL to one interface and pin its order. It reads them once, so
/// this comes first. A rank that `shares_gpu` with an earlier one poses as a host of its own, since
/// NCCL refuses two ranks of one host on one GPU.
void set_nccl_environment(const BackendSetup& setup, bool shares_gpu);

}  // namespace rankcheck::cuda
