#include "Npy.h"

#include "Failure.h"
#include "Text.h"

#include <algorithm>
#include <charconv>
#include <cstring>

namespace kernelc::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// Bounds on what a header may describe, well above any real record.
constexpr std::uint64_t kMaxItemBytes = 1 << 20;
constexpr unsigned kMaxNesting = 32;

struct NumpyType {
  std::string_view code;
  const char *name;
};

constexpr NumpyType kNumpyTypes[] = {
    {"b1", "bool"}, {"i1", "i8"},  {"u1", "u8"},  {"i2", "i16"}, {"u2", "u16"}, {"i4", "i32"},
    {"u4", "u32"},  {"i8", "i64"}, {"u8", "u64"}, {"f2", "f16"}, {"f4", "f32"}, {"f8", "f64"},
};

/// Reads the header, which is a Python dictionary in the subset of literals that NumPy writes.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  StoredArray array;
  bool fortranOrder = false;
  std::vector<StoredLeaf> bigEndianLeaves;

  void parse() {
    std::vector<std::string_view> keys;
    parseItems('{', '}', [&] {
      std::string_view key = string();
      expect(":");
      if (std::ranges::count(keys, key))
        fail("repeats the key " + quote(key));
      keys.push_back(key);
      if (key == "descr")
        parseDescr();
      else if (key == "shape")
        array.shape = shape();
      else if (key == "fortran_order")
        fortranOrder = boolean();
      else
        fail("has the unknown key " + quote(key));
    });
    if (keys.size() != 3)
      fail("lacks one of 'descr', 'fortran_order' and 'shape'");
  }

private:
  [[noreturn]] static void fail(const std::string &why) { throw Failure("the .npy header " + why); }

  bool startsWith(std::string_view token) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    return rest.starts_with(token);
  }

  bool accept(std::string_view token) {
    if (!startsWith(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      fail("is malformed: expected " + quote(token));
  }

  template <typename ParseItem>
  void parseItems(char open, char close, ParseItem parseItem) {
    expect({&open, 1});
    while (!startsWith({&close, 1})) {
      parseItem();
      if (!accept(","))
        break;
    }
    expect({&close, 1});
  }

  std::string_view string() {
    std::string_view mark = startsWith("\"") ? "\"" : "'";
    expect(mark);
    std::string_view text = rest.substr(0, rest.find(mark));
    rest.remove_prefix(text.size());
    expect(mark);
    return text;
  }

  bool boolean() {
    if (accept("True"))
      return true;
    expect("False");
    return false;
  }

  Shape shape() {
    Shape sizes;
    parseItems('(', ')', [&] {
      auto [end, error] = std::from_chars(rest.begin(), rest.end(), sizes.emplace_back());
      if (error != std::errc())
        fail("has a size that is no natural number");
      rest.remove_prefix(end - rest.begin());
      accept("L"); // Python 2's long.
    });
    return sizes;
  }

  void parseDescr() {
    startsWith("");
    std::string_view start = rest;
    array.itemBits = 0;
    array.fields = parseType(0, /*isPadding=*/false);
    array.typeText = start.substr(0, start.size() - rest.size());
    if (array.leaves.empty())
      fail("describes items that hold nothing");
  }

  void grow(std::uint64_t bytes) {
    if (bytes > kMaxItemBytes - array.itemBits / 8)
      fail("describes items of more than 1 MiB");
    array.itemBits += 8 * bytes;
  }

  /// Appends a type to the item: a code such as '<f4', or a list of fields, which it gives.
  std::vector<StoredField> parseType(unsigned depth, bool isPadding) {
    if (depth > kMaxNesting)
      fail("nests records too deeply");
    std::vector<StoredField> fields;
    if (startsWith("["))
      parseItems('[', ']', [&] { fields.push_back(parseField(depth)); });
    else
      parseCode(string(), isPadding);
    std::erase_if(fields, [](const StoredField &field) { return field.leafCount == 0; });
    return fields;
  }

  /// `(name, type)` or `(name, type, shape)`. A field with no name is padding.
  StoredField parseField(unsigned depth) {
    std::uint64_t start = array.itemBits;
    std::size_t firstLeaf = array.leaves.size(), firstBigEndian = bigEndianLeaves.size();
    expect("(");
    StoredField field{std::string(string())};
    expect(",");
    field.fields = parseType(depth + 1, /*isPadding=*/field.name.empty());
    if (accept(",") && startsWith("("))
      field.shape = shape();
    std::uint64_t copies = countOf(field.shape);
    expect(")");

    std::uint64_t bits = array.itemBits - start;
    if (copies == 0 || bits == 0)
      fail("has an empty field");
    grow((std::min(copies, kMaxItemBytes + 1) - 1) * (bits / 8));
    auto repeat = [&](std::vector<StoredLeaf> &leaves, std::size_t first) {
      for (std::uint64_t i = first, more = (leaves.size() - first) * (copies - 1); more--; ++i) {
        leaves.push_back(leaves[i]);
        leaves.back().bitOffset += bits;
      }
    };
    repeat(array.leaves, firstLeaf);
    repeat(bigEndianLeaves, firstBigEndian);
    field.leafCount = array.leaves.size() - firstLeaf;
    return field;
  }

  void parseCode(std::string_view descr, bool isPadding) {
    std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0);
    const auto *known = std::ranges::find(kNumpyTypes, code, &NumpyType::code);
    std::uint64_t bytes = 0;
    if (known != std::end(kNumpyTypes) || code == "f1" || code.starts_with('V'))
      std::from_chars(code.begin() + 1, code.end(), bytes);
    if (bytes == 0)
      throw Failure("the file holds NumPy's type " + quote(descr) + ", which no kernel can take");

    StoredLeaf leaf{nullptr, array.itemBits, 8 * bytes};
    if (known != std::end(kNumpyTypes))
      leaf.type = findType(known->name);
    // ml_dtypes writes this for float8_e5m2, and for nothing else. NumPy cannot read it back.
    else if (code == "f1")
      leaf.type = findType("f8e5m2");
    grow(bytes);
    if (isPadding)
      return;
    array.leaves.push_back(leaf);
    if (descr.starts_with('>'))
      bigEndianLeaves.push_back(leaf);
  }

  std::string_view rest;
};

