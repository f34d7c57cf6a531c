#include "Tuning.h"

#include "Failure.h"

#include <algorithm>
#include <bit>
#include <charconv>

namespace kernelc::llm {
namespace {

constexpr std::uint32_t kSubgroup = 32;
// Tiles pay for dequantising every weight once a batch, however few tokens it has.
constexpr std::uint32_t kFewestForTiles = 32, kTiledBatch = 512, kPlainBatch = 64;
// With a group for each head, an H100 takes about 18 ns for each position in each layer. Splitting
// costs a second launch and a merge, which are estimated at 5 microseconds.
constexpr std::uint32_t kFirstSplitOnGpu = 320;
// In mode `exact` the parts are chunks of std/attention_ordered.kc, and two gain too little.
constexpr std::uint32_t kChunkSpans = 16, kFirstExactSplitOnGpu = 2 * kChunk + 1;
// A processor gains by converting each key and value once for several heads.
constexpr std::uint32_t kFirstSplitOnCpu = 256;
// It also attends much faster in tiles, unless they are mostly empty. A short prompt saves
// compiling them.
constexpr std::uint32_t kFewestQueriesForTiles = 16, kFewestKeysForTilesOnCpu = 64;
// Two for each multiprocessor of a large GPU, which have 64 KiB of loads under way on each.
constexpr std::uint32_t kSplitGroups = 256;
// A work-item keeps at least 16 registers for each head that it serves.
constexpr std::uint32_t kMostSharedHeads = 8;

/// The values that an override may have.
struct Range {
  std::uint32_t most;
  bool isPowerOfTwo;
};

std::optional<Range> rangeOf(const std::string &key) {
  static const std::map<std::string, Range> kOfStages = {{"LANES", {kSubgroup, true}},
                                                         {"TEAMS", {1024, true}},
                                                         {"ROWS", {kSubgroup, true}},
                                                         {"TOKENS", {kSubgroup, true}},
                                                         {"UNROLL", {kSubgroup, false}}};
  static const std::map<std::string, Range> kOfOthers = {
      {"split.FROM", {UINT32_MAX, false}},  {"flash.FROM", {UINT32_MAX, false}},
      {"split.GROUPS", {4096, false}},      {"split.HEADS", {kMostSharedHeads, false}},
      {"split.LANES", {kSubgroup, true}},   {"split.TEAMS", {1024, true}},
      {"split.UNROLL", {kSubgroup, false}}, {"flash.ROWS", {256, false}},
      {"flash.COLUMNS", {256, false}},      {"flash.GROUP", {1024, true}},
      {"flash.STAGES", {16, false}},        {"tiles.TOKENS", {256, true}},
      {"tiles.ROWS", {256, true}},          {"tiles.GROUP", {1024, true}},
      {"tiles.STAGES", {16, false}}};
  const std::size_t dot = key.find('.');
  const std::string scope = key.substr(0, dot);
  const bool isStage =
      scope == "step" || scope == "batch" || std::ranges::count(kStageNames, scope);
  const auto &ranges = isStage ? kOfStages : kOfOthers;
  auto found = ranges.find(isStage ? key.substr(dot + 1) : key);
  return found == ranges.end() ? std::nullopt : std::optional(found->second);
}

/// The most query heads, up to `most`, into which those of a key head divide.
std::uint32_t sharedHeads(const Shape &shape, std::uint32_t most) {
  while (shape.heads / shape.kvHeads % most != 0)
    --most;
  return most;
}

std::string nameOf(Stage stage) { return kStageNames[static_cast<int>(stage)]; }

// The kernels check no bounds, so they must not be given constants that they were not written for.
void checkOverride(const std::string &key, const std::string &value) {
  if (key == "like" && (value == "gpu" || value == "cpu"))
    return;
  if (key == "tiles" && (value == "on" || value == "off"))
    return;
  const std::optional<Range> range = rangeOf(key);
  if (!range)
    throw Failure("--tune: there is no setting " + quote(key + "=" + value));
  std::uint32_t number = 0;
  const char *end = value.data() + value.size();
  if (std::from_chars(value.data(), end, number).ptr != end || number == 0 ||
      number > range->most || (range->isPowerOfTwo && !std::has_single_bit(number)))
    throw Failure("--tune: " + key + " cannot be " + quote(value) + "; it is a " +
                  (range->isPowerOfTwo ? "power of two" : "number") + " from 1 to " +
                  std::to_string(range->most));
}

} // namespace

Tuning::Tuning(const kc_device_info &device, bool isExact, Constants overrides)
    : kind(device.is_gpu ? Kind::Gpu : Kind::Software), exact(isExact),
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
  if (kind != Kind::Software)
    firstSplit = kind == Kind::Gpu ? kFirstSplitOnGpu : kFirstSplitOnCpu;
  if (kind == Kind::Gpu && exact)
    firstSplit = kFirstExactSplitOnGpu;
  if (kind == Kind::Serial)
    fewestKeysForTiles = kFewestKeysForTilesOnCpu;
  firstSplit = setting("split.FROM", firstSplit);
  fewestKeysForTiles = setting("flash.FROM", fewestKeysForTiles);
}

