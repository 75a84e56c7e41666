// Enough of NCCL's interface to run the transport on host memory. Ranks exchange files, and the
// arithmetic is the simulator's, so this checks how NCCL is called and says nothing of its bits.
//
// It enforces what NCCL asks of a caller: polling a non-blocking communicator before the next call,
// one GPU per rank of a host, and a scalar's dtype. The variable MOCK_NCCL picks a behaviour:
//   rewired    rings and trees other than the default ones, and different on each channel
//   wide       unpinned sums accumulate in float64, as no pairwise tree does
//   old        version 2.28.9, whose one-rank multiply leaves a tail unwritten
//   stuck      a reduction never ends, and blocks the abort of any other communicator

#include <nccl.h>
#include <unistd.h>

#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "local_tensor/cast.h"
#include "local_tensor/errors.h"
#include "local_tensor/fold.h"
#include "local_tensor/nccl_order.h"
#include "local_tensor/scalar.h"

struct ncclComm {
  std::filesystem::path folder;
  int size;
  int rank;
  std::map<std::string, int> sent;
  std::map<std::string, int> received;
  /// Each returns false while it has to wait.
  std::deque<std::function<bool()>> pending;
  ncclResult_t error = ncclSuccess;
  std::vector<std::pair<ncclDataType_t, double>> scalars;
};

