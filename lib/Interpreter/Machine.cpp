// Groups run one after another, in the order of their ids, so every launch is repeatable and a
// group may wait for an earlier one. Within a group, each work-item runs until it must wait for the
// others, and is resumed from its frame when they have caught up.

#include "Machine.h"

#include "Arithmetic.h"

#include "kernelc/ABI/Error.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cstring>

namespace kernelc::interpreter {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kSubgroupSize = 32;
/// What unwritten memory holds. Zero would let a kernel that relies on it pass here and fail on
/// another device.
constexpr uint8_t kUnwritten = 0xcd;

template <typename T>
uint64_t readAs(const uint8_t *address) {
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
}

template <typename T>
void writeAs(uint8_t *address, uint64_t value) {
  std::memcpy(address, &value, sizeof(T));
}

uint64_t readBits(const uint8_t *data, uint64_t bit, unsigned bits) {
  const uint8_t *address = data + (bit / 8);
  if (bit % 8 != 0 || bits < 8) {
    uint64_t value = 0;
    for (unsigned done = 0; done < bits; done += 4, bit += 4)
      value |= uint64_t((data[bit / 8] >> (bit % 8)) & 0xf) << done;
    return value;
  }
  if (bits >= 32)
    return bits == 32 ? readAs<uint32_t>(address) : readAs<uint64_t>(address);
  return bits == 16 ? readAs<uint16_t>(address) : *address;
}

void writeBits(uint8_t *data, uint64_t bit, unsigned bits, uint64_t value) {
  uint8_t *address = data + (bit / 8);
  if (bit % 8 != 0 || bits < 8) {
    for (unsigned done = 0; done < bits; done += 4, bit += 4, value >>= 4)
      data[bit / 8] = (data[bit / 8] & ~(0xf << (bit % 8))) | ((value & 0xf) << (bit % 8));
  } else if (bits == 64) {
    writeAs<uint64_t>(address, value);
  } else if (bits == 32) {
    writeAs<uint32_t>(address, value);
  } else if (bits == 16) {
    writeAs<uint16_t>(address, value);
  } else {
    *address = value;
  }
}

/// The host program may have turned on flushing or another rounding.
class DefaultFloatEnvironment {
public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment &) = delete;
  DefaultFloatEnvironment &operator=(const DefaultFloatEnvironment &) = delete;

private:
  std::fenv_t saved{};
};

class Machine {
public:
  Machine(const Code &code, const Launch &launch, Checker *checker)
      : code(code), launch(launch), checker(checker), tables(code.tables),
        shared(code.shape.sharedBytes) {
    for (const Memory &memory : code.memories)
      regions.push_back(locate(memory));
    createItems();
  }

  void runGrid() {
    uint64_t number = 0;
    for (uint32_t z = 0; z < launch.grid[2]; ++z)
      for (uint32_t y = 0; y < launch.grid[1]; ++y)
        for (uint32_t x = 0; x < launch.grid[0]; ++x) {
          if (checker != nullptr)
            checker->ordering.startGroup(number++);
          thread.throwIfInterrupted();
          runGroup({x, y, z});
        }
  }

private:
  struct Item {
    uint32_t index = 0;
    /// The next instruction.
    uint32_t pc = 0;
    std::vector<uint64_t> frame;
    std::vector<uint8_t> local;

    uint64_t &id(kc::IdKind kind, unsigned dim = 0) { return frame[idRegister(kind, dim)]; }
  };

  /// Where a memory is. `data` is null for local memory, of which each work-item has its own.
  struct Region {
    uint8_t *data = nullptr;
    uint64_t offset = 0;
    uint64_t bits = 0;
  };

  /// Where one access goes; nowhere if `data` is null.
  struct Target {
    uint8_t *data = nullptr;
    uint64_t bit = 0;
    /// From the start of the memory.
    uint64_t position = 0;
  };

  Region locate(const Memory &memory) {
    switch (memory.space) {
    case kc::Space::shared:
      return {shared.data(), 8 * memory.start, memory.bits};
    case kc::Space::local:
      return {nullptr, 8 * memory.start, memory.bits};
    case kc::Space::table:
      return {tables.data(), 8 * memory.start, memory.bits};
    case kc::Space::argument:
      return {launch.arguments[memory.parameter].data, 0, memory.bits};
    default:
      const Argument &buffer = launch.arguments[memory.parameter];
      return {buffer.data, buffer.offset, buffer.length * memory.bits};
    }
  }

