#include "runtime/program.h"

#include "check.h"
#include "runtime/code.h"

namespace pengdnn::testing {
namespace {

const Cpu kAvx2{{"avx2"}};
constexpr size_t kVersionOffset = 8;

std::string Chosen(const std::vector<std::string>& targets, const Cpu& cpu) {
  std::vector<std::string> programs;
  for (const auto& target : targets) programs.push_back(Compiled(target));
  return Program({programs.begin(), programs.end()}, cpu).target;
}

bool RefusedWith(const std::string& words, const std::vector<std::string_view>& candidates,
                 const Cpu& cpu = kAvx2) {
  try {
    Program program(candidates, cpu);
  } catch (const Refused& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

TEST(LoaderReadsWhatTheCompilerWrote) {
  const Program program({Compiled("avx2")}, kAvx2);
  CHECK(program.target == "avx2" && program.vector_bits == 256);
  CHECK(program.arguments.size() == 1 && program.outputs.size() == 1);
  CHECK(program.arguments[0].name == "x" && program.arguments[0].dtype == DType::kF32);
  CHECK(program.outputs[0].dims.size() == 1 && program.outputs[0].dims[0].word == 8);
  CHECK(program.outputs[0].name == "output 0" && !program.arguments[0].is_weight);
  CHECK(Program({Compiled("model-avx2")}, kAvx2).arguments[0].is_weight);
}

TEST(ProgramsWithOneImageShareItForAsLongAsEitherLives) {
  auto first = MapCode("an image");
  const auto second = MapCode("an image");
  CHECK(first == second && first != MapCode("an imagE"));
  first.reset();
  CHECK(std::string_view(second.get(), 8) == "an image" && second.use_count() == 1);
  CHECK(std::string_view(MapCode("an imagE").get(), 8) == "an imagE");
}

TEST(LoaderRefusesEveryTruncation) {
  const std::string whole = Compiled("avx2");
  for (size_t size = 0; size < whole.size(); ++size) {
    CHECK(RefusedWith("damaged", {whole.substr(0, size)}));
  }
}

TEST(LoaderRefusesDamageToAnyByte) {
  const std::string whole = Compiled("avx2");
  for (size_t place = 0; place < whole.size(); ++place) {
    std::string damaged = whole;
    damaged[place] ^= 1 << place % 8;
    const bool in_version = place / sizeof(int64_t) == kVersionOffset / sizeof(int64_t);
    CHECK(RefusedWith(in_version ? "format" : "damaged", {damaged}));
  }
  CHECK(RefusedWith("damaged", {whole + '\0'}));
}

TEST(LoaderRefusesANewerFormatAndNamesBoth) {
  std::string newer = Compiled("avx2");
  const int version = newer[kVersionOffset]++;
  CHECK(RefusedWith("has format " + std::to_string(version + 1), {newer}));
  CHECK(RefusedWith("reads format " + std::to_string(version), {newer}));
}

TEST(LoaderSkipsAnOptionalSectionAndRefusesARequiredOneByName) {
  CHECK(Program({Compiled("optional-section")}, kAvx2).phases.size() == 3);
  CHECK(RefusedWith("needs the section \"novelty\"", {Compiled("required-section")}));
}

TEST(LoaderRefusesAnUnknownFunctionByName) {
  CHECK(RefusedWith("calls the function \"test.split\"", {Compiled("phases")}));
}

TEST(LoaderRefusesAnotherCpusCodeAndNamesBoth) {
  const Cpu sve128{{"neon", "sve128"}};
  const std::string sve = Compiled("kunpeng950"), x86 = Compiled("avx2");
  for (const char* words : {"kunpeng950 (needs neon, sve256)", "avx2", "are: neon, sve128"}) {
    CHECK(RefusedWith(words, {sve, x86}, sve128));
  }
  CHECK(RefusedWith("are: none", {x86}, Cpu{}));
}

TEST(LoaderPicksTheWidestVectorsThatRun) {
  CHECK(Chosen({"avx2", "avx512", "neon"}, {{"avx2", "avx512"}}) == "avx512");
  CHECK(Chosen({"avx512", "avx2", "neon"}, kAvx2) == "avx2");
  CHECK(Chosen({"neon", "sve256", "sve512"}, {{"neon", "sve256"}}) == "sve256");
}

TEST(LoaderPicksATuningOnlyForItsOwnCpu) {
  CHECK(Chosen({"neon", "kunpeng920"}, {{"neon"}, 0x48d01}) == "kunpeng920");
  CHECK(Chosen({"kunpeng920", "neon"}, {{"neon"}, 0x41d0c}) == "neon");
  CHECK(Chosen({"kunpeng950", "neon"}, {{"neon"}, 0x48d06}) == "neon");
}

}  // namespace
}  // namespace pengdnn::testing
