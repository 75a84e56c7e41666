// One suite for every backend. A body checks its results against plain arithmetic and throws where
// they differ; on a real backend, every step must also have the simulator's bits.

#include "cuda_backend/nccl_backend.h"
#include "local_tensor/simulator.h"
#include "tests/replay/mock/mock.h"
#include "tests/replay/support.h"

namespace rankcheck {
namespace {

struct Variant {
  DType dtype = DType::float32;
  ReduceOp op = ReduceOp::sum;
  int64_t count = 5;
};

using Check = void (*)(Rank&, const Variant&);

Tensor tabulate(DType dtype, int64_t count, const std::function<double(int64_t)>& value) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = value(i);
  return Tensor::from_values(dtype, {count}, values);
}

void require_equal(std::string_view what, const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return;
  throw std::logic_error(
      fmt::format("{} gave {}, not {}", what, to_string(actual), to_string(expected)));
}

/// What `from` has for `to`: arbitrary bits, NaNs among them.
Tensor parcel(const Variant& variant, int from, int to, int64_t count) {
  return random_term(variant.dtype, count, 100 * from + to, /*specials=*/true);
}

Tensor joined(int size, const std::function<Tensor(int)>& part) {
  std::vector<Tensor> parts;
  parts.reserve(size);
  for (int member = 0; member < size; ++member) parts.push_back(part(member));
  return concatenate(parts);
}

void check_movement_in(const Communicator& all, const Variant& variant) {
  const int me = all.rank();
  const int size = all.size();
  const int root = size / 2;
  const auto part = [&](int from, int to) { return parcel(variant, from, to, variant.count); };
  const Tensor gathered = joined(size, [&](int from) { return part(from, 0); });
  const Tensor outgoing = joined(size, [&](int to) { return part(me, to); });
  require_equal("all_gather", all.all_gather(part(me, 0)), gathered);
  require_equal("gather", all.gather(part(me, 0), root),
                me == root ? gathered : gathered.view(0, {0}));
  require_equal("broadcast", all.broadcast(part(me, 0), root), part(root, 0));
  require_equal("scatter", all.scatter(outgoing, variant.count, root), part(root, me));
  require_equal("all_to_all", all.all_to_all(outgoing),
                joined(size, [&](int from) { return part(from, me); }));
  all.barrier();
}

void check_movement(Rank& rank, const Variant& variant) {
  check_movement_in(rank.world(), variant);
}

void check_uneven_all_to_all(Rank& rank, const Variant& variant) {
  const Communicator all = rank.world();
  const int me = all.rank();
  // Rank 0 sends and receives nothing at all.
  const auto length = [](int from, int to) { return from * to * (from + 2 * to) % 5; };
  const auto part = [&](int from, int to) { return parcel(variant, from, to, length(from, to)); };
  std::vector<int64_t> sent;
  std::vector<int64_t> received;
  for (int peer = 0; peer < all.size(); ++peer) {
    sent.push_back(length(me, peer));
    received.push_back(length(peer, me));
  }
  require_equal(
      "all_to_all",
      all.all_to_all(joined(all.size(), [&](int to) { return part(me, to); }), sent, received),
      joined(all.size(), [&](int from) { return part(from, me); }));
}

void check_messages(Rank& rank, const Variant& variant) {
  const Communicator all = rank.world();
  const int me = all.rank();
  const int next = (me + 1) % all.size();
  const int previous = (me + all.size() - 1) % all.size();
  const DType dtype = variant.dtype;
  const auto part = [&](int from, int64_t count) { return parcel(variant, from, count, count); };
  const std::vector<Tensor> got = all.send_receive(
      {{next, part(me, 3)}, {next, part(me, 0)}, {me, part(me, 1)}, {next, part(me, 7)}},
      {{previous, dtype, {3}}, {previous, dtype, {0}}, {me, dtype, {1}}, {previous, dtype, {7}}});
  require_equal("send_receive", concatenate(got),
                concatenate(std::array{part(previous, 3), part(me, 1), part(previous, 7)}));
  if (all.size() < 3) return;
  // A group that carries only a message between two of its members.
  if (me > 2) return;
  const Communicator few = all.subgroup({2, 1, 0});
  if (me == 0) few.send(part(0, 4), 0);
  if (me == 2) require_equal("receive", few.receive(dtype, {4}, 2), part(0, 4));
}

/// Every term but one is the op's identity, so that the result is exact in any order and dtype.
void check_reductions_in(const Communicator& all, const Variant& variant) {
  const auto [dtype, op, count] = variant;
  const int size = all.size();
  const double identity = op == ReduceOp::prod ? 1 : op == ReduceOp::min ? 8 : 0;
  const auto special = [](int64_t i) { return i % 3 == 0 ? 0.0 : i % 3 == 1 ? 4.0 : 6.0; };
  const Tensor term = tabulate(dtype, count * size, [&](int64_t i) {
    return i / 3 % size == all.rank() ? special(i) : identity;
  });
  const double factor = op == ReduceOp::premul_sum ? 2 : op == ReduceOp::avg ? 1.0 / size : 1;
  const Tensor whole =
      tabulate(dtype, count * size, [&](int64_t i) { return factor * special(i); });
  const Reduction reduction{op, 2};
  const int root = size - 1;
  require_equal("all_reduce", all.all_reduce(term, reduction), whole);
  require_equal("reduce_scatter", all.reduce_scatter(term, reduction),
                whole.view(all.rank() * count, {count}));
  require_equal("reduce", all.reduce(term, reduction, root),
                all.rank() == root ? whole : whole.view(0, {0}));
}

void check_reductions(Rank& rank, const Variant& variant) {
  check_reductions_in(rank.world(), variant);
}

void check_subgroups(Rank& rank, const Variant& variant) {
  std::vector<Communicator> groups{rank.along(0), rank.along(1)};
  if (rank.index() != 1) groups.push_back(rank.world().subgroup({3, 0, 2}));
  for (const Communicator& group : groups) {
    check_reductions_in(group, variant);
    check_movement_in(group, variant);
    reduce_random_terms(group, variant.dtype, 11);
  }
}

/// In `count` groups of the same ranks.
void check_tagged_groups(Rank& rank, const Variant& variant) {
  for (int tag = 1; tag <= variant.count; ++tag) {
    check_reductions_in({rank.transport(), Group(rank.world_size()).tagged(tag), rank.index()},
                        {DType::int32});
  }
}

/// These have no answer that holds for every backend, so only the comparison checks them.
void reduce_awkward_terms(Rank& rank, const Variant& variant) {
  const Communicator all = rank.world();
  const Tensor term = random_term(variant.dtype, variant.count * all.size(), all.rank(), true);
  const Reduction reduction{variant.op, all.rank() - 2.7};
  all.all_reduce(term.view(0, {term.numel() - 1}), reduction);
  all.reduce_scatter(term, reduction);
  all.reduce(term.view(0, {term.numel() - 2}), reduction, 1);
}

void reduce_all_pairs(Rank& rank, const Variant& variant) {
  std::vector<Bits> codes(size_t{256} * 256);
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = rank.index() == 0 ? i / 256 : i % 256;
  const Tensor term = Tensor::from_bits(variant.dtype, {std::ssize(codes)}, codes);
  for (const int root : {0, 1}) rank.world().reduce(term, variant.op, root);
}

/// A job names its check by address, which holds in a forked worker too.
RankBody load_check(const std::string& job) {
  MessageReader reader(job);
  reader.read<MessageKind>();
  return [check = reader.read<Check>(), variant = reader.read<Variant>()](Rank& rank) {
    check(rank, variant);
    return std::vector<Tensor>();
  };
}

class Conformance : public testing::TestWithParam<std::string> {
 protected:
  /// Starting NCCL takes seconds, so the tests of one process share their workers.
  struct Live {
    Live(const std::string& backend, Profile::Base base)
        : backend(backend),
          workers({backend == "gloo"   ? open_gloo_backend
                   : backend == "nccl" ? open_nccl_backend
                                       : mock_nccl_opener(folder.path(), {}),
                   options(), load_check}),
          replayer(workers, base, {.profile = {base}}) {}

