#include "Places.h"

#include "llvm/Support/FormatVariadic.h"

namespace kernelc::interpreter {

uint32_t Places::number(mlir::Location location) {
  const auto position = location->findInstanceOf<mlir::FileLineColLoc>();
  const mlir::Attribute key = position ? mlir::Attribute(position) : mlir::LocationAttr(location);
  auto [entry, isNew] = numbers.try_emplace(key, code.places.size());
  if (isNew) {
    code.places.push_back(position ? llvm::formatv("{0}:{1}:{2}", position.getFilename().strref(),
                                                   position.getLine(), position.getColumn())
                                         .str()
                                   : "<unknown>");
    code.excerpts.push_back(position && sources != nullptr ? excerpt(position) : "");
  }
  return entry->second;
}

std::string Places::excerpt(mlir::FileLineColLoc position) const {
  // Enough for any line that a person wrote, while a generated one cannot be copied at every place.
  constexpr size_t kLongestLine = 400;
  for (unsigned id = 1; id <= sources->getNumBuffers(); ++id) {
    const auto &file = sources->getBufferInfo(id);
    if (file.Buffer->getBufferIdentifier() != position.getFilename().strref())
      continue;
    const char *start = file.getPointerForLineNumber(position.getLine());
    if (start == nullptr)
      break;
    const llvm::StringRef line = llvm::StringRef(start, file.Buffer->getBufferEnd() - start)
                                     .take_front(kLongestLine)
                                     .take_until([](char c) { return c == '\n' || c == '\r'; });
    if (line.size() == kLongestLine || position.getColumn() == 0)
      break;
    std::string caret;
    for (const char c : line.take_front(position.getColumn() - 1))
      if ((c & 0xc0) != 0x80) // Not the tail of a UTF-8 character.
        caret += c == '\t' ? '\t' : ' ';
    return line.str() + "\n" + caret + "^\n";
  }
  return "";
}

} // namespace kernelc::interpreter
