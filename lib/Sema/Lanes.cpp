#include "Lanes.h"

#include "Conversions.h"
#include "Operators.h"
#include "Places.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {

Operand laneOf(Context &c, const Operand &vector, unsigned lane) {
  return indexInto(c, vector, c.constant(c.types.u32(), lane)).at(vector.range);
}

Operand fromLanes(Context &c, ArrayRef<Operand> lanes) {
  return c.add(
      {Node::Kind::Vector, c.types.number(lanes.front().type->scalar, lanes.size()),
       llvm::map_to_vector(lanes, [&](const Operand &lane) { return read(c, lane).node; })});
}

Operand pickLanes(Context &c, const Operand &a, const Operand &b, ArrayRef<unsigned> lanes) {
  SmallVector<const Node *, 18> operands{a.node, b.node};
  for (unsigned lane : lanes)
    operands.push_back(c.nodes.constant(c.types.u32(), lane));
  return c.add({Node::Kind::Shuffle, c.types.number(a.type->scalar, lanes.size()), operands});
}

Operand halfOf(Context &c, const Operand &vector, bool isHigh) {
  unsigned count = vector.type->count / 2;
  unsigned first = isHigh ? count : 0;
  return pickLanes(c, vector, vector, llvm::to_vector(llvm::seq(first, first + count)));
}

SmallVector<unsigned, 4> lanesNamedBy(Context &c, Type vector, const Expr &syntax) {
  constexpr StringRef kNames = "xyzw";
  if (syntax.name.size() > kNames.size() ||
      syntax.name.find_first_not_of(kNames) != StringRef::npos)
    c.fail(syntax.range,
           quoted(vector) + " has no field '" + syntax.name +
               "'; a lane is 'v[0]' or one of 'v.x' to 'v.w', and 'v.zyx' picks up to four");
  SmallVector<unsigned, 4> lanes;
  for (char name : syntax.name)
    if (lanes.emplace_back(kNames.find(name)) >= vector->count)
      c.fail(syntax.range, quoted(vector) + " has no lane '" + Twine(name) + "'");
  return lanes;
}

Operand checkNamedLanes(Context &c, const Operand &vector, const Expr &syntax) {
  SmallVector<unsigned, 4> lanes = lanesNamedBy(c, vector.type, syntax);
  if (lanes.size() == 1)
    return laneOf(c, vector, lanes.front());
  if (vector.isNumber() || vector.node->kind == Node::Kind::Variable) {
    Operand value = read(c, vector);
    return pickLanes(c, value, value, lanes);
  }
  // Another work-item may be writing the other lanes.
  return fromLanes(
      c, llvm::map_to_vector(lanes, [&](unsigned lane) { return laneOf(c, vector, lane); }));
}

Operand constructVector(Context &c, Type type, ArrayRef<Operand> arguments) {
  auto isVector = [](const Operand &argument) {
    return argument.isNumber() && argument.type->isVector();
  };
  Operands lanes;
  for (const Operand &argument : arguments) {
    if (!isVector(argument))
      lanes.push_back(argument);
    else
      for (unsigned lane = 0; lane < argument.type->count; ++lane)
        lanes.push_back(laneOf(c, argument, lane));
  }
  if (lanes.size() != type->count)
    c.fail(c.here, quoted(type) +
                       (llvm::any_of(arguments, isVector)
                            ? " has " + std::to_string(type->count) + " lanes"
                            : " takes one value or " + std::to_string(type->count)) +
                       ", not " + Twine(lanes.size()));
  for (Operand &lane : lanes)
    lane = convert(c, lane, type->element);
  return fromLanes(c, lanes);
}

Operand foldLanes(Context &c, Operand vector,
                  llvm::function_ref<Operand(const Operand &, const Operand &)> combine) {
  Type lane = c.types.compute(c.types.number(vector.type->scalar));
  vector = convert(c, vector, c.types.withLane(vector.type, lane->scalar));
  if (vector.type->isTriple()) {
    Operand result = laneOf(c, vector, 0);
    for (unsigned next : {1, 2})
      result = combine(result, laneOf(c, vector, next));
    return result;
  }
  while (vector.type->isVector()) {
    Operand low = halfOf(c, vector, /*isHigh=*/false);
    vector = combine(low, halfOf(c, vector, /*isHigh=*/true));
  }
  return vector;
}

Operand sumOfLanes(Context &c, const Operand &vector) {
  return foldLanes(c, vector, [&](const Operand &a, const Operand &b) {
    return applyBinary(c, Operator::Add, a, b);
  });
}

} // namespace kernelc::sema