namespace rankcheck {
namespace {

int group_depth = 0;
ncclComm_t stuck = nullptr;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

DType dtype_of(ncclDataType_t type) {
  const std::map<int, DType> dtypes = {
      {ncclInt8, DType::int8},        {ncclUint8, DType::uint8},     {ncclInt32, DType::int32},
      {ncclInt64, DType::int64},      {ncclFloat16, DType::float16}, {ncclFloat32, DType::float32},
      {ncclFloat64, DType::float64},  {10, DType::float8_e4m3fn},    {11, DType::float8_e5m2},
      {ncclBfloat16, DType::bfloat16}};
  return dtypes.at(type);
}

void post(ncclComm_t comm, const std::string& topic, int peer, std::string_view bytes) {
  const std::string line = fmt::format("{}-{}-{}", topic, comm->rank, peer);
  const std::filesystem::path path = comm->folder / fmt::format("{}-{}", line, comm->sent[line]++);
  std::ofstream(path.string() + ".draft", std::ios::binary) << bytes;
  std::filesystem::rename(path.string() + ".draft", path);
}

std::optional<std::string> collect(ncclComm_t comm, const std::string& topic, int peer) {
  const std::string line = fmt::format("{}-{}-{}", topic, peer, comm->rank);
  const std::filesystem::path path =
      comm->folder / fmt::format("{}-{}", line, comm->received[line]);
  std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  ++comm->received[line];
  std::filesystem::remove(path);
  return (std::ostringstream() << file.rdbuf()).str();
}

ncclResult_t refuse(ncclComm_t comm) { return comm->error = ncclInvalidArgument; }

/// Gives every rank the bytes of all, and then runs `finish`.
ncclResult_t share(ncclComm_t comm, const void* data, size_t size,
                   const std::function<void(const std::vector<std::string>&)>& finish) {
  if (comm->error != ncclSuccess || !comm->pending.empty()) return refuse(comm);
  for (int peer = 0; peer < comm->size; ++peer) {
    post(comm, "all", peer, {static_cast<const char*>(data), size});
  }
  comm->pending.emplace_back([=, parts = std::vector<std::string>()]() mutable {
    while (std::ssize(parts) < comm->size) {
      std::optional<std::string> part = collect(comm, "all", static_cast<int>(parts.size()));
      if (!part) return false;
      parts.push_back(std::move(*part));
    }
    finish(parts);
    return true;
  });
  return ncclInProgress;
}

Profile pinned_profile(int size) {
  Tuning tuning;
  NcclSettings& nccl = tuning.nccl;
  nccl.algorithm = variable("NCCL_ALGO") == "Ring" ? Algorithm::ring : Algorithm::tree;
  nccl.protocol =
      static_cast<Protocol>(find_name("protocol", variable("NCCL_PROTO"), protocol_names));
  nccl.channels = std::stoi(variable("NCCL_MAX_NCHANNELS"));
  if (variable("NCCL_THREAD_THRESHOLDS") == "0 0 0 0 0 0") nccl.channel_bytes = 0;
  ncclGetVersion(&nccl.version);
  nccl.ranks_per_node = variable("MOCK_NCCL_GPUS") == "1" ? 1 : 0;
  std::vector<int> ring = Group(size).ranks();
  for (int channel = 0; variable("MOCK_NCCL") == "rewired" && channel < nccl.channels; ++channel) {
    for (int i = 0; i < 3; ++i) std::next_permutation(ring.begin() + 1, ring.end());
    tuning.groups[Group(size)].rings.push_back(ring);
    tuning.groups[Group(size)].trees.push_back(relabel(balanced_tree(size), ring));
  }
  return Profile::tuned(Profile::Base::nccl, tuning);
}

Tensor reduce_terms(std::vector<Tensor> terms, const std::vector<Reducer>& reducers,
                    const ReductionSite& site) {
  const DType dtype = terms[0].dtype();
  const int size = site.group.size();
  const Reducer& reducer = reducers[0];
  if (!variable("NCCL_ALGO").empty()) return fold(reducers, terms, pinned_profile(size), site);
  if (variable("MOCK_NCCL") == "wide" && reducer.op() == ReduceOp::sum && is_floating(dtype)) {
    for (Tensor& term : terms) term = cast(term, DType::float64);
    return cast(fold_ideal(terms, ReduceOp::sum), dtype);
  }
  // Unpinned, the algorithm depends on the op, as PAT's does.
  return reducer.premultiplies() ? fold(reducers, terms, Profile::nccl(), site)
                                 : fold(reducer, terms, balanced_tree(size));
}

/// Each block of the old one-rank kernel took count / blocks elements, rounded down.
int64_t count_written_alone(int64_t count, int64_t width) {
  if (variable("MOCK_NCCL") != "old") return count;
  const int64_t blocks = std::min<int64_t>(32, ceil_divide(count * width, 16384));
  return std::min(count, blocks * round_up(count / blocks, 16 / width));
}

ncclResult_t reduce(Collective collective, const void* in, void* out, int64_t count,
                    ncclDataType_t type, ncclRedOp_t op, int root, ncclComm_t comm) {
  constexpr std::array ops = {ReduceOp::sum, ReduceOp::prod, ReduceOp::max, ReduceOp::min,
                              ReduceOp::avg};
  const DType dtype = dtype_of(type);
  const int64_t width = size_bytes(dtype);
  if (op >= ncclNumOps && comm->scalars.at(op - ncclNumOps).first != type) return refuse(comm);
  const Reduction reduction =
      op < ncclNumOps ? Reduction(ops[op])
                      : Reduction(ReduceOp::premul_sum, comm->scalars[op - ncclNumOps].second);
  const bool multiplies_alone = comm->size == 1 && op >= ncclAvg;
  if (multiplies_alone && is_float8(dtype)) return refuse(comm);
  if (variable("MOCK_NCCL") == "stuck") {
    stuck = comm;
    comm->pending.emplace_back([] { return false; });
    return ncclInProgress;
  }
  std::string payload(static_cast<const char*>(in), count * width);
  payload += fmt::to_string(reduction.scalar);
  return share(comm, payload.data(), payload.size(), [=](const std::vector<std::string>& parts) {
    std::vector<Tensor> terms;
    std::vector<Reducer> reducers;
    for (const std::string& part : parts) {
      std::memcpy(terms.emplace_back(Tensor::empty(dtype, {count})).mutable_data(), part.data(),
                  count * width);
      reducers.emplace_back(Profile::nccl().arithmetic(), dtype,
                            Reduction(reduction.op, std::stod(part.substr(count * width))),
                            comm->size);
    }
    const Tensor all =
        reduce_terms(terms, reducers, {collective, Group(comm->size), count, width, root});
    const bool scatters = collective == Collective::reduce_scatter;
    int64_t written = scatters ? count / comm->size : count;
    if (multiplies_alone) written = count_written_alone(count, width);
    if (collective == Collective::reduce && comm->rank != root) return;
    std::memcpy(out, all.data(scatters ? comm->rank * written : 0), written * width);
  });
}

}  // namespace
}  // namespace rankcheck

using namespace rankcheck;

