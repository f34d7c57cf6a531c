#include "kernelc/IR/Refusal.h"

using namespace mlir;

namespace kernelc {

InFlightDiagnostic emitRefusal(Location location, const Twine &message) {
  InFlightDiagnostic error = emitError(location, message);
  // Nothing else gives a diagnostic metadata.
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back("refusal");
  return error;
}

bool isRefusal(Diagnostic &diagnostic) { return !diagnostic.getMetadata().empty(); }

} // namespace kernelc
