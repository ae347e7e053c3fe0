#include "check.h"

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <thread>

namespace pengdnn::testing {
namespace {

auto& Tests() {
  static std::map<std::string, void (*)()> tests;
  return tests;
}

}  // namespace

bool Register(const char* name, void (*body)()) {
  CHECK(Tests().emplace(name, body).second);
  return true;
}

void Fail(const char* file, int line, const char* condition) {
  std::fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
  std::_Exit(1);
}

bool Eventually(const std::function<bool()>& condition) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 30s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(1ms);
  }
  return true;
}

std::string Compiled(const std::string& name) {
  std::ostringstream bytes;
  CHECK(bytes << std::ifstream(name, std::ios::binary).rdbuf());
  return bytes.str();
}

}  // namespace pengdnn::testing

int main(int count, char** arguments) {
  CHECK(count == 2);
  pengdnn::testing::Tests().at(arguments[1])();
}
