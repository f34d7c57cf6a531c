#include "Program.h"

#include <algorithm>
#include <map>
#include <sstream>

namespace simulator {

bool Instruction::has(std::string_view part) const {
  return std::ranges::find(parts, part) != parts.end();
}

namespace {

using Words = std::vector<std::string>;

Words split(std::string_view text, const char *separators) {
  Words words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != text.npos;) {
    words.emplace_back(text.substr(at, text.find_first_of(separators, at) - at));
    at += words.back().size();
  }
  return words;
}

class Parser {
public:
  explicit Parser(Program &program) : program(program) {}

  void parseLine(std::string_view line) {
    ++lineNumber;
    for (const std::string &statement : split(line.substr(0, line.find("//")), ";")) {
      Words words = split(statement, " \t,{}[]|)");
      if (words.empty())
        continue;
      if (words.front().starts_with('.'))
        declare(words);
      else if (words.front().ends_with(':'))
        defineLabel(words.front().substr(0, words.front().size() - 1));
      else
        addInstruction(statement, words);
    }
  }

  void finish() const {
    if (!forwardBranches.empty())
      throw Fault("there is no label " + forwardBranches.begin()->first);
  }

private:
  void declare(const Words &words) {
    const std::string &space = words[words.front() == ".extern"];
    if (space == ".func" || space == ".global")
      throw Fault("the simulator has no " + space);
    unsigned *end = space == ".param"    ? &program.parameterBytes
                    : space == ".shared" ? &program.sharedBytes
                    : space == ".local"  ? &program.localBytes
                                         : nullptr;
    if (!end)
      return;
    bool hasLength = std::isdigit(words.back().front()) != 0;
    unsigned bytes = hasLength ? std::stoi(words.back()) : 0;
    unsigned alignment = 0;
    if (std::optional<Type> scalar = Type::named(words[1].substr(1)))
      alignment = bytes = scalar->bits / 8;
    else
      alignment = std::stoi(*(std::ranges::find(words, ".align") + 1));
    // Nothing is better aligned than it asks to be.
    unsigned offset = (*end + alignment - 1) / alignment * alignment;
    offset += offset == 0 && space == ".shared" ? alignment : 0;
    *end = offset + bytes;
    names[words[words.size() - 1 - hasLength]] = {kZero, offset};
    if (space == ".param")
      program.parameters.push_back({offset, bytes});
  }

  /// A label in braces may be defined again, but only branches after it use it.
  void defineLabel(const std::string &name) {
    labels[name] = program.instructions.size();
    for (size_t index : forwardBranches[name])
      program.instructions[index].operands = {{kZero, program.instructions.size()}};
    forwardBranches.erase(name);
  }

  Operand operandOf(const std::string &word) {
    if (size_t plus = word.find('+'); plus != word.npos) {
      Operand base = operandOf(word.substr(0, plus));
      return {base.reg, base.constant + std::stoll(word.substr(plus + 1))};
    }
    if (word.starts_with("0f") || word.starts_with("0d"))
      return {kZero, std::stoull(word.substr(2), nullptr, 16)};
    if (std::isdigit(word.front()) != 0 || word.front() == '-')
      return {kZero, std::stoull(word, nullptr, 0)};
    if (!names.contains(word) && word.find_first_of("._") != word.npos)
      throw Fault("the simulator has no " + word);
    auto [entry, isNew] = names.try_emplace(word, Operand{program.registers});
    program.registers += isNew;
    return entry->second;
  }

  void addInstruction(std::string_view line, Words words) {
    Instruction instruction{.line = lineNumber};
    if (words.front().starts_with('@')) {
      instruction.skipsAt = words.front()[1] == '!';
      instruction.guard = operandOf(words.front().substr(1 + instruction.skipsAt)).reg;
      words.erase(words.begin());
    }
    instruction.opcode = words.front();
    instruction.parts = split(instruction.opcode, ".");
    for (const std::string &part : instruction.parts)
      if (std::optional<Type> type = Type::named(part))
        instruction.types.push_back(*type);

    line.remove_prefix(line.find(instruction.opcode) + instruction.opcode.size());
    size_t first = line.find_first_not_of(" \t");
    bool isList = first != line.npos && line[first] == '{';
    instruction.firstCount =
        isList ? split(line.substr(first, line.find('}') - first), ",").size() : 1;
    if (instruction.name() != "bra") {
      for (size_t index = 1; index < words.size(); ++index)
        instruction.operands.push_back(operandOf(words[index]));
    } else if (labels.contains(words[1])) {
      instruction.operands = {{kZero, labels[words[1]]}};
    } else {
      forwardBranches[words[1]].push_back(program.instructions.size());
    }
    program.instructions.push_back(std::move(instruction));
  }

  Program &program;
  unsigned lineNumber = 0;
  std::map<std::string, Operand> names = {
      {"_", {kSink}},           {"%tid.x", {kThread}},
      {"%laneid", {kLane}},     {"%ctaid.x", {kBlock}},
      {"%ctaid.y", {kBlockY}},  {"%ctaid.z", {kBlockZ}},
      {"%nctaid.x", {kBlocks}}, {"%cluster_nctarank", {kClusterSize}}};
  std::map<std::string, size_t> labels;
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
