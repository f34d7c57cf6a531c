// Makes `print` and a failed `assert` append a record to a hidden buffer, which the runtime reads
// afterwards. docs/internals/abi.md has the format.
// Needs: nothing.  Leaves: no kc.report, and the log as the kernel's last argument if there was
// one.

#include "Common/Bits.h"
#include "Common/LayoutBuilder.h"
#include "Common/Log.h"
#include "Common/Regions.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

static constexpr uint32_t kHeaderWords = 2;
static constexpr uint32_t kRecordWords = (1U << 18) - kHeaderWords;

Value logOf(kc::KernelOp kernel) {
  Block *body = kernel.getBody();
  if (body->getNumArguments() == signatureOf(kernel).parameters.size())
    setName(body->addArgument(kc::MemoryType::get(kernel.getContext(), kc::Space::global),
                              kernel.getLoc()),
            "log");
  return body->getArguments().back();
}

std::string placeOf(Location location) {
  auto place = location->findInstanceOf<FileLineColLoc>();
  return place ? llvm::formatv("{0}:{1}:{2}", place.getFilename().getValue(), place.getLine(),
                               place.getColumn())
               : std::string();
}

static Value promote(Builder &b, Value value, bool isSigned) {
  if (laneBits(value.getType()) >= 32)
    return value;
  if (isa<FloatType>(value.getType()))
    return b.make<kc::ConvertOp>(b.getF32Type(), value);
  return b.resize(value, b.getI32Type(), isSigned);
}

static Message lower(kc::ReportOp report, uint32_t number, Value log) {
  Builder b(report);
  Message message{report.getFailure(), withValidUTF8(placeOf(report.getLoc())),
                  withValidUTF8(report.getFormat())};
  Values record = {b.i32(number)};
  for (unsigned dim = 0; dim < 3; ++dim)
    record.push_back(b.id(kc::IdKind::global_id, dim));
  for (auto [index, value] : llvm::enumerate(report.getValues())) {
    bool isSigned = index < 64 && (report.getSignedValues() >> index & 1) != 0;
    Value promoted = promote(b, value, isSigned);
    message.values.push_back(
        scalarOf(value.getType().isInteger(1) ? value.getType() : promoted.getType(), isSigned));
    record.append(splitBits(b, promoted, 32));
  }

  Type word = b.getI32Type();
  Address claimed{log};
  if (report.getFailure())
    b.atomic(kc::AtomicKind::store, word, b.i32(number + 1), claimed.plus(kFailureWord * 32));
  // Once the log is full nobody claims more, so the count cannot wrap and reopen it.
  b.ifThen(b.ule(b.atomic(kc::AtomicKind::load, word, {}, claimed), b.i32(kRecordWords)), [&] {
    Value start = b.atomic(kc::AtomicKind::add, word, b.i32(record.size()), claimed);
    // A record that does not fit still leaves its number, by which the reader knows to stop.
    for (auto [index, value] : llvm::enumerate(record)) {
      Address slot = claimed.plus(start, 32).plus((kHeaderWords + index) * 32);
      slot.guard = b.ule(start, b.i32(kRecordWords - (index == 0 ? 1 : record.size())));
      b.store(value, slot);
    }
  });
  report.erase();
  return message;
}

LogicalResult lowerReports(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  SmallVector<kc::ReportOp> reports = collect<kc::ReportOp>(kernel);
  if (reports.empty())
    return success();
  Value log = logOf(kernel);
  Layout layout = layoutOf(kernel);
  for (kc::ReportOp report : reports)
    layout.messages.push_back(lower(report, layout.messages.size(), log));
  setLayout(kernel, layout);
  return success();
}

} // namespace kernelc
