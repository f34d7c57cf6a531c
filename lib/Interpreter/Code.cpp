// The stored form of the register program: a version, then each table as a count and its entries.

#include "Code.h"

#include <cstring>

namespace kernelc::interpreter {
namespace {

constexpr std::string_view kVersion = "kernelc ref 1\n";

template <typename CodeType, typename Visitor>
void forEachPart(CodeType &code, Visitor &visitor) {
  auto all = [&](auto &...parts) { (visitor.visit(parts), ...); };
  all(code.instructions, code.frame, code.inputs, code.memories, code.accesses, code.terms,
      code.bounds, code.tables, code.memoryNames, code.places, code.excerpts, code.shape);
}

template <typename T>
concept PlainBytes = std::has_unique_object_representations_v<T>;

struct Writer {
  std::string bytes{kVersion};

  template <PlainBytes T>
  void visit(const T &value) {
    bytes.append(reinterpret_cast<const char *>(&value), sizeof(T));
  }
  template <typename List>
  void visit(const List &list) {
    visit(static_cast<uint64_t>(list.size()));
    for (const auto &entry : list)
      visit(entry);
  }
};

struct Reader {
  std::string_view rest;
  bool truncated = false;

  template <PlainBytes T>
  void visit(T &value) {
    truncated |= rest.size() < sizeof(T);
    if (truncated)
      return;
    std::memcpy(&value, rest.data(), sizeof(T));
    rest.remove_prefix(sizeof(T));
  }
  template <typename List>
  void visit(List &list) {
    uint64_t count = 0;
    visit(count);
    truncated |= count > rest.size();
    if (truncated)
      return;
    list.resize(count);
    for (auto &entry : list)
      visit(entry);
  }
};

} // namespace

std::string Code::serialize() const {
  Writer writer;
  forEachPart(*this, writer);
  return std::move(writer.bytes);
}

std::optional<Code> Code::deserialize(std::string_view bytes) {
  if (!bytes.starts_with(kVersion))
    return std::nullopt;
  Reader reader{bytes.substr(kVersion.size())};
  Code code;
  forEachPart(code, reader);
  if (reader.truncated || !reader.rest.empty())
    return std::nullopt;
  return code;
}

} // namespace kernelc::interpreter
