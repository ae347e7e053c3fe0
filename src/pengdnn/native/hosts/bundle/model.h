// A whole model: a program with its weights bound and packed, and one request to it.
#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "features/vocabulary.h"
#include "hosts/bundle/index.h"
#include "runtime/nodes.h"
#include "runtime/run.h"

namespace pengdnn::bundle {

constexpr size_t kMostAxes = 64;

// It never changes, so any number of threads may make requests.
class Model {
 public:
  // `weights` has the bytes of each of the index's, which `owner` keeps alive.
  Model(Index index, const std::vector<std::string_view>& programs,
        const std::vector<const char*>& weights, std::shared_ptr<const void> owner);

  const Index& index() const { return index_; }
  const Program& program() const { return program_; }

 private:
  friend class Request;

  void NameInputsInErrors();

  const Index index_;
  const std::shared_ptr<const void> owner_;
  Program program_;
  std::deque<Vocabulary> vocabularies_;
  std::deque<LocalPages> prepared_;
  std::vector<std::vector<size_t>> arguments_of_;  // For each input.
  Run with_weights_;
};

class Request {
 public:
  // `inputs` are row-major, in the index's order. Strings are given as string_views. Last axes of
  // size 1 may be left out. Throws BadArgument, and then what a Run throws.
  Request(const Model& model, const Array* inputs);

  Run& run() { return run_; }
  // Writes an output's sizes, and returns its rank. For a late one, ask when the run allocates it.
  size_t ShapeOf(size_t output, int64_t* dims) const;
  // Those whose sizes are known before the run starts.
  template <class Allocate>
  void SetEarlyOutputs(const Allocate& allocate) {
    const auto& outputs = run_.program().outputs;
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].round == 0) run_.SetOutput(i, allocate(i));
    }
  }

 private:
  Run run_;
  std::vector<std::vector<String>> handles_;
};

// Returns the number of elements. Throws BadArgument unless the array fits the port.
int64_t CheckInput(const Index::Port& port, const Array& array);

}  // namespace pengdnn::bundle