bool Tuning::attendsInTiles(std::uint32_t tokens, std::uint32_t position) const {
  return tokens >= kFewestQueriesForTiles && position + tokens >= fewestKeysForTiles;
}

std::uint32_t Tuning::setting(const std::string &key, std::uint32_t usual) const {
  auto found = overrides.find(key);
  return found == overrides.end() ? usual : std::stoul(found->second);
}

std::uint32_t Tuning::defaultBatch() const {
  return usesTiles(kTiledBatch) ? kTiledBatch : kPlainBatch;
}

const char *Tuning::activationType(bool isQuantized) const {
  if (!isQuantized)
    return kFloatActivations;
  if (exact && (kind != Kind::Serial || usesTiles(kTiledBatch)))
    return "ActI8x2{upper:[2]u32x4,lower:[2]u32x4,scale:f32,squares:f32,sums:i32x2}";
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
    rows = isBatch && (isQuantized || exact) ? 2 : 1;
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

std::uint32_t Tuning::headLanes(const Shape &shape) const {
  return kind == Kind::Gpu ? std::min(1U << std::countr_zero(shape.headSize / 8), 16U) : 1;
}

// Each team leaves a head of results in shared memory, beside the queries, the key and the value.
std::uint32_t Tuning::mostTeams(const Shape &shape, std::uint32_t lanes,
                                std::uint32_t heads) const {
  const std::uint32_t room = sharedBytes / (4 * shape.headSize + 4);
  return std::min(largestGroup / lanes, std::bit_floor(std::max(room, heads + 5) - heads - 4));
}

Constants Tuning::attention(const Shape &shape, bool isTiled) const {
  std::uint32_t lanes = headLanes(shape), teams = 1;
  if (kind == Kind::Gpu) {
    // A large batch, whose heads are too large for tiles, fills the GPU anyway. Fewer teams have
    // less to merge.
    teams = std::min(isTiled ? std::min(64 / lanes, 32U) : 32U, mostTeams(shape, lanes, 1));
    lanes = lanes * teams < kSubgroup ? 1 : lanes;
  }
  Constants constants = finish({{"LANES", lanes}, {"TEAMS", teams}}, {nameOf(Stage::Attention)});
  if (isTiled) {
    // std/flash_shapes.kc chooses those that are 0.
    for (const std::string name : {"ROWS", "COLUMNS", "GROUP", "STAGES"})
      constants["FLASH_" + name] = std::to_string(setting("flash." + name, 0));
  }
  return constants;
}

std::uint32_t Tuning::splitHeads(const Shape &shape) const {
  const std::uint32_t runs = shape.headSize / 8 / headLanes(shape);
  const std::uint32_t usual = kind == Kind::Gpu ? std::max(kMostSharedHeads / runs, 1U) : 4;
  return sharedHeads(shape, setting("split.HEADS", usual));
}

std::uint32_t Tuning::splits(const Shape &shape) const {
  const std::uint32_t groups = setting("split.GROUPS", kind == Kind::Gpu ? kSplitGroups : 32);
  // More would take longer to merge than they save.
  return std::clamp(groups / (shape.heads / splitHeads(shape)), 1U, 64U);
}

Constants Tuning::splitAttention(const Shape &shape) const {
  const std::uint32_t heads = splitHeads(shape);
  std::uint32_t lanes = headLanes(shape), teams = 1, unroll = 1;
  // A processor has too few registers for two large heads.
  if (kind == Kind::Serial && shape.headSize <= 64)
    unroll = 2;
  if (kind == Kind::Gpu) {
    teams = std::min({256 / lanes, 32U, mostTeams(shape, lanes, heads)});
    lanes = lanes * teams < kSubgroup ? 1 : lanes;
    // Each work-item then loads 128 bytes at once.
    unroll = std::max(4 / (shape.headSize / 8 / lanes), 1U);
  }
  return finish({{"LANES", lanes},
                 {"TEAMS", teams},
                 {"UNROLL", unroll},
                 {"SHARED", heads},
                 {"SPLITS", splits(shape)}},
                {"split"});
}

Constants Tuning::chunks(const Shape &shape, bool isBatch, bool isSplit) const {
  std::uint32_t heads = 1, lanes = headLanes(shape), teams = 1, unroll = 1;
  // Otherwise a step would have too few groups.
  if (isSplit || (isBatch && kind != Kind::Software))
    heads = sharedHeads(shape, setting("split.HEADS", 4));
  // Each head has its query, its weights, two results, and one more for each team. Beside them are
  // the key, the value and the words of a reduction.
  auto fits = [&] {
    const std::uint32_t floats =
        heads * ((3 + std::min(teams, kChunkSpans)) * (shape.headSize + 1) + kChunk) +
        2 * shape.headSize + lanes * teams * std::bit_ceil(heads + 1);
    return floats * sizeof(float) <= sharedBytes;
  };
  while (heads > 1 && !fits())
    heads = sharedHeads(shape, heads - 1);
  if (kind == Kind::Gpu) {
    // A step waits for its loads, so it takes a whole chunk at once. A batch fills the GPU anyway.
    teams = std::min(isBatch ? kChunk / 2 : kChunk, largestGroup) / lanes;
    while (teams > 1 && !fits())
      teams /= 2;
    unroll = isBatch ? 4 : heads > 1 ? 8 : 16;
  } else if (kind == Kind::Serial) {
    unroll = 4;
  }
  Constants constants = finish({{"LANES", lanes}, {"TEAMS", teams}, {"UNROLL", unroll}},
                               {isSplit ? "split" : nameOf(Stage::Attention)});
  constants["SHARED"] = std::to_string(heads);
  if (isSplit)
    constants["SPLITS"] = std::to_string(splits(shape));
  return constants;
}

Constants Tuning::integerTiles() const {
  // A work-item of a GPU then has 32 elements of each accumulator.
  const bool isGpu = kind == Kind::Gpu;
  const std::uint32_t group = std::min(isGpu ? 256U : 32U, largestGroup);
  return {{"TILE_TOKENS", std::to_string(setting("tiles.TOKENS", isGpu ? 64 : 16))},
          {"TILE_ROWS", std::to_string(setting("tiles.ROWS", group / 2))},
          {"TILE_GROUP", std::to_string(setting("tiles.GROUP", group))},
          {"TILE_STAGES", std::to_string(setting("tiles.STAGES", isGpu ? 8 : 1))}};
}

Constants Tuning::merging(const Shape &shape) const {
  const std::uint32_t group = std::min(std::bit_ceil(shape.headSize), largestGroup);
  if (exact)
    return finish({{"LANES", 1},
                   {"TEAMS", kind == Kind::Gpu ? group : 1},
                   {"UNROLL", kind == Kind::Gpu ? 8 : 1}},
                  {});
  return finish({{"LANES", 1}, {"TEAMS", kind == Kind::Gpu ? group : 1}, {"SPLITS", splits(shape)}},
                {});
}

Constants Tuning::caching(const Shape &shape) const {
  return finish(
      {{"LANES", 1}, {"TEAMS", kind == Kind::Gpu ? 64 : 1}, {"SHARED", sharedHeads(shape, 4)}}, {});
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
