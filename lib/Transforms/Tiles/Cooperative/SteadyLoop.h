// A second version of a pipelined loop, for groups whose tiles are aligned and clear of the edges.
//
// A multiprocessor runs only a few subgroups of such a kernel, so nothing hides the time of a
// branch or of a guard. Nor does a driver move loads among the products across one.

#pragma once

#include "Tiles/Pipelines.h"

namespace kernelc::tiles {

/// Adds that version, fed through registers, if the loop would gain by it. The loop itself remains
/// for the other groups, and has yet to be fed. Needs one stage.
void addSteadyLoop(Group &group, const Pipeline &pipeline);

} // namespace kernelc::tiles
