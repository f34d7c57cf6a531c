// What bench, verify and tune share: the handles of measure.h, and its findings as text.

#pragma once

#include "Text.h"
#include "kernelc/kernelc.hpp"
#include "kernelc/measure.h"

namespace kernelc::cli {

using Reference = std::unique_ptr<kc_reference, decltype(&kc_reference_release)>;
using Search = std::unique_ptr<kc_search, decltype(&kc_search_release)>;

inline std::string formatTime(double seconds) {
  if (seconds >= 1)
    return formatNumber("%.2f s ", seconds);
  return seconds >= 1e-3 ? formatNumber("%.2f ms", seconds * 1e3)
                         : formatNumber("%.2f us", seconds * 1e6);
}

inline std::string describe(const kc_outcome &outcome) {
  double passing = outcome.passing_tolerance;
  return outcome.text + (passing > 0 ? formatNumber("; --tolerance %.2g would pass", passing) : "");
}

} // namespace kernelc::cli