    static BackendOptions options() {
      BackendOptions options;
      if (const char* library = std::getenv("RANKCHECK_NCCL_LIBRARY"))
        options.nccl_library = library;
      return options;
    }

    std::string backend;
    ScratchFolder folder;
    Workers workers;
    Replayer replayer;
  };

  static void TearDownTestSuite() { live_.reset(); }

  void SetUp() override {
    const std::string& backend = GetParam();
    if (backend == "simulator") return;
    const bool required = backend == "nccl" && gpu_required();
    if (!required && !(backend == "gloo" ? has_gloo_backend() : has_nccl_backend())) {
      GTEST_SKIP() << "not in this build";
    }
    if (!live_ || live_->backend != backend) live_.emplace(backend, profile().base);
    try {
      live_->workers.require(1);
    } catch (const CannotRun& error) {
      live_.reset();
      if (required || std::string_view(error.what()).find("no GPU") == std::string::npos) throw;
      GTEST_SKIP() << error.what();
    }
  }

  void TearDown() override {
    if (HasFailure()) live_.reset();
  }

  static Profile profile() { return GetParam() == "gloo" ? Profile::gloo() : Profile::nccl(); }

  /// The reason that the backend has given for declining this reduction.
  static std::string refusal(const Variant& variant, int size) {
    std::string_view reason = profile().refusal(variant.dtype, variant.op);
    if (reason.empty() && GetParam() != "simulator") {
      const Call call{Collective::all_reduce, Tensor::zeros(variant.dtype, {1}), 1, variant.op};
      reason = find_limitation(live_->workers.infos()[0].limitations, call, size);
    }
    return std::string(reason);
  }