ncclResult_t ncclGetVersion(int* version) {
  *version = variable("MOCK_NCCL") == "old" ? 22809 : 23007;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : "invalid argument";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return "said by the mock"; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  if (variable("NCCL_SOCKET_IFNAME") != "=lo" || !variable("NCCL_COMM_ID").empty() ||
      variable("NCCL_RAS_ENABLE") != "0") {
    return ncclInvalidUsage;
  }
  static int made = 0;
  *uniqueId = {};
  fmt::format_to(uniqueId->internal, "{}-{}", getpid(), made++);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank,
                                    ncclConfig_t* config) {
  if (config->blocking != 0) return ncclInvalidUsage;
  ncclComm_t made = *comm = new ncclComm{
      std::filesystem::path(variable("MOCK_NCCL_FOLDER")) / commId.internal, nranks, rank};
  std::filesystem::create_directories(made->folder);
  const std::string place = variable("NCCL_HOSTID") + "/" + variable("MOCK_NCCL_GPU");
  return share(made, place.data(), place.size(), [=](const std::vector<std::string>& places) {
    if (std::count(places.begin(), places.end(), place) > 1) made->error = ncclInvalidUsage;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  while (!comm->pending.empty() && comm->pending.front()()) comm->pending.pop_front();
  *asyncError = comm->error == ncclSuccess && !comm->pending.empty() ? ncclInProgress : comm->error;
  // Many ranks poll on few cores.
  if (*asyncError == ncclInProgress) usleep(200);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (stuck != nullptr && stuck != comm) pause();
  stuck = nullptr;
  std::ofstream(comm->folder.parent_path() / fmt::format("aborted-{}", comm->rank)).flush();
  delete comm;
  return ncclSuccess;
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* op, void* scalar, ncclDataType_t datatype,
                                      ncclScalarResidence_t /*residence*/, ncclComm_t comm) {
  Bits bits = 0;
  std::memcpy(&bits, scalar, size_bytes(dtype_of(datatype)));
  *op = static_cast<ncclRedOp_t>(ncclNumOps + comm->scalars.size());
  comm->scalars.emplace_back(datatype, to_double(dtype_of(datatype), bits));
  return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t /*op*/, ncclComm_t comm) {
  comm->scalars.pop_back();
  return ncclSuccess;
}

ncclResult_t ncclAllReduce(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t /*stream*/) {
  return reduce(Collective::all_reduce, sendbuff, recvbuff, count, datatype, op, 0, comm);
}

ncclResult_t ncclReduce(const void* sendbuff, void* recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t /*stream*/) {
  return reduce(Collective::reduce, sendbuff, recvbuff, count, datatype, op, root, comm);
}

ncclResult_t ncclReduceScatter(const void* sendbuff, void* recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t /*stream*/) {
  return reduce(Collective::reduce_scatter, sendbuff, recvbuff, recvcount * comm->size, datatype,
                op, 0, comm);
}

ncclResult_t ncclAllGather(const void* sendbuff, void* recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t /*stream*/) {
  const size_t bytes = sendcount * size_bytes(dtype_of(datatype));
  return share(comm, sendbuff, bytes, [=](const std::vector<std::string>& parts) {
    auto* out = static_cast<char*>(recvbuff);
    for (const std::string& part : parts) out += part.copy(out, bytes);
  });
}

ncclResult_t ncclBroadcast(const void* sendbuff, void* recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t /*stream*/) {
  const size_t bytes = count * size_bytes(dtype_of(datatype));
  return share(comm, sendbuff, comm->rank == root ? bytes : 0,
               [=](const auto& parts) { parts[root].copy(static_cast<char*>(recvbuff), bytes); });
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t /*stream*/) {
  if (group_depth == 0) return ncclInvalidUsage;
  const size_t bytes = count * size_bytes(dtype_of(datatype));
  post(comm, "message", peer, {static_cast<const char*>(sendbuff), bytes});
  return ncclSuccess;
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t /*stream*/) {
  if (group_depth == 0) return ncclInvalidUsage;
  comm->pending.emplace_back([=, bytes = count * size_bytes(dtype_of(datatype))] {
    const std::optional<std::string> message = collect(comm, "message", peer);
    if (message && message->size() != bytes) refuse(comm);
    if (message) message->copy(static_cast<char*>(recvbuff), bytes);
    return message.has_value();
  });
  return ncclSuccess;
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() { return --group_depth < 0 ? ncclInvalidUsage : ncclInProgress; }
