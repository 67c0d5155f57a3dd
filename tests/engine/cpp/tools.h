// What the C++ tests share. They cover lifetimes, threads and what only C++ can ask for; the tests
// in Python compare values with PyTorch's.
#pragma once

#include <gtest/gtest.h>
#include <tensorad/engine.h>

namespace tensorad::engine::testing {

using Values = std::vector<double>;

inline constexpr Options kTrained{.requires_grad = true};

template <class Call>
void expect_error(const Call& call, std::string_view part) {
  std::string message = "nothing was thrown";
  try {
    call();
  } catch (const Error& error) {
    message = error.what();
  }
  EXPECT_NE(message.find(part), std::string::npos) << message;
}

// A test must give back all that it took.
class Engine : public ::testing::Test {
 protected:
  void SetUp() override { default_generator().seed(1); }
  void TearDown() override { EXPECT_EQ(memory_statistics().live_bytes, live_before_); }

 private:
  int64_t live_before_ = memory_statistics().live_bytes;
};

}  // namespace tensorad::engine::testing
