// The subcommands, and what the command line gives them. Main.cpp declares the flags.

#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace kernelc::cli {

struct Invocation {
  std::string file;
  std::string kernel;
  /// Each is NAME=VALUE.
  std::vector<std::string> defines;
  std::vector<std::string> includes;
  std::string fp;
  std::string arch;
  std::vector<std::string> without;
  bool remarks = false;

  // compile
  std::vector<std::string> targets;
  std::vector<std::string> instances;
  std::string output;
  std::string emit;
  std::string declarations;
  std::string stub;

  // run, verify, bench and tune
  std::vector<std::string> arguments;
  std::vector<std::string> devices;
  std::string grid;
  std::optional<std::uint32_t> threads;
  std::vector<std::string> saves;
  bool check = false;
  std::optional<double> tolerance;
  bool json = false;

  // tune
  /// Each is NAME=V1,V2,…
  std::vector<std::string> tries;
  bool forget = false;

  // playground
  std::uint16_t port = 0;
};

// Each one throws a Failure unless it succeeds.
void compileCommand(const Invocation &invocation);
void runCommand(const Invocation &invocation);
void verifyCommand(const Invocation &invocation);
void benchCommand(const Invocation &invocation);
void tuneCommand(const Invocation &invocation);
void devicesCommand(const Invocation &invocation);
void playgroundCommand(const Invocation &invocation);

} // namespace kernelc::cli