  void createItems() {
    const auto &size = code.shape.group;
    Item item{.frame = code.frame, .local = std::vector(code.shape.localBytes, kUnwritten)};
    for (const Input &input : code.inputs) {
      const Argument &argument = launch.arguments[input.parameter];
      item.frame[input.destination] =
          input.bits == 0 ? (input.offset == 0 ? argument.length : argument.shape[input.offset - 1])
                          : readBits(argument.data, input.offset, input.bits);
    }
    for (; item.index < size[0] * size[1] * size[2]; ++item.index) {
      uint32_t rest = item.index;
      for (unsigned dim = 0; dim < 3; rest /= size[dim++]) {
        item.id(kc::IdKind::local_id, dim) = rest % size[dim];
        item.id(kc::IdKind::group_count, dim) = launch.grid[dim];
        item.id(kc::IdKind::global_size, dim) = uint32_t(launch.grid[dim] * size[dim]);
      }
      item.id(kc::IdKind::local_index) = item.index;
      item.id(kc::IdKind::lane_id) = item.index % kSubgroupSize;
      item.id(kc::IdKind::subgroup_id) = item.index / kSubgroupSize;
      items.push_back(item);
    }
  }

  //===----------------------------------------------------------------------------------------===//
  // Scheduling
  //===----------------------------------------------------------------------------------------===//

  const Instruction &next(const Item &item) const { return code.instructions[item.pc]; }

  void runGroup(const std::array<uint32_t, 3> &group) {
    std::ranges::fill(shared, kUnwritten);
    for (Item &item : items) {
      item.pc = 0;
      for (unsigned dim = 0; dim < 3; ++dim) {
        item.id(kc::IdKind::group_id, dim) = group[dim];
        item.id(kc::IdKind::global_id, dim) =
            uint32_t((group[dim] * code.shape.group[dim]) + item.id(kc::IdKind::local_id, dim));
      }
    }
    for (;;) {
      bool allWait = true;
      for (size_t first = 0; first < items.size(); first += kSubgroupSize)
        allWait &= runSubgroup(
            std::span(items).subspan(first, std::min<size_t>(kSubgroupSize, items.size() - first)));
      if (!allWait)
        continue;
      if (std::ranges::all_of(items, [&](auto &item) { return next(item).opcode == Opcode::End; }))
        return;
      meet(items, kc::Scope::group);
    }
  }

  /// Returns whether every lane has ended or waits for the group.
  bool runSubgroup(std::span<Item> lanes) {
    for (;;) {
      bool allWait = true;
      bool anyMeets = false;
      for (Item &lane : lanes) {
        allWait &= resume(lane);
        anyMeets |= next(lane).opcode == Opcode::SubgroupCollective;
      }
      if (!allWait || !anyMeets)
        return allWait;
      meet(lanes, kc::Scope::subgroup);
    }
  }

  /// Carries out the barrier or collective that `members` wait at.
  void meet(std::span<Item> members, kc::Scope scope) {
    const Item &first = *std::ranges::find_if(
        members, [&](const Item &item) { return next(item).opcode != Opcode::End; });
    const Instruction &op = next(first);
    if (std::ranges::any_of(members, [&](const Item &item) { return item.pc != first.pc; }))
      throw Error::at(KC_ERROR_CHECK, code.places[op.c],
                      "not every work-item of the " + kc::stringifyScope(scope).str() +
                          " reaches this together");
    for (Item &item : members)
      ++item.pc;
    if (op.opcode == Opcode::Barrier) {
      if (checker != nullptr)
        checker->ordering.barrier();
      return;
    }
    llvm::SmallVector<uint64_t, kSubgroupSize> values;
    llvm::SmallVector<uint64_t, kSubgroupSize> lanes;
    for (const Item &item : members) {
      values.push_back(item.frame[op.a]);
      lanes.push_back(item.frame[op.b]);
    }
    collective(kc::CollectiveKind(op.kind), scope, Scalar(op.bits), values, lanes);
    for (auto [item, value] : llvm::zip_equal(members, values))
      item.frame[op.result] = value;
  }

  //===----------------------------------------------------------------------------------------===//
  // Memory and messages
  //===----------------------------------------------------------------------------------------===//

  /// A guard that is no bounds check, such as that of `load_or`, is meant to fail.
  void reportFailedGuard(const Item &item, const Access &access) {
    for (uint32_t bound = access.bounds.begin; bound < access.bounds.end; ++bound)
      if (item.frame[code.bounds[bound].holds] == 0) {
        checker->indexOutOfRange(item.index, code.bounds[bound], item.frame.data(), &access);
        return;
      }
  }

