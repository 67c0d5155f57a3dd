#include <unistd.h>

#include <fstream>
#include <random>

#include "tools.h"

namespace tensorad::engine::testing {
namespace {

// Without the engine's checksum, so that a changed header reaches the checks behind it.
constexpr std::string_view kHeader =
    R"({"__metadata__":{"a":"b"},"x":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},)"
    R"("y":{"dtype":"BOOL","shape":[8],"data_offsets":[24,32]}})";

class Files : public Engine {
 protected:
  ~Files() override {
    std::error_code ignored;
    std::filesystem::remove(path, ignored);
  }

  std::filesystem::path path = ::testing::TempDir() + "tensorad-" + std::to_string(getpid());
};

TEST_F(Files, AModelComesBack) {
  const nn::Linear saved(3, 2);
  const nn::Linear other(3, 2);
  save(path, saved.state_dict(), {{"epoch", "7"}});
  const Loaded loaded = load(path);
  other.load_state_dict(loaded.tensors);
  EXPECT_EQ(other.weight.to_vector(), saved.weight.to_vector());
  EXPECT_EQ(loaded.metadata, (Metadata{{"epoch", "7"}}));
}

TEST_F(Files, AMutatedHeaderLoadsOrThrows) {
  constexpr std::array kPieces{"",
                               "0",
                               "-1",
                               "1e99",
                               ",",
                               "[]",
                               "{}",
                               "null",
                               "\"",
                               "\xff",
                               "4611686018427387903",
                               "18446744073709551616",
                               ",1,1,1,1,1,1,1,1"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  int loads = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string header(kHeader);
    for (int i = round % 3; i >= 0; --i) {
      const size_t place = random() % header.size();
      header.replace(place, random() % 3, kPieces[random() % kPieces.size()]);
    }
    const uint64_t length = header.size();
    std::ofstream(path).write(reinterpret_cast<const char*>(&length), sizeof(length))
        << header << std::string(32, '\1');
    try {
      int64_t bytes = 0;
      for (const auto& [name, x] : load(path).tensors) bytes += x.numel() * size_of(x.dtype());
      EXPECT_EQ(bytes, 32) << header;
      ++loads;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).starts_with("engine.load")) << header;
    }
  }
  EXPECT_GT(loads, 30);
}

}  // namespace
}  // namespace tensorad::engine::testing
