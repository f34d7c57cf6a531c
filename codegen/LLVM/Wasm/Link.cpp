// Runs lld in this process.

#include "Link.h"

#include "LLVM/Backend.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(wasm)

using namespace llvm;

namespace kernelc::codegen {
namespace {

std::error_code writeFile(const std::string &path, StringRef contents) {
  std::error_code error;
  raw_fd_ostream stream(path, error);
  if (error)
    return error;
  stream << contents;
  stream.close();
  error = stream.error();
  // Else the destructor aborts.
  stream.clear_error();
  return error;
}

} // namespace

Expected<std::string> linkWasm(StringRef object, StringRef entry, bool sharedMemory) {
  // lld reads and writes only files.
  SmallString<128> folder;
  if (const std::error_code error = sys::fs::createUniqueDirectory("kernelc", folder))
    return createStringError("cannot make a temporary folder (see TMPDIR): " + error.message());
  const scope_exit removeFolder([&] { std::ignore = sys::fs::remove_directories(folder); });
  const std::string input = (folder + "/kernel.o").str();
  const std::string output = (folder + "/kernel.wasm").str();
  if (const std::error_code error = writeFile(input, object))
    return createStringError("cannot write '" + input + "': " + error.message());

  const std::string exported = ("--export=" + entry).str();
  SmallVector<const char *> arguments = {"wasm-ld",
                                         input.c_str(),
                                         "-o",
                                         output.c_str(),
                                         exported.c_str(),
                                         "--experimental-pic",
                                         "-shared",
                                         "-Bsymbolic",
                                         "--no-entry",
                                         "--import-memory",
                                         "--max-memory=4294967296",
                                         "--unresolved-symbols=report-all",
                                         "--strip-all",
                                         "--threads=1"};
  if (sharedMemory)
    arguments.push_back("--shared-memory");

  std::string messages;
  raw_string_ostream stream(messages);
  {
    const std::unique_lock lock(globalStateMutex());
    if (lld::lldMain(arguments, stream, stream, {{lld::Wasm, &lld::wasm::link}}).retCode != 0)
      return createStringError(StringRef(messages).trim());
  }
  auto linked = MemoryBuffer::getFile(output);
  if (!linked)
    return createStringError("cannot read '" + output + "': " + linked.getError().message());
  return (*linked)->getBuffer().str();
}

} // namespace kernelc::codegen
