#include "Records.h"

#include "Failure.h"
#include "Text.h"

#include <algorithm>
#include <span>

namespace kernelc::cli {
namespace {

using Names = std::vector<std::string>;

/// For each of the struct's fields, the position of the record's.
std::vector<std::size_t> pairFields(const Names &stored, const Names &wanted) {
  bool isByName = std::ranges::is_permutation(stored, wanted);
  bool fits = stored.size() == wanted.size();
  std::vector<std::size_t> positions;
  for (const std::string &name : wanted) {
    std::size_t named = std::ranges::find(stored, name) - stored.begin();
    fits &= isByName || named == positions.size() || named == stored.size();
    positions.push_back(isByName ? named : positions.size());
  }
  if (!fits)
    throw Failure("the file's records have the fields (" + join(stored) +
                  "), and the struct has (" + join(wanted) + ")");
  return positions;
}

/// `leaves` are those of `field`.
void pairField(const StoredField &field, std::span<const StoredLeaf> leaves, const kc_type *type,
               std::vector<StoredLeaf> &paired) {
  Shape shape;
  const kc_type *inner = innermostOf(type, shape);
  bool areStructs = !field.fields.empty() && !isScalar(inner);
  bool hasOtherShape = field.shape.size() > 1 && field.shape != shape;
  if (hasOtherShape || (areStructs ? countOf(field.shape) != countOf(shape)
                                   : leaves.size() != leavesOf(type).size()))
    throw Failure("the file's " + (field.name.empty() ? "record" : "field " + quote(field.name)) +
                  " does not have the shape of " + nameOf(type));
  if (!areStructs) {
    paired.insert(paired.end(), leaves.begin(), leaves.end());
    return;
  }

  Names stored, wanted;
  std::vector<std::size_t> starts = {0};
  for (const StoredField &member : field.fields) {
    stored.push_back(member.name);
    starts.push_back(starts.back() + member.leafCount);
  }
  for (const char *name = nullptr; kc_type_member(inner, wanted.size(), &name, nullptr);)
    wanted.emplace_back(name);
  std::vector<std::size_t> positions = pairFields(stored, wanted);
  for (; !leaves.empty(); leaves = leaves.subspan(starts.back()))
    for (std::size_t i = 0; i < positions.size(); ++i) {
      const StoredField &member = field.fields[positions[i]];
      pairField(member, leaves.subspan(starts[positions[i]], member.leafCount),
                kc_type_member(inner, i, nullptr, nullptr), paired);
    }
}

} // namespace

std::vector<StoredLeaf> pairLeaves(const StoredArray &stored, const kc_type *type) {
  std::vector<StoredLeaf> paired;
  pairField({.fields = stored.fields}, stored.leaves, type, paired);
  return paired;
}

} // namespace kernelc::cli
