// How much the front end accepts. Each limit is far above real use, and keeps hostile or generated
// source from exhausting the stack, memory or the user's patience. docs/language.md lists them.

#pragma once

#include <cstdint>

namespace kernelc::syntax {

/// A file and its imports together.
constexpr std::uint64_t kMaxSourceBytes = 1 << 20;
constexpr unsigned kMaxFiles = 256;
/// Blocks, brackets, prefixes and suffixes inside one another, as written.
constexpr unsigned kMaxNesting = 200;
/// The same once calls are inlined and constants are expanded.
constexpr unsigned kMaxExpandedNesting = 600;
constexpr unsigned kMaxCallDepth = 64;
/// Expressions, statements and memory accesses in one kernel, once calls are inlined.
constexpr unsigned kMaxSteps = 200'000;
/// The same in computing its constants, where each iteration of a loop counts.
constexpr unsigned kMaxConstantSteps = 1'000'000;
constexpr unsigned kMaxTypeNesting = 32;
/// The fields of a struct, counting those of the structs in it.
constexpr unsigned kMaxTypeFields = 4096;
/// Operations in one expression of `@grid` or `@require`, and their nesting.
constexpr unsigned kMaxLaunchSteps = 4000;
constexpr unsigned kMaxLaunchNesting = 48;
constexpr unsigned kMaxPrintedValues = 64;
constexpr unsigned kMaxErrors = 20;

} // namespace kernelc::syntax
