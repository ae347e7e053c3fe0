// Reads the words, texts, lists and records that jit/program.py writes.
#pragma once

#include <cstring>
#include <type_traits>

#include "runtime/format.h"

namespace pengdnn {

[[noreturn]] inline void Damaged() {
  throw Refused("the compiled program is damaged; optimize the model again");
}

// A record is anything for which there is a function ReadFields(Reader&, T&).
class Reader {
 public:
  explicit Reader(std::string_view bytes, int64_t format = kNewestFormat)
      : rest_(bytes), format_(format) {}

  std::string_view rest() const { return rest_; }
  int64_t format() const { return format_; }

  std::string_view Take(uint64_t count) {
    if (count > rest_.size()) Damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  int64_t Word() {
    int64_t word;
    std::memcpy(&word, Take(sizeof word).data(), sizeof word);
    return word;
  }

  template <class... Fields>
  void Read(Fields&... fields) {
    (Field(fields), ...);
  }

 private:
  template <class T>
  void Field(T& x) {
    if constexpr (std::is_scalar_v<T>) {
      x = static_cast<T>(Word());
    } else {
      ReadFields(*this, x);
    }
  }
  template <class T>
  void Field(std::vector<T>& items) {
    for (int64_t count = Word(); count > 0; --count) Field(items.emplace_back());
  }
  void Field(Size& x) { Read(x.word); }
  void Field(std::string& x) { x = Take(Word()); }

  std::string_view rest_;
  const int64_t format_;
};

}  // namespace pengdnn
