// Just enough of a test framework. A process runs the one test that its argument names.
#pragma once

#include <functional>
#include <string>

namespace pengdnn::testing {

bool Register(const char* name, void (*body)());
[[noreturn]] void Fail(const char* file, int line, const char* condition);
// Whether `condition` comes to hold before a deadline that only a hang would miss.
bool Eventually(const std::function<bool()>& condition);
// A program that support/native.py has left in the working directory.
std::string Compiled(const std::string& name);

template <class Error, class Call>
bool Throws(const std::string& words, Call call) {
  try {
    call();
  } catch (const Error& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

// Whether `call` changes any of the object's bytes.
template <class Object, class Call>
bool Changes(const Object& object, Call call) {
  const auto bytes = [&] {
    return std::string(reinterpret_cast<const char*>(&object), sizeof object);
  };
  const std::string before = bytes();
  call();
  return bytes() != before;
}

}  // namespace pengdnn::testing

#define TEST(name)                                                         \
  void name();                                                             \
  const bool name##Registered = ::pengdnn::testing::Register(#name, name); \
  void name()

#define CHECK(condition) \
  ((condition) ? void() : ::pengdnn::testing::Fail(__FILE__, __LINE__, #condition))
