// Single lanes of vectors. The IR's vectors have a power of two of lanes, so one of three lanes is
// a List of three scalars: the widener can then spread it across work-items like any scalar code,
// and combine-accesses joins its loads.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// A scalar stands for each of its lanes.
Operand laneOf(Emitter &e, const Operand &vector, unsigned lane);
Operand fromLanes(Emitter &e, Type type, std::vector<Operand> lanes);

/// These two take any integer, and check it.
Operand extractLane(Emitter &e, const Operand &vector, const Operand &index);
Operand insertLane(Emitter &e, const Operand &vector, Value lane, const Operand &index);

/// A Vector, a Shuffle or a built-in that combines lanes, with no operation on whole vectors.
Operand emitAcrossScalars(Emitter &e, const Node &node, ArrayRef<Operand> in);

} // namespace kernelc::irgen
