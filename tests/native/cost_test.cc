#include "runtime/cost.h"

#include <filesystem>
#include <fstream>

#include "check.h"
#include "phase.h"

namespace pengdnn::testing {
namespace {

constexpr int64_t kCounterHertz = 100'000'000;
constexpr int64_t kTicksPerMicrosecond = kCounterHertz / 1'000'000;
const std::filesystem::path kFrequencyFile = "sys/devices/system/cpu/cpu0/cpufreq/cpuinfo_max_freq";

double ScaleWithSysfs(const std::string& kilohertz, int64_t counter_hertz = kCounterHertz) {
  std::filesystem::create_directories(kFrequencyFile.parent_path());
  std::ofstream(kFrequencyFile) << kilohertz;
  return CyclesPerTick(counter_hertz, "sys");
}

uint64_t fake_ticks = 0;

// One phase, run again and again on a 100 MHz counter that only its tasks advance.
class Simulation {
 public:
  Simulation(double cycles_per_tick, int64_t guessed_cycles)
      : counter_{[] { return fake_ticks; }, kCounterHertz, cycles_per_tick},
        guessed_cycles_(guessed_cycles) {}

  // Returns how many helpers the driver asked for.
  int Run(int64_t microseconds) {
    constexpr int64_t kTasks = 20;
    const Phase phase(kTasks, [&](int64_t, void*, Fault&) {
      fake_ticks += microseconds * kTicksPerMicrosecond / kTasks;
    });
    AbsentThreads threads;
    RunPhase(phase.tasks(), guessed_cycles_, cost_, threads, {}, counter_);
    return threads.requested;
  }

  int HelpersOnceSettled(int64_t microseconds) {
    for (int i = 0; i < 100; ++i) Run(microseconds);
    return Run(microseconds);
  }

 private:
  const Counter counter_;
  const int64_t guessed_cycles_;
  CostEstimate cost_;
};

// Far too low and far too high for 20 microseconds, so that only measurement can get it right.
constexpr int64_t kGuesses[] = {1'000, 500'000};

TEST(ScaleIsTheCoresRateOverTheCounters) {
  CHECK(ScaleWithSysfs("2300000\n") == 23);
  CHECK(ScaleWithSysfs("2600000\n", 50'000'000) == 52);
  CHECK(ScaleWithSysfs("2500000\n", 1'000'000'000) == 2.5);
}

TEST(ScaleIsOneWhereSysfsIsUnreadable) {
  CHECK(CyclesPerTick(kCounterHertz, "sys") == 1);
  // Opening succeeds and reading fails. Taking away permissions would not stop root.
  std::filesystem::create_directories(kFrequencyFile);
  CHECK(CyclesPerTick(kCounterHertz, "sys") == 1);
}

TEST(ScaleIsOneWhereSysfsHoldsGarbage) {
  for (const char* text : {"", "\n", "<unknown>\n", "0\n", "-2300000\n", "2300\n", "2.3 GHz\n",
                           "99999999999999999999999\n"}) {
    CHECK(ScaleWithSysfs(text) == 1);
  }
}

TEST(ScaleIsOneWhereTheCountersRateIsUnknown) { CHECK(ScaleWithSysfs("2300000\n", 0) == 1); }

TEST(HostCounterAdvances) {
  const Counter& counter = Counter::Host();
  const uint64_t start = counter.ticks();
  CHECK(Eventually([&] { return counter.ticks() > start; }));
#if defined(__aarch64__)
  CHECK(counter.hertz >= 1'000'000);
#endif
}

TEST(TwentyMicrosecondsGoToThePoolWithTheScale) {
  for (const int64_t guess : kGuesses) {
    CHECK(Simulation(ScaleWithSysfs("2300000\n"), guess).HelpersOnceSettled(20) > 0);
  }
}

TEST(TwentyMicrosecondsStayInlineWithoutTheScale) {
  for (const int64_t guess : kGuesses) CHECK(Simulation(1, guess).HelpersOnceSettled(20) == 0);
}

TEST(TwoMicrosecondsStayInlineWithTheScale) {
  for (const int64_t guess : kGuesses) CHECK(Simulation(23, guess).HelpersOnceSettled(2) == 0);
}

TEST(ASettledEstimateIsNotWritten) {
  CostEstimate cost;
  CHECK(Changes(cost, [&] { cost.Record(1000, 3000); }));
  for (int i = 0; i < 500; ++i) cost.Record(1000, 2800 + i % 400);
  for (int i = 0; i < 400; ++i) CHECK(!Changes(cost, [&] { cost.Record(1000, 2800 + i); }));
  CHECK(cost.Cycles(1000) > 2400);
}

TEST(OneDescheduledRunDoesNotWakeThePool) {
  Simulation simulation(23, 1'000);
  simulation.HelpersOnceSettled(1);
  simulation.Run(50'000);
  CHECK(simulation.Run(1) == 0);
}

}  // namespace
}  // namespace pengdnn::testing
