#include "Literals.h"

#include "Failure.h"
#include "Text.h"
#include "kernelc/ABI/ValueText.h"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <utility>

namespace kernelc::cli {
namespace {

/// Reads the whole of `text` under one rounding mode.
double readDouble(const std::string &text, int rounding) {
  char *end = nullptr;
  std::fesetround(rounding);
  double value = std::strtod(text.c_str(), &end);
  std::fesetround(FE_TONEAREST);
  if (end != text.c_str() + text.size())
    throw Failure(quote(text) + " is not a number");
  return value;
}

/// Of the two doubles around `text`, the one whose last bit is set. That bit stands for the
/// dropped digits, so rounding the double to a narrower type equals rounding the text just once.
double readRoundedToOdd(const std::string &text) {
  double below = readDouble(text, FE_DOWNWARD);
  return std::bit_cast<std::uint64_t>(below) & 1 ? below : readDouble(text, FE_UPWARD);
}

std::uint64_t parseFloat(const std::string &text, const kc_type *type) {
  double odd = readRoundedToOdd(text);
  std::uint64_t bits = kc_type_bits(type) == 64
                           ? std::bit_cast<std::uint64_t>(readDouble(text, FE_TONEAREST))
                           : kc_float_encode(type, odd);
  if (double held = kc_float_decode(type, bits);
      std::isnan(held) != std::isnan(odd) || std::isinf(held) != std::isinf(odd))
    throw Failure(text + " does not fit in " + nameOf(type));
  return bits;
}

std::uint64_t parseInteger(const std::string &text, const kc_type *type) {
  std::string_view digits = text;
  bool negative = digits.starts_with('-');
  if (negative || digits.starts_with('+'))
    digits.remove_prefix(1);
  bool hex = digits.starts_with("0x") || digits.starts_with("0X");
  if (hex)
    digits.remove_prefix(2);
  std::uint64_t magnitude = 0;
  const char *last = digits.data() + digits.size();
  auto [end, error] = std::from_chars(digits.data(), last, magnitude, hex ? 16 : 10);
  if (error == std::errc::invalid_argument || end != last)
    throw Failure(quote(text) + " is not an integer, which " + nameOf(type) + " needs");

  bool isSigned = kc_type_kind_of(type) == KC_TYPE_SIGNED;
  std::uint64_t highest = UINT64_MAX >> (64 - kc_type_bits(type) + isSigned);
  std::uint64_t lowest = isSigned ? highest + 1 : 0;
  if (error != std::errc() || magnitude > (negative ? lowest : highest))
    throw Failure(text + " does not fit in " + nameOf(type) + ", which holds " +
                  (isSigned ? "-" : "") + std::to_string(lowest) + " to " +
                  std::to_string(highest));
  return negative ? 0 - magnitude : magnitude;
}

std::uint64_t parseScalar(const std::string &text, const kc_type *type) {
  if (isFloat(type))
    return parseFloat(text, type);
  if (kc_type_kind_of(type) != KC_TYPE_BOOL)
    return parseInteger(text, type);
  if (text != "true" && text != "false" && text != "1" && text != "0")
    throw Failure(quote(text) + " is not true or false");
  return text == "true" || text == "1";
}

class LiteralParser {
public:
  explicit LiteralParser(std::string_view text) : rest(text) {}

  Array parseAll(const kc_type *type) {
    Shape shape = parseList(type, 1);
    if (peek())
      throw Failure("expected ',' " + here());
    return {type, shape, std::move(bytes)};
  }

private:
  static constexpr std::string_view kOpeners = "[({", kClosers = "])}", kSpace = " \t\r\n";

  Shape parseList(const kc_type *type, unsigned depth) {
    if (depth > KC_MAX_RANK)
      throw Failure("a list has at most " + std::to_string(KC_MAX_RANK) + " dimensions");
    char close = atList(type) ? open() : '\0';
    bool hasRows = close && atList(type);
    std::uint64_t size = 0;
    Shape row;
    while (peek() != close) {
      if (!hasRows) {
        bytes.resize(bytesOf(type, count + 1));
        parseValue(type, count++ * kc_type_bits(type));
      } else if (!atList(type)) {
        throw Failure("expected a row in brackets " + here());
      } else if (Shape before = std::exchange(row, parseList(type, depth + 1));
                 size && row != before) {
        throw Failure("a row of " + joinSizes(row, "x") + " follows one of " +
                      joinSizes(before, "x"));
      }
      ++size;
      if (!accept(','))
        break;
    }
    if (close)
      expect(close);
    row.insert(row.begin(), size);
    return row;
  }