/// Copies the items into row-major order and little-endian. They are visited in the file's order,
/// which in Fortran's moves the first index fastest.
std::string normalize(Bytes data, const HeaderParser &header) {
  std::uint64_t itemBytes = header.array.itemBits / 8;
  Shape shape = header.fortranOrder ? header.array.shape : Shape{data.size() / itemBytes};
  std::erase(shape, 1U);
  Shape strides(shape.size()), index(shape.size());
  std::uint64_t stride = itemBytes;
  for (std::size_t axis = shape.size(); axis-- > 0; stride *= shape[axis])
    strides[axis] = stride;

  std::string result(data.size(), '\0');
  std::uint64_t to = 0;
  std::move(data).drain(itemBytes, [&](std::string_view items) {
    for (; !items.empty(); items.remove_prefix(itemBytes)) {
      char *item = &result[to];
      std::memcpy(item, items.data(), itemBytes);
      for (const StoredLeaf &leaf : header.bigEndianLeaves)
        std::reverse(item + leaf.bitOffset / 8, item + (leaf.bitOffset + leaf.bits) / 8);
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        to += strides[axis];
        if (++index[axis] < shape[axis])
          break;
        to -= strides[axis] * shape[axis];
        index[axis] = 0;
      }
    }
  });
  return result;
}

std::string formatShape(const Shape &shape) {
  std::vector<std::string> sizes;
  for (std::uint64_t size : shape)
    sizes.push_back(std::to_string(size));
  return "(" + join(sizes) + (shape.size() == 1 ? ",)" : ")");
}

std::string describeScalar(const kc_type *type) {
  for (const NumpyType &known : kNumpyTypes)
    if (nameOf(type) == known.name)
      return quote((kc_type_bits(type) == 8 ? "|" : "<") + std::string(known.code));
  return quote("<V" + std::to_string(bytesOf(type, 1)));
}

