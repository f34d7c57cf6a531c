#include "LaunchComment.h"

#include "kernelc/ABI/Spelling.h"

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

/// What one of the ShapeWords is.
struct ShapePart {
  explicit ShapePart(uint32_t part)
      : isSize(part < ShapeWords::stride(0)), isOrigin(part >= ShapeWords::kOrigin),
        isHigh(!isSize && (part - ShapeWords::stride(0)) % 2),
        dimension(isSize ? part : (part - ShapeWords::stride(0)) / 2) {}

  std::string name(const Parameter &tensor) const {
    if (isSize && dimension < tensor.shape.size() && !tensor.shape[dimension].name.empty())
      return tensor.shape[dimension].name;
    std::string what = isOrigin ? "origin" : (isSize ? "size" : "stride") + llvm::utostr(dimension);
    return tensor.name + "_" + what + (isHigh ? "_high" : "");
  }

  std::string describe(const Parameter &tensor) const {
    if (isSize)
      return formatv("the size of {0} in dimension {1}", tensor.name, dimension);
    std::string what =
        isOrigin ? formatv("the elements from the lowest of {0} to its first", tensor.name).str()
                 : formatv("the stride of {0} in dimension {1}", tensor.name, dimension).str();
    return (isHigh ? "the high half of " : "the low half of ") + what;
  }

  bool isSize, isOrigin, isHigh;
  uint32_t dimension;
};

std::string describe(const Word &word, const Signature &signature, const Layout &layout) {
  if (word.source == Word::Source::Grid && layout.isFlat)
    return word.index == 0 ? "grid.x * grid.y * grid.z" : "1";
  if (word.source == Word::Source::Grid)
    return formatv("the grid's size in {0}", kAxes[word.index]);
  if (word.source == Word::Source::GroupBase)
    return formatv("the first group of this dispatch in {0}; 0 unless the grid is split",
                   kAxes[word.index]);
  const Parameter &parameter = signature.parameters[word.index];
  if (word.source == Word::Source::Shape)
    return ShapePart(word.part).describe(parameter);
  std::string span = (parameter.isTensor() ? "the span of " : "") + parameter.name;
  if (word.source == Word::Source::Length)
    return "the number of elements in " + span;
  if (word.source == Word::Source::Offset)
    return "bits from the start of the binding to the start of " + span;
  std::string value = parameter.name + ": " + parameter.type.str();
  if (!parameter.defaultValue.empty())
    value += " = " + spellValue(parameter.type, parameter.defaultValue.data());
  if (parameter.type.sizeInBits() <= 32)
    return "the bits of " + value;
  return formatv("bytes {0} to {1} of {2}", word.part * 4, word.part * 4 + 3, value);
}

std::string describeBinding(uint32_t binding, const Signature &signature) {
  if (binding == Layout::kLogBinding)
    return "1 MiB for print and assert, with its first 8 bytes zeroed";
  return spellType(signature.parameters[binding]);
}

/// What the code assumes of its tensors, line by line.
std::vector<std::string> describeTensors(const Signature &signature,
                                         const Specialization &specialization) {
  std::vector<std::string> lines;
  auto tensors = llvm::make_filter_range(signature.parameters, std::mem_fn(&Parameter::isTensor));
  if (tensors.empty())
    return lines;
  lines.emplace_back("A tensor's data is its span, from its lowest element to its highest. Strides "
                     "count elements,");
  lines.emplace_back("and are signed 64-bit numbers. Dimensions of one name must have one size.");
  if (specialization.isSmall)
    lines.emplace_back("Each span must have fewer than 2^32 elements.");
  for (auto [tensor, form] : llvm::zip(tensors, specialization.forms)) {
    if (form == TensorForm::Dense)
      lines.push_back(tensor.name + " must be row-major, with no gaps.");
    else if (form != TensorForm::Any)
      lines.push_back(formatv("{0} must have stride 1 in dimension {1}, and no negative stride.",
                              tensor.name,
                              tensor.shape.size() - (form == TensorForm::Rows ? 1 : 2)));
  }
  return lines;
}

std::string describeDispatch(const Layout &layout) {
  if (layout.isPersistent)
    return formatv("Dispatch from 1 to grid.x * grid.y * grid.z groups of {0} threads, in one "
                   "dimension. As many as can run at once is best.{1}",
                   layout.threads,
                   layout.canPair ? " If the grid is even, clusters of two are better still." : "");
  if (layout.isFlat)
    return formatv("Dispatch (ceil(grid.x * grid.y * grid.z / {0}), 1, 1) groups of {1} threads.",
                   layout.itemsPerGroup[0], layout.threads);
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
    if (word.source == Word::Source::Shape)
      return ShapePart(word.part).name(parameter);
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
      line(formatv("  {0}  {1}: {2}", index, name,
                   describe(layout.words[index], signature, layout)));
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
      line(formatv("       {0}: {1}", what, spell(*value, ofWords.parameters)));
    if (map.isMovable)
      line("       It is movable, and so has five dimensions.");
  }

  line("");
  std::vector<std::string> grid;
  for (const LaunchExpr &size : signature.grid)
    grid.push_back(spell(size, signature.parameters));
  std::string unit = signature.group ? "groups" : "work-items";
  if (grid.empty()) {
    line("The grid counts " + unit + ".");
  } else {
    grid.resize(3, "1");
    line("The grid counts " + unit + ", and is (" + llvm::join(grid, ", ") +
         (signature.isGridFixed ? ")." : ") by default."));
  }
  line(describeDispatch(layout));
  for (const Requirement &requirement : signature.requirements)
    line("Requires " + requirement.text + ".");
  for (const std::string &text : describeTensors(signature, specialization))
    line(text);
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