  /// Whether more brackets open here than an element can begin with.
  bool atList(const kc_type *type) const {
    LiteralParser ahead(rest);
    for (; ahead.open(); type = kc_type_member(type, 0, nullptr, nullptr))
      if (isScalar(type))
        return true;
    return false;
  }

  char peek() {
    rest.remove_prefix(std::min(rest.find_first_not_of(kSpace), rest.size()));
    return rest.empty() ? '\0' : rest.front();
  }

  bool accept(char wanted) {
    if (peek() != wanted)
      return false;
    rest.remove_prefix(1);
    return true;
  }

  void expect(char wanted) {
    if (!accept(wanted))
      throw Failure("expected " + quote({&wanted, 1}) + " " + here());
  }

  std::string here() const {
    return rest.empty() ? "at the end" : "at " + quote(rest.substr(0, 20));
  }

  /// Takes an opening bracket if there is one, and gives the bracket that closes it.
  char open() {
    for (std::size_t i = 0; i < kOpeners.size(); ++i)
      if (accept(kOpeners[i]))
        return kClosers[i];
    return '\0';
  }

  std::string word() {
    peek();
    std::string text(rest.substr(0, rest.find_first_of("[](){},: \t\r\n")));
    rest.remove_prefix(text.size());
    return text;
  }

  void parseValue(const kc_type *type, std::uint64_t base) {
    if (isScalar(type)) {
      std::string text = word();
      if (text.empty())
        throw Failure("expected a value of type " + nameOf(type) + " " + here());
      storeBits(bytes, base, type, parseScalar(text, type));
      return;
    }
    char close = open();
    std::vector<bool> given(kc_type_member_count(type));
    for (std::uint32_t position = 0; position < given.size(); ++position) {
      if (position > 0 && !accept(','))
        throw Failure(nameOf(type) + " has " + std::to_string(given.size()) +
                      " members; expected ',' and another " + here());
      std::uint32_t index = parseFieldName(type, position);
      if (given[index])
        throw Failure("a field of " + nameOf(type) + " is given twice");
      given[index] = true;
      std::uint64_t offset = 0;
      const kc_type *member = kc_type_member(type, index, nullptr, &offset);
      parseValue(member, base + offset);
    }
    if (close) {
      accept(',');
      expect(close);
    }
  }

  /// The member that a leading `name:` picks, or without one the member at `position`.
  std::uint32_t parseFieldName(const kc_type *type, std::uint32_t position) {
    std::string_view start = rest;
    std::string wanted = word();
    if (kc_type_kind_of(type) != KC_TYPE_STRUCT || !accept(':')) {
      rest = start;
      return position;
    }
    const char *name = nullptr;
    for (std::uint32_t i = 0; kc_type_member(type, i, &name, nullptr); ++i)
      if (wanted == name)
        return i;
    throw Failure(nameOf(type) + " has no field " + quote(wanted));
  }

  std::string_view rest;
  std::string bytes;
  /// Of the elements so far.
  std::uint64_t count = 0;
};

} // namespace

Array parseElements(std::string_view text, const kc_type *type) {
  return LiteralParser(text).parseAll(type);
}

bool startsLikeLiteral(std::string_view text) {
  std::string first(text.substr(0, text.find(',')));
  if (first.find_first_of("[({") == 0 || first == "true" || first == "false")
    return true;
  char *end = nullptr;
  (void)std::strtod(first.c_str(), &end);
  return end != first.c_str() && (*end == '\0' || *end == ' ' || *end == ';');
}

const kc_type *defaultTypeOf(std::string_view literal) {
  if (literal == "true" || literal == "false")
    return findType("bool");
  bool hex = literal.find_first_of("xX") != std::string_view::npos;
  return findType(literal.find_first_of(hex ? ".pP" : ".eEnN") == literal.npos ? "i32" : "f32");
}

std::string formatAbridged(const Array &array,
                           const std::function<Bytes(std::uint64_t index)> &elementAt) {
  std::string elements = formatList(array.length(), isScalar(array.type) ? 8 : 2, [&](auto index) {
    return formatValue(elementAt(index), 0, array.type);
  });
  return shortNameOf(array.type) + "[" + joinSizes(array.shape, "x") + "] = [" + elements + "]";
}

} // namespace kernelc::cli
