#include "Namer.h"

#include "llvm/ADT/StringExtras.h"

using llvm::StringRef;

namespace kernelc::shader {
namespace {

/// Well below every language's limit, with room for suffixes.
constexpr size_t kLongestName = 48;

llvm::SmallVector<StringRef> split(StringRef list) {
  llvm::SmallVector<StringRef> items;
  llvm::SplitString(list, items);
  return items;
}

/// Letters and digits with single underscores between them: the languages reserve the rest.
std::string simplify(StringRef wish) {
  std::string name;
  for (char c : wish.take_front(kLongestName)) {
    if (llvm::isAlnum(c))
      name += c;
    else if (!name.empty() && name.back() != '_')
      name += '_';
  }
  if (!name.empty() && name.back() == '_')
    name.pop_back();
  return name;
}

} // namespace

ReservedNames::ReservedNames(const Lists &lists)
    : prefixes(split(lists.prefixes)), hasMacros(lists.hasMacros) {
  words.insert_range(split(lists.words));
  types.insert_range(split(lists.types));
}

bool ReservedNames::hasReservedPrefix(StringRef name) const {
  return llvm::any_of(prefixes, [&](StringRef prefix) { return name.starts_with(prefix); });
}

bool ReservedNames::contains(StringRef name) const {
  if (hasMacros && name.size() > 2 && llvm::none_of(name, llvm::isLower))
    return true;
  return words.contains(name) || types.contains(name.rtrim("0123456789x"));
}

std::string Namer::claim(StringRef wish) {
  std::string stem = simplify(wish);
  if (stem.empty()) {
    do
      stem = "t" + std::to_string(temporaries++);
    while (!taken.try_emplace(stem, 1).second);
    return stem;
  }

  // The underscore that a suffix brings could complete a prefix, as in `gl_2`.
  if (llvm::isDigit(stem.front()) || reserved->hasReservedPrefix(stem + "_"))
    stem = "v_" + stem;
  bool isReserved = reserved->contains(stem);
  std::string name = isReserved ? stem + "_" : stem;
  auto [first, isNew] = taken.try_emplace(name, 1);
  if (isNew)
    return name;
  unsigned &suffix = first->second;
  do
    name = stem + "_" + std::to_string(++suffix);
  while (reserved->contains(name) ? !taken.try_emplace(name += "_", 1).second
                                  : !taken.try_emplace(name, 1).second);
  return name;
}

} // namespace kernelc::shader