/// NumPy's description of a struct, or of the innermost elements of a vector or array, whose
/// sizes are then appended to `shape`.
std::string describe(const kc_type *type, Shape &shape) {
  type = innermostOf(type, shape);
  if (isScalar(type))
    return describeScalar(type);
  std::vector<std::string> fields;
  std::uint64_t end = 0, offset = 0;
  auto padTo = [&](std::uint64_t bits) {
    if (bits > end)
      fields.push_back("('', '|V" + std::to_string((bits - end) / 8) + "')");
  };
  const char *name = nullptr;
  for (std::uint32_t i = 0; const kc_type *field = kc_type_member(type, i, &name, &offset); ++i) {
    padTo(offset);
    Shape sizes;
    std::string descr = describe(field, sizes);
    fields.push_back("(" + quote(name) + ", " + descr +
                     (sizes.empty() ? "" : ", " + formatShape(sizes)) + ")");
    end = offset + kc_type_bits(field);
  }
  padTo(kc_type_bits(type));
  return "[" + join(fields) + "]";
}

bool hasNibbles(const kc_type *type) {
  return std::ranges::any_of(leavesOf(type),
                             [](Leaf leaf) { return kc_type_bits(leaf.type) == 4; });
}

} // namespace

bool isNpy(std::string_view file) { return file.starts_with(kMagic); }

StoredArray readNpy(Bytes contents) {
  std::string_view file = contents;
  if (!isNpy(file))
    throw Failure(file.starts_with("PK") ? "this is a zip archive such as .npz, not a .npy file"
                                         : "this is no .npy file: it lacks NumPy's signature");
  auto take = [&](std::uint64_t bytes) {
    if (bytes > file.size())
      throw Failure("the file ends inside its header");
    std::string_view taken = file.substr(0, bytes);
    file.remove_prefix(bytes);
    return taken;
  };
  unsigned version = static_cast<unsigned char>(take(kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3)
    throw Failure("the file has .npy version " + std::to_string(version) + "; 1 to 3 are known");
  const kc_type *lengthType = findType(version == 1 ? "u16" : "u32");
  HeaderParser header(take(loadBits(take(bytesOf(lengthType, 1)), 0, lengthType)));
  header.parse();

  StoredArray &array = header.array;
  std::uint64_t itemBytes = array.itemBits / 8, count = countOf(array.shape);
  if (file.size() / itemBytes != count || file.size() % itemBytes != 0)
    throw Failure("the header promises " + std::to_string(count) + " items of " +
                  std::to_string(itemBytes) + " bytes, but " + std::to_string(file.size()) +
                  " bytes follow it");
  contents = contents.narrowedTo(file);
  bool isNormal = !header.fortranOrder && header.bigEndianLeaves.empty();
  array.bytes = isNormal ? std::move(contents) : normalize(std::move(contents), header);
  return std::move(array);
}

void checkNpyCanHold(const kc_type *type) {
  if (hasNibbles(type) && !laneOf(type))
    throw Failure(".npy cannot hold a struct with 4-bit fields; save it as .bin");
}

std::string npyHeader(const Array &array) {
  Shape shape = array.shape;
  std::string descr;
  if (hasNibbles(array.type)) {
    shape = laneShapeOf(array).value_or(shape);
    descr = describeScalar(laneOf(array.type));
  } else {
    descr = describe(array.type, shape);
  }

  std::string header =
      "{'descr': " + descr + ", 'fortran_order': False, 'shape': " + formatShape(shape) + ", }";
  bool isShort = header.size() < UINT16_MAX - 64;
  const kc_type *lengthType = findType(isShort ? "u16" : "u32");
  std::string file = std::string(kMagic) + (isShort ? '\1' : '\2') + '\0';
  std::size_t lengthAt = file.size();
  file.append(bytesOf(lengthType, 1), '\0');
  // The data starts at a multiple of 64 bytes, after a newline.
  header.append(63 - (file.size() + header.size()) % 64, ' ').push_back('\n');
  storeBits(file, 8 * lengthAt, lengthType, header.size());
  return file + header;
}

Bytes npyItems(const Array &array) {
  if (!hasNibbles(array.type))
    return array.bytes;
  const kc_type *lane = laneOf(array.type);
  std::string unpacked(array.length() * kc_type_bits(array.type) / 4, '\0');
  for (std::size_t i = 0; i < unpacked.size(); ++i)
    unpacked[i] = static_cast<char>(loadBits(array.bytes, 4 * i, lane));
  return unpacked;
}

} // namespace kernelc::cli
