#include <cublas_v2.h>
#include <gmock/gmock.h>
#include <nccl.h>
#include <sys/mman.h>

#include <array>
#include <barrier>
#include <bit>
#include <cmath>
#include <csignal>
#include <set>
#include <thread>

// Each test plants a mistake that real hardware would punish only now and then, and expects the stand-in to show it.
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

void must(cudaError_t result) { ASSERT_EQ(result, cudaSuccess) << cudaGetErrorString(result); }
std::string complaint(cudaError_t result) { return result == cudaSuccess ? "" : cudaGetErrorString(result); }
std::string complaint(ncclResult_t result) {
  return result == ncclSuccess || result == ncclInProgress ? "" : ncclGetLastError(nullptr);
}

/// A fresh device with two streams and some zeroed memory.
struct Bench {
  explicit Bench(int device = 0) {
    must(cudaSetDevice(device));
    must(cudaDeviceReset());
    for (cudaStream_t& stream : streams) must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    must(cudaMalloc(reinterpret_cast<void**>(&data), 256));
    must(cudaMemsetAsync(data, 0, 256, streams[0]));
    must(cudaDeviceSynchronize());
  }

  template <class... Values>
  cudaError_t launch(int stream, unsigned threads, void (*kernel)(int*, Values...), Values... values) const {
    const cudaLaunchConfig_t config{1, threads, streams[stream]};
    return cudaLaunchKernelEx(&config, kernel, data, values...);
  }

  int first() const {
    int value = -1;
    must(cudaDeviceSynchronize());
    must(cudaMemcpyAsync(&value, data, sizeof value, cudaMemcpyDefault, streams[0]));
    return value;
  }

  std::array<cudaStream_t, 2> streams{};
  int* data = nullptr;
};

void append_digit(int* data, int digit) { *data = *data * 10 + digit; }
void append_lane(int* data) { *data = *data * 31 % 1000003 + static_cast<int>(threadIdx.x); }

/// What the program leaves in the first element, over several seeds.
std::set<int> outcomes(const std::function<void(const Bench&)>& program) {
  std::set<int> seen;
  for (int seed = 0; seed < 24; ++seed) {
    setenv("MESHWRIGHT_STAND_IN_SEED", std::to_string(seed).c_str(), 1);
    const Bench bench;
    program(bench);
    seen.insert(bench.first());
  }
  return seen;
}

