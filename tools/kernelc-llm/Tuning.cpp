#include "Tuning.h"

#include "Failure.h"
#include "kernelc/kernelc.hpp"

#include <algorithm>
#include <bit>
#include <charconv>

namespace kernelc::llm {
namespace {

constexpr std::uint32_t kSubgroup = 32;
// Tiles pay for dequantising every weight once a batch, however few tokens it has.
constexpr std::uint32_t kFewestForTiles = 32, kTiledBatch = 512, kPlainBatch = 64;

std::string nameOf(Stage stage) { return kStageNames[static_cast<int>(stage)]; }

// The kernels check no bounds, so they must not be given constants that they were not written for.
void checkOverride(const std::string &key, const std::string &value) {
  if (key == "like" && (value == "gpu" || value == "cpu"))
    return;
  if (key == "tiles" && (value == "on" || value == "off"))
    return;
  std::size_t dot = key.find('.');
  std::string scope = key.substr(0, dot), name = key.substr(dot + 1);
  if (!(scope == "step" || scope == "batch" || std::ranges::count(kStageNames, scope)) ||
      !(name == "LANES" || name == "TEAMS" || name == "ROWS" || name == "TOKENS" ||
        name == "UNROLL"))
    throw Failure("--tune: there is no setting " + quote(key + "=" + value));
  std::uint32_t number = 0, most = name == "TEAMS" ? 1024 : kSubgroup;
  const char *end = value.data() + value.size();
  if (std::from_chars(value.data(), end, number).ptr != end || number == 0 || number > most ||
      (name != "UNROLL" && !std::has_single_bit(number)))
    throw Failure("--tune: " + key + " cannot be " + quote(value));
}

} // namespace

Tuning::Tuning(const kc_device_info &device, Constants overrides)
    : kind(device.is_gpu ? Kind::Gpu : Kind::Software),
      largestGroup(std::bit_floor(device.max_group_size)), sharedBytes(device.max_shared_bytes),
      overrides(std::move(overrides)) {
  for (const auto &[key, value] : this->overrides)
    checkOverride(key, value);
  std::string_view target = device.target;
  if (target == "cpu" || target == "wasm")
    kind = Kind::Serial;
  if (auto like = this->overrides.find("like"); like != this->overrides.end())
    kind = like->second == "gpu" ? Kind::Gpu : Kind::Serial;
  if (auto tiles = this->overrides.find("tiles"); tiles != this->overrides.end())
    fewestForTiles = tiles->second == "on" ? 2 : UINT32_MAX;
  else if (device.is_gpu && hasFeature(device, "matrix"))
    fewestForTiles = kFewestForTiles;
}

std::uint32_t Tuning::defaultBatch() const {
  return usesTiles(kTiledBatch) ? kTiledBatch : kPlainBatch;
}

const char *Tuning::activationType(bool isQuantized) const {
  if (!isQuantized)
    return kFloatActivations;
  return kind == Kind::Serial ? "ActI16{q:[2]i16x16,scale:f32,squares:f32,sums:f32x2}"
                              : "ActI8{q:[2]u32x4,scale:f32,squares:f32,sums:f32x2}";
}

Constants Tuning::product(Stage stage, std::uint32_t columns, std::uint32_t blockUnits,
                          bool isQuantized, bool isBatch) const {
  std::uint32_t lanes = 1, teams = 1, rows = 1, tokens = 1, unroll = 1;
  if (kind == Kind::Software) {
    // These drivers compile so slowly that batches share the kernels of a step.
    teams = 32;
  } else if (kind == Kind::Serial) {
    // One row at a time is one stream, which the prefetcher follows best.
    rows = isBatch && isQuantized ? 2 : 1;
    tokens = isBatch ? 4 : 1;
    // With a whole block in each iteration, the shifts and offsets that unpack it are constants.
    // A batch shares the unpacking among its tokens instead.
    unroll = isBatch ? 1 : blockUnits;
  } else if (isBatch) {
    lanes = kSubgroup;
    teams = std::min(8U, largestGroup / lanes);
    rows = isQuantized ? 4 : 1;
    tokens = 4;
  } else {
    // Tall matrices have groups to spare; the others need large groups to fill the GPU.
    lanes = kSubgroup;
    bool isTall = stage == Stage::Gate || stage == Stage::Logits;
    teams = std::min(isTall ? 8U : 16U, largestGroup / lanes);
    rows = !isQuantized ? 1 : isTall ? 4 : 2;
    unroll = rows < 4 && columns >= 2 * 32 * lanes ? 2 : 1;
  }
  return finish(
      {{"LANES", lanes}, {"TEAMS", teams}, {"ROWS", rows}, {"TOKENS", tokens}, {"UNROLL", unroll}},
      {isBatch ? "batch" : "step", isBatch ? "" : nameOf(stage)});
}

Constants Tuning::attention(std::uint32_t headSize, bool isTiled) const {
  std::uint32_t lanes = 1, teams = 1;
  if (kind == Kind::Gpu) {
    lanes = std::min(1U << std::countr_zero(headSize / 8), 16U);
    // Each team leaves a head of results in shared memory.
    std::uint32_t room = std::bit_floor(sharedBytes / (4 * headSize + 4) - 5);
    // A large batch fills the GPU anyway, and fewer teams have less to merge.
    teams = std::min({isTiled ? std::min(64 / lanes, 32U) : 32U, largestGroup / lanes, room});
    lanes = lanes * teams < kSubgroup ? 1 : lanes;
  }
  return finish({{"LANES", lanes}, {"TEAMS", teams}}, {nameOf(Stage::Attention)});
}

Constants Tuning::narrowing() const {
  if (kind != Kind::Gpu)
    return finish({{"LANES", 1}, {"TEAMS", 1}}, {});
  return finish({{"LANES", kSubgroup}, {"TEAMS", std::min(4U, largestGroup / kSubgroup)}}, {});
}

Constants Tuning::advance() const {
  std::uint32_t group = kind == Kind::Gpu ? std::min(1024U, largestGroup) : 1;
  return finish({{"LANES", 1}, {"TEAMS", group}}, {nameOf(Stage::Advance)});
}

Constants Tuning::finish(const std::map<std::string, std::uint32_t> &chosen,
                         std::initializer_list<std::string> scopes) const {
  Constants constants;
  for (const auto &[name, value] : chosen) {
    constants[name] = std::to_string(value);
    for (std::string key : scopes)
      if (auto found = overrides.find(key.append(".").append(name)); found != overrides.end())
        constants[name] = found->second;
  }
  return constants;
}

} // namespace kernelc::llm
