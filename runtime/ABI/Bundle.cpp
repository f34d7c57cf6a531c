// Reads and writes .kcb files: a fixed header, a JSON index, then the code.

#include "kernelc/ABI/Bundle.h"

#include "Json.h"
#include "PlanExpressions.h"
#include "Support.h"

#include <algorithm>
#include <cstring>

namespace kernelc {
namespace {

// As in PNG, these bytes show up a transfer that changed line ends or dropped the top bit.
constexpr std::string_view kMagic = "\x89KCB\r\n\x1a\n";
constexpr std::uint32_t kVersion = 2;

struct Header {
  char magic[8];
  std::uint32_t version;
  /// Of everything after this field.
  std::uint32_t checksum;
  std::uint64_t fileBytes;
  std::uint64_t indexBytes;
};
constexpr std::size_t kChecksummedFrom = offsetof(Header, fileBytes);

/// zlib's CRC-32, here so that the runtime needs no library.
std::uint32_t crc32(std::string_view bytes) {
  static constexpr auto kTable = [] {
    std::array<std::uint32_t, 256> table{};
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      table[byte] = byte;
      for (int bit = 0; bit < 8; ++bit)
        table[byte] = (table[byte] >> 1) ^ (table[byte] & 1 ? 0xedb88320 : 0);
    }
    return table;
  }();
  std::uint32_t crc = 0xffffffff;
  for (char byte : bytes)
    crc = kTable[(crc ^ static_cast<std::uint8_t>(byte)) & 0xff] ^ (crc >> 8);
  return ~crc;
}

/// Checks everything that a launch uses as an index or a divisor.
class ProgramChecker {
public:
  explicit ProgramChecker(const Signature &signature) : signature(signature) {}

  void check(const KernelInfo &kernel, const Program &program) const {
    expect(kernel.parameters.size() == signature.parameters.size(), "parameter list");
    for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
      const KernelInfo::Parameter &declared = kernel.parameters[i];
      const Parameter &own = signature.parameters[i];
      expect(declared.kind == own.kind && declared.shape.size() == own.shape.size() &&
                 declared.defaultValue.empty() == own.defaultValue.empty(),
             "parameter list");
    }
    check(program);
  }

private:
  void check(const Program &program) const {
    for (const Parameter &parameter : signature.parameters)
      checkParameter(parameter);
    expect(signature.grid.size() <= 3 && !(signature.isGridFixed && signature.grid.empty()),
           "grid");
    for (const LaunchExpr &size : signature.grid)
      (void)Expression(size, signature.parameters);
    for (const Requirement &requirement : signature.requirements)
      (void)Expression(requirement.condition, signature.parameters);
    expect(signature.hasValidImpliedGrid(), "grid");
    if (signature.impliedGrid)
      for (const ImpliedGrid::Buffer &buffer : signature.impliedGrid->buffers)
        if (buffer.limit)
          (void)Expression(*buffer.limit, signature.parameters);
    checkPairs(program.inPlace);
    for (const Variant &variant : program.variants) {
      checkPairs(variant.specialization.aliases);
      checkForms(variant.specialization.forms);
      checkLayout(variant.layout);
      if (variant.plan)
        checkPlan(*variant.plan, program.parts);
    }
    for (const Program &part : program.parts)
      ProgramChecker(part.signature).check(part);
  }

  void checkParameter(const Parameter &parameter) const {
    expect(parameter.shape.size() <= (parameter.isBuffer() ? kMaxRank : 0), "shape");
    expect(parameter.defaultValue.empty() ||
               (!parameter.isBuffer() &&
                parameter.defaultValue.size() == divideUp(parameter.type.sizeInBits(), 32)),
           "default value");
  }

  void checkForms(std::span<const TensorForm> forms) const {
    expect(forms.empty() || std::ssize(forms) ==
                                std::ranges::count_if(signature.parameters, &Parameter::isTensor),
           "list of forms");
  }

  void checkPlan(const Plan &plan, std::span<const Program> parts) const {
    (void)PlanExpressions(plan, signature, [&](const std::string &name) {
      auto part = std::ranges::find_if(
          parts, [&](const Program &each) { return each.signature.instance == name; });
      return part == parts.end() ? nullptr : &part->signature;
    });
  }

  void expect(bool condition, const char *what) const {
    if (!condition)
      fail(KC_ERROR_BUNDLE, "'{}' has an invalid {}", {signature.instance, what});
  }

  bool is(std::uint32_t index, Parameter::Kind kind) const {
    return index < signature.parameters.size() && signature.parameters[index].kind == kind;
  }

