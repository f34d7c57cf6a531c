#include "Support.h"

namespace kernelc {

std::string format(std::string_view pattern, std::initializer_list<FormatArgument> arguments) {
  std::string result;
  for (const FormatArgument &argument : arguments) {
    std::size_t hole = pattern.find("{}");
    result += pattern.substr(0, hole);
    result += argument.isNumber ? toString(argument.number) : std::string(argument.text);
    pattern.remove_prefix(hole == std::string_view::npos ? pattern.size() : hole + 2);
  }
  return result += pattern;
}

void fail(kc_status status, std::string_view pattern,
          std::initializer_list<FormatArgument> arguments) {
  throw Error(status, format(pattern, arguments));
}

void checkDeviceIndex(std::size_t index, std::size_t count) {
  if (index >= count)
    fail(KC_ERROR_NO_DEVICE, "its driver has {} device{}, numbered from 0",
         {count, count == 1 ? "" : "s"});
}

std::vector<std::string> splitList(std::string_view list) {
  std::vector<std::string> items;
  int depth = 0;
  for (char c : list) {
    if (c == ' ')
      continue;
    if (items.empty())
      items.emplace_back();
    depth += (c == '<' || c == '{' || c == '(') - (c == '>' || c == '}' || c == ')');
    if (c == ',' && depth == 0)
      items.emplace_back();
    else
      items.back() += c;
  }
  return items;
}

void appendItem(std::string &list, std::string_view item, std::string_view separator) {
  if (!list.empty())
    list += separator;
  list += item;
}

} // namespace kernelc