  /// Never leaves the memory, even in an `@unchecked` kernel.
  Target resolve(Item &item, const Access &access) {
    if (item.frame[access.guard] == 0) {
      if (checker != nullptr)
        reportFailedGuard(item, access);
      return {};
    }
    __int128 position = access.offset;
    for (uint32_t term = access.terms.begin; term < access.terms.end; ++term)
      position += __int128(code.terms[term].stride) * int64_t(item.frame[code.terms[term].index]);
    const Region &region = regions[access.memory];
    if (position < 0 || position + (__int128(access.lanes) * access.laneBits) > region.bits) {
      if (checker != nullptr)
        checker->addressOutOfRange(item.index, access);
      return {};
    }
    return {region.data != nullptr ? region.data : item.local.data(),
            region.offset + uint64_t(position), uint64_t(position)};
  }

  void observe(const Item &item, const Access &access, const Target &target, Action action) {
    if (checker != nullptr)
      checker->access(item.index, access, target.position, action);
  }

  void load(Item &item, const Access &access, uint64_t *lanes) {
    const Target target = resolve(item, access);
    if (target.data == nullptr) {
      std::fill_n(lanes, access.lanes, 0);
      return;
    }
    observe(item, access, target, Action::Read);
    for (uint64_t lane = 0; lane < access.lanes; ++lane) {
      lanes[lane] = readBits(target.data, target.bit + (lane * access.laneBits), access.laneBits);
      if (access.scalar == Scalar::Bool)
        lanes[lane] = lanes[lane] != 0 ? 1 : 0;
    }
  }

  void store(Item &item, const Access &access, const uint64_t *lanes) {
    const Target target = resolve(item, access);
    if (target.data == nullptr)
      return;
    observe(item, access, target, Action::Write);
    for (uint64_t lane = 0; lane < access.lanes; ++lane)
      writeBits(target.data, target.bit + (lane * access.laneBits), access.laneBits, lanes[lane]);
  }

  uint64_t atomic(Item &item, const Instruction &op) {
    const Access &access = code.accesses[op.c];
    const Target target = resolve(item, access);
    if (target.data == nullptr)
      return 0;
    const auto kind = kc::AtomicKind(op.kind);
    const uint64_t old = readBits(target.data, target.bit, access.laneBits);
    Action action = Action::AtomicRead;
    if (auto value = atomicUpdate(kind, access.scalar, old, item.frame[op.a], item.frame[op.b])) {
      writeBits(target.data, target.bit, access.laneBits, *value);
      action = kind == kc::AtomicKind::store ? Action::AtomicWrite : Action::AtomicUpdate;
    }
    observe(item, access, target, action);
    return old;
  }

  void report(Item &item, const Instruction &op) {
    const Message &message = launch.messages[op.c];
    llvm::SmallVector<uint32_t> record = {op.c};
    for (unsigned dim = 0; dim < 3; ++dim)
      record.push_back(item.id(kc::IdKind::global_id, dim));
    for (auto [index, type] : llvm::enumerate(message.values))
      for (unsigned bit = 0; bit < infoOf(type).bits; bit += 32)
        record.push_back(item.frame[op.a + index] >> bit);

    constexpr size_t kHeaderWords = 2;
    const std::span<uint32_t> records = launch.log.subspan(kHeaderWords);
    uint32_t &claimed = launch.log[0];
    if (message.isAssertion && launch.log[1] == 0)
      launch.log[1] = op.c + 1;
    if (claimed > records.size())
      return;
    if (claimed + record.size() <= records.size())
      std::ranges::copy(record, records.begin() + claimed);
    claimed += record.size();
  }

  //===----------------------------------------------------------------------------------------===//
  // Instructions
  //===----------------------------------------------------------------------------------------===//