TEST(StandInCuda, AMissingEventShows) {
  for (const bool waits : {true, false}) {
    const std::set<int> seen = outcomes([&](const Bench& bench) {
      cudaEvent_t event = nullptr;
      must(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
      must(bench.launch(0, 1, append_digit, 1));
      must(cudaEventRecord(event, bench.streams[0]));
      if (waits) must(cudaStreamWaitEvent(bench.streams[1], event, 0));
      must(bench.launch(1, 1, append_digit, 2));
      must(cudaEventDestroy(event));
    });
    EXPECT_EQ(seen, (waits ? std::set{12} : std::set{12, 21}));
  }
}

TEST(StandInCuda, ARaceBetweenLanesShows) {
  EXPECT_GT(outcomes([](const Bench& bench) { must(bench.launch(0, 32, append_lane)); }).size(), 1);
}

TEST(StandInCuda, ChangingPinnedMemoryUnderACopyShows) {
  const std::set<int> seen = outcomes([](const Bench& bench) {
    int* pinned = nullptr;
    must(cudaHostAlloc(reinterpret_cast<void**>(&pinned), sizeof(int), cudaHostAllocMapped));
    *pinned = 1;
    must(cudaMemcpyAsync(bench.data, pinned, sizeof(int), cudaMemcpyDefault, bench.streams[0]));
    *pinned = 2;
  });
  EXPECT_TRUE(seen.contains(2));
}

TEST(StandInCuda, FreshMemoryIsGarbage) {
  Bench bench;
  must(cudaMalloc(reinterpret_cast<void**>(&bench.data), sizeof(float)));
  EXPECT_TRUE(std::isnan(std::bit_cast<float>(bench.first())));
}

TEST(StandInCuda, AShuffleThatSomeLanesMissIsAFault) {
  const Bench bench;
  bench.launch(
      0, 32, +[](int*) { threadIdx.x < 20 ? __shfl_xor_sync(~0U, 1, 1) : 0; });
  EXPECT_THAT(complaint(cudaDeviceSynchronize()), HasSubstr("only 20 lanes"));
}

TEST(StandInCuda, MisusedCallsFail) {
  const Bench other(1), bench(0);
  EXPECT_THAT(complaint(cudaMemsetAsync(bench.data + 1, 0, 256, bench.streams[0])), HasSubstr("leave a block of 256"));
  EXPECT_THAT(complaint(cudaMemsetAsync(other.data, 0, 4, bench.streams[0])), HasSubstr("another device's"));
  EXPECT_THAT(complaint(cudaMemsetAsync(bench.data, 0, 4, other.streams[0])), HasSubstr("the stream is not"));
  EXPECT_THAT(complaint(cudaMemcpyAsync(bench.data, bench.data + 1, 8, cudaMemcpyDefault, bench.streams[0])),
              HasSubstr("overlap"));
  EXPECT_THAT(complaint(bench.launch(0, 2048, append_lane)), HasSubstr("is invalid"));

  std::string inside;
  must(cudaLaunchHostFunc(
      bench.streams[0], [](void* text) { *static_cast<std::string*>(text) = complaint(cudaSetDevice(0)); }, &inside));
  must(cudaDeviceSynchronize());
  EXPECT_THAT(inside, HasSubstr("a host function called CUDA"));

  cublasHandle_t blas = nullptr;
  const float one = 1;
  cublasCreate_v2(&blas);
  const cublasStatus_t status =
      cublasGemmEx(blas, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &one, bench.data, CUDA_R_32F, 2, bench.data, CUDA_R_32F, 3,
                   &one, bench.data + 8, CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  EXPECT_NE(status, CUBLAS_STATUS_SUCCESS);
  EXPECT_THAT(cublasGetStatusString(status), HasSubstr("the leading dimension of A is 2, below its 3 rows"));
  cublasDestroy_v2(blas);
}

void let_faults_kill() {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  std::signal(SIGSEGV, SIG_DFL);  // a sanitizer would catch it
}

TEST(StandInCudaDeathTest, AKernelThatOverrunsItsMemoryCrashes) {
  let_faults_kill();
  const Bench bench;
  const auto overrun = +[](int* data) { data[64] = 1; };
  EXPECT_EXIT((bench.launch(0, 1, overrun), cudaDeviceSynchronize()), ::testing::KilledBySignal(SIGSEGV), "");
}

TEST(StandInCudaDeathTest, TheHostCannotTouchDeviceMemory) {
  if (pkey_alloc(0, 0) < 0) GTEST_SKIP() << "this CPU or kernel has no memory protection keys";
  let_faults_kill();
  const Bench bench;
  EXPECT_EXIT(*bench.data = 1, ::testing::KilledBySignal(SIGSEGV), "");
}

ncclResult_t settle(ncclComm_t comm) {
  ncclResult_t state = ncclInProgress;
  while (ncclCommGetAsyncError(comm, &state) == ncclSuccess && state == ncclInProgress) std::this_thread::yield();
  return state;
}

struct Member : Bench {
  using Bench::Bench;

  void sum(int comm, int stream, std::size_t count = 1) const {
    ncclAllReduce(data + comm, data + comm, count, ncclInt32, ncclSum, comms[comm], streams[stream]);
    settle(comms[comm]);
  }
  void send() const { ncclSend(data, 1, ncclInt32, 1 - rank, comms[0], streams[0]); }
  void receive(std::size_t count = 1) const { ncclRecv(data + 8, count, ncclInt32, 1 - rank, comms[0], streams[0]); }

  /// Empty if the streams drain. A wait for something that cannot end is cut short.
  std::string verdict(bool should_end) const {
    const auto deadline = std::chrono::steady_clock::now() + (should_end ? 60s : 200ms);
    for (cudaStream_t stream : streams) {
      while (cudaStreamQuery(stream) == cudaErrorNotReady) {
        if (std::chrono::steady_clock::now() > deadline) return "stuck";
        std::this_thread::sleep_for(1ms);
      }
    }
    return complaint(cudaStreamQuery(streams[0]));
  }

  int rank = 0;
  std::array<ncclComm_t, 2> comms{};
};

/// Runs two ranks, as threads with two communicators, and joins what they return.
std::string two_ranks(const std::function<std::string(const Member&)>& program, bool ordered = true, int gpus = 2) {
  setenv("NCCL_LAUNCH_ORDER_IMPLICIT", ordered ? "1" : "0", 1);
  std::array<ncclUniqueId, 2> ids{};
  for (ncclUniqueId& id : ids) ncclGetUniqueId(&id);
  std::array<std::string, 2> results;
  std::barrier ended(2);
  const auto run = [&](int rank) {
    Member member(rank % gpus);
    member.rank = rank;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    for (int comm = 0; comm < 2; ++comm) {
      ncclCommInitRankConfig(&member.comms[comm], 2, ids[comm], rank, &config);
      results[rank] = complaint(settle(member.comms[comm]));
    }
    if (results[rank].empty()) results[rank] = program(member);
    ended.arrive_and_wait();
    for (ncclComm_t comm : member.comms) ncclCommAbort(comm);
    cudaDeviceSynchronize();
  };
  std::jthread other(run, 1);
  run(0);
  other.join();
  return results[0] + results[1];
}

void shift(const Member& member, bool grouped) {
  if (grouped) ncclGroupStart();
  member.send();
  if (!grouped) settle(member.comms[0]);
  member.receive();
  if (grouped) ncclGroupEnd();
  settle(member.comms[0]);
}

TEST(StandInNccl, ARingShiftNeedsAGroup) {
  for (const bool grouped : {true, false}) {
    const std::string result = two_ranks([&](const Member& member) {
      shift(member, grouped);
      return member.verdict(grouped);
    });
    EXPECT_EQ(result, grouped ? "" : "stuckstuck");
  }
}

TEST(StandInNccl, TheGroupsThatFirstUseAConnectionMustMatch) {
  for (const bool connected : {true, false}) {
    const std::string result = two_ranks([&](const Member& member) {
      if (connected) shift(member, true);
      shift(member, member.rank == 0);
      return member.verdict(connected);
    });
    EXPECT_EQ(result, connected ? "" : "stuckstuck");
  }
}

TEST(StandInNccl, CommunicatorsMustBeIssuedInOneOrder) {
  setenv("MESHWRIGHT_STAND_IN_SERIAL", "1", 1);
  for (const bool crossed : {false, true}) {
    const std::string result = two_ranks([&](const Member& member) {
      const int first = crossed ? member.rank : 0;
      member.sum(first, 0);
      member.sum(1 - first, 1);
      return member.verdict(!crossed);
    });
    EXPECT_EQ(result, crossed ? "stuckstuck" : "");
  }
  unsetenv("MESHWRIGHT_STAND_IN_SERIAL");
}

// Rank 1 never joins the first communicator's sums. One of them starts and waits; a second cannot even start.
TEST(StandInNccl, AnOpThatCannotStartHoldsUpOtherCommunicators) {
  for (const int unanswered : {1, 2}) {
    const std::string result = two_ranks([&](const Member& member) {
      for (int i = 0; member.rank == 0 && i < unanswered; ++i) member.sum(0, 0);
      member.sum(1, 1);
      return member.rank == 1 ? member.verdict(unanswered == 1) : "";
    });
    EXPECT_EQ(result, unanswered == 1 ? "" : "stuck");
  }
}

TEST(StandInNccl, SomeVersionsCrashOnALateNonBlockingCommunicator) {
  const auto program = [](const Member& member) {
    member.sum(0, 0);
    return member.verdict(true);
  };
  EXPECT_EQ(two_ranks(program), "");
  setenv("MESHWRIGHT_STAND_IN_NCCL", "22403", 1);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  ncclComm_t comm = nullptr;
  EXPECT_THAT(complaint(ncclCommInitRankConfig(&comm, 1, {}, 0, &config)), HasSubstr("2.23 to 2.25 crash"));
  unsetenv("MESHWRIGHT_STAND_IN_NCCL");
}

TEST(StandInNccl, AFirstUseInsideATimedSpanShows) {
  const std::string result = two_ranks([](const Member& member) {
    std::array<cudaEvent_t, 2> events{};
    for (cudaEvent_t& event : events) must(cudaEventCreateWithFlags(&event, cudaEventDefault));
    must(cudaEventRecord(events[0], member.streams[0]));
    member.sum(0, 0);
    must(cudaEventRecord(events[1], member.streams[0]));
    float milliseconds = 0;
    must(cudaDeviceSynchronize());
    const std::string verdict = complaint(cudaEventElapsedTime(&milliseconds, events[0], events[1]));
    for (cudaEvent_t event : events) must(cudaEventDestroy(event));
    return std::string(verdict);
  });
  EXPECT_THAT(result, HasSubstr("a time was taken across a first use"));
}

TEST(StandInNccl, TwoCommunicatorsNeedSomethingToOrderThem) {
  const auto program = [](const Member& member) -> std::string {
    if (member.rank == 1) return "";
    member.sum(0, 0);
    member.sum(1, 1);
    return member.verdict(true);
  };
  EXPECT_THAT(two_ranks(program, /*ordered=*/false), HasSubstr("two communicators may run at once"));
}

TEST(StandInNccl, BothSidesMustAgree) {
  const std::string of_counts = two_ranks([](const Member& member) {
    member.rank == 0 ? member.send() : member.receive(2);
    settle(member.comms[0]);
    return member.verdict(member.rank == 0);
  });
  EXPECT_THAT(of_counts,
              ::testing::ContainsRegex("rank 0 issued send/receive of 1 .* rank 1 issued send/receive of 2"));
  const std::string of_kinds = two_ranks([](const Member& member) {
    member.rank == 0 ? member.send() : member.sum(0, 0);
    settle(member.comms[0]);
    return member.verdict(member.rank == 0);
  });
  EXPECT_THAT(of_kinds, HasSubstr("where rank 1 issued all-reduce"));
}

TEST(StandInNccl, MisusedCallsFail) {
  EXPECT_THAT(two_ranks([](const Member&) { return ""; }, true, /*gpus=*/1), HasSubstr("Duplicate GPU"));
  two_ranks([](const Member& member) {
    const auto sum = [&](const int* from, int* to) {
      return complaint(ncclAllReduce(from, to, 2, ncclInt32, ncclSum, member.comms[0], member.streams[0]));
    };
    std::array<int, 2> pageable{};
    EXPECT_THAT(sum(pageable.data(), member.data), HasSubstr("not in memory that the GPU can reach"));
    EXPECT_THAT(sum(member.data, member.data + 1), HasSubstr("overlap, but not as in place"));
    EXPECT_THAT(complaint(ncclSend(member.data, 1, ncclInt32, 2, member.comms[0], member.streams[0])),
                HasSubstr("rank 2 is not in"));
    EXPECT_THAT(complaint(ncclCommDestroy(member.comms[0])), HasSubstr("before it was finalized"));
    EXPECT_THAT(complaint(ncclGroupEnd()), HasSubstr("no ncclGroupStart"));
    EXPECT_EQ(sum(member.data, member.data), "");
    EXPECT_THAT(sum(member.data, member.data), HasSubstr("a communicator was used before"));
    EXPECT_THAT(complaint(member.launch(0, 1, append_digit, 1)), HasSubstr("a stream was used before"));
    ncclCommAbort(member.comms[0]);
    EXPECT_THAT(sum(member.data, member.data), HasSubstr("destroyed or aborted"));
    return "";
  });
}

TEST(StandInNccl, ALostPeerShowsOnlyInTheCommunicatorsState) {
  two_ranks([](const Member& member) {
    if (member.rank == 1) return complaint(ncclCommAbort(member.comms[0]));
    member.sum(0, 0);
    while (settle(member.comms[0]) == ncclSuccess) std::this_thread::sleep_for(1ms);
    EXPECT_EQ(settle(member.comms[0]), ncclRemoteError);
    EXPECT_EQ(member.verdict(false), "stuck");
    return std::string();
  });
}

}  // namespace