  bool isBuffer(std::uint32_t index) const {
    return is(index, Parameter::Kind::Buffer) || is(index, Parameter::Kind::MutableBuffer);
  }

  void checkPairs(std::span<const std::array<std::uint32_t, 2>> pairs) const {
    for (auto [read, written] : pairs)
      expect(is(read, Parameter::Kind::Buffer) && is(written, Parameter::Kind::MutableBuffer),
             "pair of in-place parameters");
  }

  bool isValid(const Word &word) const {
    switch (word.source) {
    case Word::Source::Value:
      return is(word.index, Parameter::Kind::Value) &&
             word.part < divideUp(signature.parameters[word.index].type.sizeInBits(), 32);
    case Word::Source::Length:
    case Word::Source::Offset:
      return isBuffer(word.index);
    case Word::Source::Shape:
      return isBuffer(word.index) && signature.parameters[word.index].isTensor() &&
             word.part < ShapeWords::kCount;
    default:
      return word.index < 3;
    }
  }

  void checkLayout(const Layout &layout) const {
    for (std::uint32_t binding : layout.bindings)
      expect(binding == Layout::kLogBinding || isBuffer(binding), "binding");
    for (const Word &word : layout.words)
      expect(isValid(word), "launch word");
    for (const TensorMap &map : layout.tensors) {
      expect(isBuffer(map.parameter) && std::ranges::count(layout.bindings, map.parameter),
             "tensor map");
      (void)TensorExpressions(map, layout);
    }
    expect(layout.threads && std::ranges::min(layout.itemsPerGroup), "group size");
  }

  const Signature &signature;
};

/// The index may leave out the instance of a kernel that is not generic.
void nameInstances(Program &program) {
  if (program.signature.instance.empty())
    program.signature.instance = program.signature.name;
  for (Program &part : program.parts)
    nameInstances(part);
}

} // namespace

bool Bundle::isBundle(std::string_view bytes) {
  // No text starts with the first of these.
  return !bytes.empty() && kMagic.starts_with(bytes.substr(0, 4));
}

Bundle Bundle::read(std::string_view bytes, const std::string &name) {
  if (!isBundle(bytes))
    fail(KC_ERROR_BUNDLE, "'{}' is not a kernelc bundle", {name});
  Header header{};
  if (bytes.size() < sizeof header)
    fail(KC_ERROR_BUNDLE, "bundle '{}' is truncated: it has only {} bytes", {name, bytes.size()});
  std::memcpy(&header, bytes.data(), sizeof header);
  if (!bytes.starts_with(kMagic) || header.version == 0)
    fail(KC_ERROR_BUNDLE, "bundle '{}' is corrupt: its header is damaged", {name});
  if (header.version > kVersion)
    fail(KC_ERROR_BUNDLE,
         "bundle '{}' is from a newer kernelc: it has format {}, and this reads {}",
         {name, header.version, kVersion});
  if (bytes.size() < header.fileBytes)
    fail(KC_ERROR_BUNDLE, "bundle '{}' is truncated: it has {} of its {} bytes",
         {name, bytes.size(), header.fileBytes});
  if (bytes.size() > header.fileBytes || header.indexBytes > bytes.size() - sizeof header ||
      crc32(bytes.substr(kChecksummedFrom)) != header.checksum)
    fail(KC_ERROR_BUNDLE, "bundle '{}' is corrupt: its checksum does not match", {name});

  try {
    bytes.remove_prefix(sizeof header);
    Bundle bundle =
        readBundleIndex(bytes.substr(0, header.indexBytes), bytes.substr(header.indexBytes));
    for (Kernel &kernel : bundle.kernels) {
      for (Program &program : kernel.instances) {
        nameInstances(program);
        ProgramChecker(program.signature).check(kernel.info, program);
      }
    }
    return bundle;
  } catch (const Error &error) {
    fail(KC_ERROR_BUNDLE, "bundle '{}' is corrupt: {}", {name, error.what()});
  }
}

std::string Bundle::write() const {
  std::string code;
  std::string index = writeBundleIndex(*this, code);
  Header header{.version = kVersion,
                .fileBytes = sizeof header + index.size() + code.size(),
                .indexBytes = index.size()};
  kMagic.copy(header.magic, sizeof header.magic);

  std::string bytes = std::string(sizeof header, '\0') + index + code;
  std::memcpy(bytes.data(), &header, sizeof header);
  header.checksum = crc32(std::string_view(bytes).substr(kChecksummedFrom));
  std::memcpy(bytes.data(), &header, sizeof header);
  return bytes;
}

} // namespace kernelc