  /// Runs until the work-item ends or must wait, and returns true. One that keeps making atomic
  /// accesses may be spinning on another work-item, so it pauses, and returns false.
  bool resume(Item &item) {
    constexpr unsigned kAtomicsPerTurn = 256;
    unsigned atomics = 0;
    uint64_t *const r = item.frame.data();
    const Instruction *const start = code.instructions.data();
    for (const Instruction *pc = start + item.pc;;) {
      const Instruction &op = *pc++;
      switch (op.opcode) {
      case Opcode::Move:
        r[op.result] = r[op.a];
        break;
      case Opcode::Add:
        r[op.result] = (r[op.a] + r[op.b]) & maskOf(op.bits);
        break;
      case Opcode::Sub:
        r[op.result] = (r[op.a] - r[op.b]) & maskOf(op.bits);
        break;
      case Opcode::Mul:
        r[op.result] = (r[op.a] * r[op.b]) & maskOf(op.bits);
        break;
      case Opcode::And:
        r[op.result] = r[op.a] & r[op.b];
        break;
      case Opcode::Or:
        r[op.result] = r[op.a] | r[op.b];
        break;
      case Opcode::Xor:
        r[op.result] = r[op.a] ^ r[op.b];
        break;
      case Opcode::Equal:
        r[op.result] = r[op.a] == r[op.b];
        break;
      case Opcode::NotEqual:
        r[op.result] = r[op.a] != r[op.b];
        break;
      case Opcode::Select:
        r[op.result] = r[op.a] != 0 ? r[op.b] : r[op.c];
        break;
      case Opcode::GetField:
        r[op.result] = (r[op.a] >> op.kind) & maskOf(op.bits);
        break;
      case Opcode::PutField:
        r[op.result] = r[op.a] | (r[op.b] << op.kind);
        break;
      case Opcode::Pick:
        r[op.result] = r[op.b] < op.kind ? r[op.a + r[op.b]] : 0;
        break;
      case Opcode::LessUnsigned:
        r[op.result] = r[op.a] < r[op.b];
        break;
      case Opcode::LessEqualUnsigned:
        r[op.result] = r[op.a] <= r[op.b];
        break;
      case Opcode::LessSigned:
        r[op.result] = signedValue(r[op.a], op.bits) < signedValue(r[op.b], op.bits);
        break;
      case Opcode::LessEqualSigned:
        r[op.result] = signedValue(r[op.a], op.bits) <= signedValue(r[op.b], op.bits);
        break;
      case Opcode::SignExtend:
        r[op.result] = signedValue(r[op.a], op.bits) & maskOf(op.kind);
        break;
      case Opcode::InBounds:
        r[op.result] = r[op.a] < r[op.b] && (op.kind == 0 || signedValue(r[op.a], op.bits) >= 0);
        break;
      case Opcode::IntegerMath:
        r[op.result] = integerMath(kc::MathKind(op.kind), op.bits, r[op.a], r[op.b]);
        break;
      case Opcode::F32Math:
        r[op.result] = f32Math(kc::MathKind(op.kind), r[op.a], r[op.b], r[op.c]);
        break;
      case Opcode::F64Math:
        r[op.result] = f64Math(kc::MathKind(op.kind), r[op.a], r[op.b], r[op.c]);
        break;
      case Opcode::Convert:
        r[op.result] = convert(r[op.a], Scalar(op.bits), Scalar(op.kind), op.b != 0);
        break;

      case Opcode::Jump:
        thread.throwIfInterrupted();
        pc = start + op.result;
        break;
      case Opcode::JumpIfZero:
        if (r[op.a] == 0)
          pc = start + op.result;
        break;
      case Opcode::Call:
        r[op.a] = pc - start;
        pc = start + op.result;
        break;
      case Opcode::Return:
        pc = start + r[op.a];
        break;

      case Opcode::Load:
        load(item, code.accesses[op.c], r + op.result);
        break;
      case Opcode::Store:
        store(item, code.accesses[op.c], r + op.a);
        break;
      case Opcode::Atomic:
        r[op.result] = atomic(item, op);
        if (++atomics < kAtomicsPerTurn)
          break;
        item.pc = pc - start;
        return false;
      case Opcode::CheckIndex:
        if (checker != nullptr && r[code.bounds[op.c].holds] == 0)
          checker->indexOutOfRange(item.index, code.bounds[op.c], r, nullptr);
        break;
      case Opcode::Report:
        report(item, op);
        break;
      case Opcode::Fence:
        if (checker != nullptr)
          checker->ordering.fence(item.index);
        break;

      case Opcode::SetGrid:
        if (launch.foundGrid == nullptr)
          break;
        *launch.foundGrid = {uint32_t(r[op.a]), uint32_t(r[op.b]), uint32_t(r[op.c])};
        item.pc = std::ranges::find(code.instructions, Opcode::End, &Instruction::opcode) -
                  code.instructions.begin();
        return true;

      case Opcode::Barrier:
      case Opcode::GroupCollective:
      case Opcode::SubgroupCollective:
      case Opcode::End:
        item.pc = &op - start;
        return true;
      }
    }
  }

  const Code &code;
  const Launch &launch;
  Checker *checker;
  const kc_thread &thread = thisThread();
  std::vector<uint8_t> tables;
  std::vector<uint8_t> shared;
  std::vector<Region> regions;
  std::vector<Item> items;
};

} // namespace

void run(const Code &code, const Launch &launch, Checker *checker) {
  const DefaultFloatEnvironment environment;
  Machine(code, launch, checker).runGrid();
}

} // namespace kernelc::interpreter
