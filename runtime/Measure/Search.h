// Finds the fastest of a kernel's candidates that gives the results of its defaults. It goes one
// step at a time, so that its caller can show progress and stop. docs/tuning.md is the manual.

#pragma once

#include "Outcome.h"

#include <set>

struct kc_search {
  kc_search(kernelc::Kernel &kernel, kernelc::Device *device,
            std::span<const kc_argument> arguments, std::optional<double> tolerance);

  // These are the kc_search functions of the same names.
  void add(std::span<const kc_axis> axes);
  void recall();
  void step();
  void store() const;
  const kc_candidate *candidate(std::size_t index) const {
    return index < candidates.size() ? &candidates[index] : nullptr;
  }

  kernelc::Call call;
  kc_search_info info = {};

private:
  /// Each constant's name and value, in the order in which they were given.
  using Constants = std::vector<std::pair<std::string, std::string>>;

  /// A kc_candidate that owns its strings.
  class Candidate : public kc_candidate {
  public:
    explicit Candidate(Constants constants);
    Candidate(const Candidate &) = delete;
    Candidate &operator=(const Candidate &) = delete;

    kernelc::Definitions definitions() const { return {constants.begin(), constants.end()}; }
    void conclude(kernelc::Outcome reached);

    /// In each of the final rounds.
    std::vector<double> times;

  private:
    Constants constants;
    std::string ownLabel;
    std::vector<const char *> ownNames, ownValues;
    kernelc::Outcome ownOutcome;
  };

  void requireUnstarted() const;
  double measure(const Candidate &candidate);
  void runDefaults();
  void evaluate(Candidate &candidate);
  void pickFinalists();
  void runFinalRound();
  void pickWinner();

  std::optional<double> tolerance;
  /// The defaults come first.
  std::deque<Candidate> candidates;
  std::set<kernelc::Definitions> known;
  kernelc::Standard standard;
  kernelc::Results expected;
  /// The defaults come last.
  std::vector<Candidate *> finalists;
};