  static Replayed replay(const Mesh& mesh, Check check, const Variant& variant) {
    const std::string job = make_message(MessageKind::run, check, variant);
    const RankBody body = load_check(job);
    const Outcome outcome = simulate(mesh, profile(), [&](Rank& rank) { body(rank); });
    if (!outcome.thrown.empty()) return {Replayed::Status::refused, outcome.thrown[0].message};
    if (outcome.stall) return {Replayed::Status::stalls, outcome.stall->message};
    if (GetParam() == "simulator") return {Replayed::Status::compared};
    return live_->replayer.replay(mesh, job, body);
  }

  static void expect_conforms(const Mesh& mesh, Check check, const Variant& variant) {
    const std::string reason = refusal(variant, mesh.world_size());
    const bool reduces = check != check_movement && check != check_messages;
    SCOPED_TRACE(fmt::format("{} {} x {} on {}", name(variant.op), name(variant.dtype),
                             variant.count, to_string(mesh.sizes())));
    if (reduces && !reason.empty()) {
      EXPECT_THAT(verdict(replay(mesh, check, variant)), HasSubstr(reason));
    } else {
      EXPECT_EQ(verdict(replay(mesh, check, variant)), "same");
    }
  }

  static void for_each_reduction(const std::function<void(DType, ReduceOp)>& visit) {
    for (const DType dtype : all_dtypes) {
      for (size_t op = 0; op < reduce_op_names.size(); ++op)
        visit(dtype, static_cast<ReduceOp>(op));
    }
  }

  static inline std::optional<Live> live_;
};

TEST_P(Conformance, DataMovesUnchangedInEveryDtype) {
  for (const DType dtype : all_dtypes) expect_conforms({3}, check_movement, {dtype});
  for (const int size : {1, 2, 5}) expect_conforms({size}, check_movement, {});
}

TEST_P(Conformance, CollectivesOfNoElementsComplete) {
  for (const int size : {1, 3}) {
    expect_conforms({size}, check_movement, {.count = 0});
    expect_conforms({size}, check_reductions, {.count = 0});
  }
}

TEST_P(Conformance, AllToAllTakesUnevenAndEmptySplits) {
  for (const int size : {1, 2, 4})
    expect_conforms({size}, check_uneven_all_to_all, {DType::bfloat16});
}

TEST_P(Conformance, MessagesMatchInOrder) {
  for (const int size : {1, 2, 4}) {
    expect_conforms({size}, check_messages, {DType::uint8});
    expect_conforms({size}, check_messages, {DType::float64});
  }
}

TEST_P(Conformance, EveryOpReducesEveryDtypeOrIsRefused) {
  for_each_reduction([](DType dtype, ReduceOp op) {
    for (const int size : {1, 2}) expect_conforms({size}, check_reductions, {dtype, op});
  });
}

TEST_P(Conformance, SubgroupsNeedOnlyTheirMembers) { expect_conforms({2, 2}, check_subgroups, {}); }

TEST_P(Conformance, GroupsThatWereReleasedAreMadeAgain) {
  expect_conforms({2}, check_tagged_groups, {.count = 1});
  expect_conforms({1}, check_tagged_groups, {.count = Workers::most_kept_groups});
  expect_conforms({2}, check_tagged_groups, {.count = 1});
}

TEST_P(Conformance, SpecialValuesReduceAsTheProfileSays) {
  for_each_reduction([](DType dtype, ReduceOp op) {
    expect_conforms({3}, reduce_awkward_terms, {dtype, op, /*count=*/67});
  });
}

TEST_P(Conformance, EveryPairOfFloat8ValuesReducesAsTheProfileSays) {
  for (const DType dtype : {DType::float8_e4m3fn, DType::float8_e5m2}) {
    for (const ReduceOp op : {ReduceOp::sum, ReduceOp::min, ReduceOp::max}) {
      expect_conforms({2}, reduce_all_pairs, {dtype, op});
    }
  }
}

TEST_P(Conformance, ReductionsOfSeveralChunksKeepTheirOrder) {
  // Past three of NCCL's chunks, and six of Gloo's segments.
  expect_conforms({3}, reduce_awkward_terms, {DType::float64, ReduceOp::sum, 300007});
}

INSTANTIATE_TEST_SUITE_P(Backends, Conformance,
                         testing::Values("simulator", "gloo", "mock", "nccl"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace rankcheck
