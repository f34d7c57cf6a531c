#include "LaunchComment.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using llvm::formatv;

namespace kernelc {
namespace {

constexpr llvm::StringLiteral kAxes[] = {"x", "y", "z"};

/// Drops whatever could end a comment or continue it on the next line, trigraphs included.
std::string commentLine(llvm::StringRef marker, llvm::StringRef text) {
  std::string line = marker.str() + (text.empty() ? "" : " ");
  for (char c : text) {
    bool unsafe = !llvm::isPrint(c) || c == '\\' || (c == '?' && line.back() == '?');
    line += unsafe ? ' ' : c;
  }
  return line + '\n';
}

std::string spell(const LaunchExpr &expr, const Signature &signature, bool nested = false) {
  if (expr.op == LaunchOp::Const)
    return std::to_string(expr.value);
  if (expr.op == LaunchOp::Param)
    return signature.parameters[expr.value].name;

  using enum LaunchOp;
  const std::string name(infoOf(expr.op).name);
  bool isCall = llvm::is_contained({Len, Aligned, Select, Min, Max}, expr.op);
  std::vector<std::string> operands;
  if (namesParameter(expr.op))
    operands.push_back(signature.parameters[expr.value].name);
  for (const LaunchExpr &operand : expr.operands)
    operands.push_back(spell(operand, signature, !isCall));
  if (isCall)
    return name + "(" + llvm::join(operands, ", ") + ")";
  if (operands.size() == 1)
    return (expr.op == Neg ? "-" : name) + operands.front();
  std::string text = llvm::join(operands, " " + name + " ");
  return nested ? "(" + text + ")" : text;
}

std::string describe(const Word &word, const Signature &signature) {
  if (word.source == Word::Source::Grid)
    return formatv("the grid's size in {0}", kAxes[word.index]);
  if (word.source == Word::Source::GroupBase)
    return formatv("the first group of this dispatch in {0}; 0 unless the grid is split",
                   kAxes[word.index]);
  const Parameter &parameter = signature.parameters[word.index];
  if (word.source == Word::Source::Length)
    return "the number of elements in " + parameter.name;
  if (word.source == Word::Source::Offset)
    return "bits from the start of the binding to the start of " + parameter.name;
  if (parameter.type.sizeInBits() <= 32)
    return formatv("the bits of {0}: {1}", parameter.name, parameter.type.str());
  return formatv("bytes {0} to {1} of {2}: {3}", word.part * 4, word.part * 4 + 3, parameter.name,
                 parameter.type.str());
}

std::string describeBinding(uint32_t binding, const Signature &signature) {
  if (binding == Layout::kLogBinding)
    return "1 MiB for print and assert, with its first 8 bytes zeroed";
  const Parameter &parameter = signature.parameters[binding];
  return (parameter.kind == Parameter::Kind::MutableBuffer ? "[]mut " : "[]") +
         parameter.type.str();
}

std::string describeDispatch(const Layout &layout) {
  if (layout.isPersistent)
    return formatv("Dispatch from 1 to grid.x * grid.y * grid.z groups of {0} threads, in one "
                   "dimension. As many as can run at once is best.{1}",
                   layout.threads,
                   layout.canPair ? " If the grid is even, clusters of two are better still." : "");
  std::vector<std::string> counts;
  for (auto [axis, items] : llvm::zip(kAxes, layout.itemsPerGroup))
    counts.push_back(items == 1 ? formatv("grid.{0}", axis).str()
                                : formatv("ceil(grid.{0} / {1})", axis, items).str());
  return formatv("Dispatch ({0}) groups of {1} threads.", llvm::join(counts, ", "), layout.threads);
}

} // namespace

std::vector<std::string> bindingNames(kc::KernelOp kernel) {
  const Signature &signature = signatureOf(kernel);
  std::vector<std::string> names;
  for (uint32_t binding : layoutOf(kernel).bindings)
    names.push_back(binding == Layout::kLogBinding ? "messages"
                                                   : signature.parameters[binding].name);
  return names;
}

std::vector<std::string> wordNames(kc::KernelOp kernel) {
  const Signature &signature = signatureOf(kernel);
  auto nameOfWord = [&](const Word &word) -> std::string {
    if (word.source == Word::Source::Grid)
      return formatv("grid_{0}", kAxes[word.index]);
    if (word.source == Word::Source::GroupBase)
      return formatv("first_group_{0}", kAxes[word.index]);
    const Parameter &parameter = signature.parameters[word.index];
    if (word.source == Word::Source::Length)
      return parameter.name + "_len";
    if (word.source == Word::Source::Offset)
      return parameter.name + "_offset";
    if (parameter.type.sizeInBits() <= 32)
      return parameter.name;
    return formatv("{0}_{1}", parameter.name, word.part);
  };
  std::vector<std::string> names;
  for (const Word &word : layoutOf(kernel).words)
    names.push_back(nameOfWord(word));
  return names;
}

std::string launchComment(kc::KernelOp kernel, const LaunchStyle &style, llvm::StringRef marker) {
  const Signature &signature = signatureOf(kernel);
  const Layout &layout = layoutOf(kernel);
  Specialization specialization = specializationOf(kernel->getParentOfType<mlir::ModuleOp>());
  std::string comment;
  auto line = [&](const std::string &text) { comment += commentLine(marker, text); };

  line(signature.instance + ", compiled by kernelc.");
  if (!layout.bindings.empty()) {
    line("");
    line("Buffers, as " + style.bindings + ", each padded to a multiple of 16 bytes:");
    for (auto [index, name] : llvm::enumerate(bindingNames(kernel)))
      line(formatv("  {0}  {1}: {2}", index, name,
                   describeBinding(layout.bindings[index], signature)));
  }
  if (!layout.words.empty()) {
    line("32-bit words, as " + style.words + ":");
    for (auto [index, name] : llvm::enumerate(wordNames(kernel)))
      line(formatv("  {0}  {1}: {2}", index, name, describe(layout.words[index], signature)));
  }

  if (!layout.tensors.empty())
    line("Tensor maps, as the last parameters, each swizzled by the width of its box:");
  // Their expressions are of the words.
  Signature ofWords;
  for (const std::string &name : wordNames(kernel))
    ofWords.parameters.push_back({name});
  for (auto [index, map] : llvm::enumerate(layout.tensors)) {
    line(formatv("  {0}  {1}, in boxes of {2} by {3} elements of {4} bytes", index,
                 signature.parameters[map.parameter].name, map.box[0], map.box[1],
                 map.elementBytes));
    for (auto [what, value] : {std::pair("first bit", &map.start),
                               {"rows", &map.rows},
                               {"columns", &map.columns},
                               {"stride", &map.stride}})
      line(formatv("       {0}: {1}", what, spell(*value, ofWords)));
  }

  line("");
  std::vector<std::string> grid;
  for (const LaunchExpr &size : signature.grid)
    grid.push_back(spell(size, signature));
  std::string unit = signature.group ? "groups" : "work-items";
  if (grid.empty()) {
    line("The grid counts " + unit + ".");
  } else {
    grid.resize(3, "1");
    line("The grid counts " + unit + ", and is (" + llvm::join(grid, ", ") + ") by default.");
  }
  line(describeDispatch(layout));
  for (const Requirement &requirement : signature.requirements)
    line("Requires " + requirement.text + ".");
  if (specialization.aligned)
    line("Each buffer's data must start at a multiple of 16 bytes.");
  for (auto [input, output] : specialization.aliases)
    line(signature.parameters[input].name + " is read from " + signature.parameters[output].name +
         ", in place.");
  for (const std::string &note : style.notes)
    line(note);
  return comment;
}

} // namespace kernelc
