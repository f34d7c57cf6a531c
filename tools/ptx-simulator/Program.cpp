#include "Program.h"

#include "Memory.h"

#include <cstring>
#include <sstream>
#include <unordered_map>
#include <utility>

namespace simulator {

bool Instruction::has(std::string_view part) const {
  return std::ranges::find(parts, part) != parts.end();
}

namespace {

using Words = std::vector<std::string>;

constexpr const char *kSeparators = " \t,{}[]|()=";

Words split(std::string_view text, const char *separators) {
  Words words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos;) {
    words.emplace_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

bool isNumber(const std::string &word) { return std::isdigit(word[0]) != 0 || word[0] == '-'; }

std::uint64_t numberOf(const std::string &word) {
  bool isFloat = word.starts_with("0f") || word.starts_with("0d");
  return isFloat ? std::stoull(word.substr(2), nullptr, 16) : std::stoull(word, nullptr, 0);
}

/// A declaration such as `.shared .align 4 .b8 name[64]`, and the numbers that follow it.
struct Variable {
  explicit Variable(const Words &words) {
    size_t at = 0;
    for (; words.at(at)[0] == '.' || isNumber(words[at]); ++at)
      if (std::optional<Type> type = Type::named(words[at].substr(1)))
        elementBytes = type->bits / 8;
      else if (words[at] == ".align")
        alignment = std::stoi(words.at(at + 1));
    name = words[at++];
    bool hasLength = at < words.size() && isNumber(words[at]);
    bytes = elementBytes * (hasLength ? std::stoi(words[at++]) : words[0] != ".extern");
    // A pointer's alignment is that of what it points to.
    if (alignment == 0 || std::ranges::count(words, ".ptr") != 0)
      alignment = elementBytes;
    rest.assign(words.begin() + at, words.end());
  }

  /// Puts it after the `end` bytes of a space, and returns its address.
  unsigned placeAfter(unsigned &end) const {
    unsigned offset = (end + alignment - 1) / alignment * alignment;
    end = offset + bytes;
    return offset;
  }

  std::string name;
  unsigned elementBytes = 1, alignment = 0, bytes = 0;
  Words rest;
};

class Parser {
public:
  explicit Parser(Program &program) : program(program) {}

  void parseLine(std::string_view line) {
    ++lineNumber;
    isInHeader &= !line.starts_with('{') && !line.starts_with(';');
    if (line.starts_with('{'))
      openBody();
    for (const std::string &statement : split(line.substr(0, line.find("//")), ";")) {
      Words words = split(statement, kSeparators);
      if (words.empty())
        continue;
      if (words.front().starts_with('.'))
        declare(words);
      else if (words.front().ends_with(':'))
        defineLabel(words.front().substr(0, words.front().size() - 1));
      else if (words.front().starts_with("call"))
        addCall(words);
      else if (words.front() == "ret" && !function.empty())
        addInstruction("return [" + function + "]");
      else
        addInstruction(statement);
    }
  }

  void finish() const {
    if (!forwardBranches.empty())
      throw Fault("there is no label " + forwardBranches.begin()->first);
  }

private:
  /// A function's parameter or result, or what a caller passes for it. It is in local memory.
  struct Slot {
    unsigned address, bytes;
  };

  struct Function {
    bool hasResult = false;
    /// The result comes first.
    std::vector<Slot> slots;
  };

  void declare(const Words &words) {
    const bool hasLinkage = words[0] == ".extern" || words[0] == ".visible" || words[0] == ".weak";
    const std::string &kind = words.at(hasLinkage);
    if (kind == ".entry" || kind == ".func") {
      openHeader(words, kind == ".func");
    } else if (kind == ".param" && isInHeader && function.empty()) {
      Variable variable(words);
      program.parameters.push_back({variable.placeAfter(program.parameterBytes), variable.bytes});
      addresses[variable.name] = program.parameters.back().offset;
    } else if (kind == ".param") {
      declareSlot(Variable(words));
    } else if (kind == ".shared" || kind == ".local") {
      Variable variable(words);
      // Nothing is better aligned than it asks to be.
      unsigned &end = kind == ".shared" ? program.sharedBytes : program.localBytes;
      end = std::max(end, 1U);
      addresses[variable.name] = variable.placeAfter(end);
    } else if (kind == ".global") {
      declareTable(Variable(words));
    } else if (kind == ".const") {
      throw Fault("the simulator has no " + kind);
    }
  }

  /// Of a definition, or of the prototype before it.
  void openHeader(const Words &words, bool isFunction) {
    isInHeader = awaitsBody = true;
    slotsSeen = 0;
    function = isFunction ? words.back() : "";
    if (!isFunction)
      return;
    if (functions.try_emplace(function).second)
      fixedRegisters[function] = program.registers++;
    if (auto result = std::ranges::find(words, ".param"); result != words.end()) {
      functions[function].hasResult = true;
      declareSlot(Variable({result, words.end() - 1}));
    }
  }

  void openBody() {
    if (!std::exchange(awaitsBody, false))
      return;
    registers.clear();
    if (function.empty())
      program.start = program.instructions.size();
    else
      defineLabel(function);
  }

  void declareSlot(Variable variable) {
    variable.alignment = kChunkBytes;
    variable.bytes = (variable.bytes + 3) / 4 * 4;
    Slot slot{variable.placeAfter(program.localBytes), variable.bytes};
    if (isInHeader) {
      std::vector<Slot> &known = functions[function].slots;
      if (slotsSeen == known.size())
        known.push_back(slot);
      slot = known[slotsSeen++];
    }
    slots[variable.name] = slot;
    addresses[variable.name] = slot.address;
  }

  void declareTable(const Variable &variable) {
    std::uint64_t address = addresses[variable.name] = allocate(variable.bytes);
    program.tables.emplace_back(nullptr, [=](void *) { release(address); });
    std::ranges::fill(globalAt(address, variable.bytes), 0);
    for (const std::string &word : variable.rest) {
      std::uint64_t value = numberOf(word);
      std::memcpy(globalAt(address, variable.elementBytes).data(), &value, variable.elementBytes);
      address += variable.elementBytes;
    }
  }

  /// A label in braces may be defined again, but only branches after it use it.
  void defineLabel(const std::string &name) {
    labels[name] = program.instructions.size();
    for (size_t index : forwardBranches[name])
      program.instructions[index].target = program.instructions.size();
    forwardBranches.erase(name);
  }

  unsigned constant(std::uint64_t value) {
    auto [entry, isNew] = program.constants.try_emplace(value, program.registers);
    program.registers += isNew;
    return entry->second;
  }

  unsigned registerOf(const std::string &word) {
    if (isNumber(word))
      return constant(numberOf(word));
    if (auto known = registers.find(word); known != registers.end())
      return known->second;
    if (auto fixed = fixedRegisters.find(word); fixed != fixedRegisters.end())
      return fixed->second;
    if (auto address = addresses.find(word); address != addresses.end())
      return constant(address->second);
    if (word.find_first_of("._!") != word.npos)
      throw Fault("the simulator has no " + word);
    return registers[word] = program.registers++;
  }

  /// The words are `call`, perhaps the result, the callee, and the arguments.
  void addCall(Words words) {
    auto callee = std::ranges::find_if(words, [&](auto &word) { return functions.contains(word); });
    if (callee == words.end())
      throw Fault("the simulator has no indirect calls");
    const std::string name = *callee;
    const Function &called = functions[name];
    words.erase(callee);
    for (size_t index = called.hasResult; index < called.slots.size(); ++index)
      addCopy(called.slots[index], slots.at(words.at(index + 1)));
    addInstruction("mov.b32 " + name + ", " + std::to_string(program.instructions.size() + 2));
    addInstruction("bra " + name);
    if (called.hasResult)
      addCopy(slots.at(words[1]), called.slots[0]);
  }

  void addCopy(Slot to, Slot from) {
    for (unsigned at = 0; at < to.bytes; at += 4) {
      addInstruction("ld.local.b32 passed, [" + std::to_string(from.address + at) + "]");
      addInstruction("st.local.b32 [" + std::to_string(to.address + at) + "], passed");
    }
  }

  /// `text` has all the operands.
  static unsigned countResults(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    if (text.starts_with('['))
      return 0;
    return split(text.substr(0, text.find(text.starts_with('{') ? '}' : ',')), kSeparators).size();
  }

  void addInstruction(std::string_view text) {
    Instruction instruction{.line = lineNumber};
    Words words = split(text, kSeparators);
    if (words.front().starts_with('@')) {
      instruction.isGuardNegated = words.front()[1] == '!';
      instruction.guard = registerOf(words.front().substr(1 + instruction.isGuardNegated));
      words.erase(words.begin());
    }
    instruction.opcode = words.front();
    instruction.parts = split(instruction.opcode, ".");
    for (const std::string &part : instruction.parts)
      if (std::optional<Type> type = Type::named(part))
        instruction.types.push_back(*type);

    if (instruction.name() != "bra")
      addOperands(instruction, text.substr(text.find(words[0]) + words[0].size()));
    else if (labels.contains(words[1]))
      instruction.target = labels[words[1]];
    else
      forwardBranches[words[1]].push_back(program.instructions.size());
    program.instructions.push_back(std::move(instruction));
  }

  void addOperands(Instruction &instruction, std::string_view text) {
    std::string spaced;
    for (char letter : text)
      spaced += letter == '+' ? " + " : std::string(1, letter);
    Words words = split(spaced, kSeparators);
    for (size_t index = 0; index < words.size(); ++index) {
      if (slots.contains(words[index]))
        std::ranges::replace(instruction.parts, "param", "local");
      if (words[index] == "+")
        instruction.operands.back().offset = std::stoll(words.at(++index));
      else
        instruction.operands.push_back({registerOf(words[index])});
    }
    // Barriers and waits start with an input.
    if (!instruction.types.empty() || instruction.name() == "elect")
      instruction.resultCount = countResults(text);
  }

  Program &program;
  unsigned lineNumber = 0;
  /// The one that is being read, or none for the kernel.
  std::string function;
  bool isInHeader = false, awaitsBody = false;
  size_t slotsSeen = 0;

  /// A function's name stands for the register that says where it returns to.
  std::unordered_map<std::string, unsigned> fixedRegisters = {
      {"_", kSink},           {"%tid.x", kThread},
      {"%laneid", kLane},     {"%ctaid.x", kBlock},
      {"%ctaid.y", kBlockY},  {"%ctaid.z", kBlockZ},
      {"%nctaid.x", kBlocks}, {"%cluster_nctarank", kClusterSize}};
  std::unordered_map<std::string, unsigned> registers;
  std::map<std::string, std::uint64_t> addresses;
  std::map<std::string, Slot> slots;
  std::map<std::string, Function> functions;
  std::map<std::string, unsigned> labels;
  std::map<std::string, std::vector<size_t>> forwardBranches;
};

} // namespace

Program::Program(std::string_view text) {
  Parser parser(*this);
  std::istringstream lines{std::string(text)};
  for (std::string line; std::getline(lines, line);)
    parser.parseLine(line);
  parser.finish();
}

} // namespace simulator
