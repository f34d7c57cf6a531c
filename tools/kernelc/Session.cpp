#include "Session.h"

#include "Data/Files.h"

#include <cstdio>

namespace kernelc::cli {

Session::Session(const Invocation &invocation) : invocation(invocation) {
  for (const std::string &define : invocation.defines) {
    auto [name, value] = splitAssignment(define, "-D NAME=VALUE");
    ownedOptions.define(name, value);
  }
  for (const std::string &folder : invocation.includes)
    setOption("include", folder);
  setOption("fp", invocation.fp);
  setOption("arch", invocation.arch);
  setOption("without", join(invocation.without, ","));
  setOption("remarks", invocation.remarks ? "1" : "");
  setOption("check", invocation.check ? "1" : "");
  setOption("threads", invocation.threads ? std::to_string(*invocation.threads) : "");
  setOption("tolerance", invocation.tolerance ? formatNumber("%.17g", *invocation.tolerance) : "");
  ownedOptions.onMessageInfo(onMessage);
  ownedModule = Module::fromFile(invocation.file, options());
}

void Session::setOption(const char *name, const std::string &value) {
  if (!value.empty())
    ownedOptions.set(name, value);
}

void Session::onMessage(kc_message_kind kind, const kc_message_info *info, void *) {
  if (kind == KC_MESSAGE_PRINT) {
    print(std::string(info->text) + "\n");
    return;
  }
  Notice notice{info->text, info->is_diagnostic != 0, *info->location != 0};
  std::fputs(notice.line(kind == KC_MESSAGE_REMARK ? "remark" : "warning").c_str(), stderr);
}

Kernel Session::kernel(const std::string &name) const {
  if (std::vector<std::string> names = module().kernelNames(); name.empty() && names.size() > 1)
    throw Failure(quote(invocation.file) +
                  " has several kernels; pick one with --kernel: " + join(names));
  return module().kernel(name);
}

void Session::checkOutput(const std::string &path) const {
  if (isSameFile(path, invocation.file))
    throw Failure("the output would replace the input " + quote(invocation.file), kBadUsage);
  for (const std::string &import : module().importPaths())
    if (isSameFile(path, import))
      throw Failure("the output would replace " + quote(import) + ", which " +
                        quote(invocation.file) + " imports",
                    kBadUsage);
  if (extensionOf(path) == ".kc" && isRegularFile(path))
    throw Failure("the output would replace the source " + quote(path), kBadUsage);
  checkWritable(path);
}

Device Session::openDevice(const std::string &name, const Kernel &instance) const {
  return name == "auto" ? Device::openFor({instance}, options()) : Device::open(name, options());
}

void Session::forEachDevice(
    const Kernel &instance, const std::function<void(const Device &)> &use,
    const std::function<void(const std::string &name, const std::string &why)> &skip) const {
  std::vector<std::string> names = invocation.devices;
  bool areNamed = !names.empty();
  if (!areNamed)
    Device::forEach([&](const kc_device_info &info) {
      if (!info.absent && std::string_view(info.name) != "ref")
        names.emplace_back(info.name);
    });

  Failures failures;
  std::size_t skipped = 0;
  for (const std::string &name : names) {
    auto fail = [&](const Notice &message, ExitStatus status) {
      failures.add(message.text.find(name) == std::string::npos ? message.after(name + ": ")
                                                                : message,
                   status);
    };
    try {
      use(openDevice(name, instance));
    } catch (const Failure &failure) {
      fail(failure.messages.front(), failure.status);
    } catch (const Error &error) {
      // The device is absent or lacks something, as opposed to having failed.
      bool isRefusal =
          error.status() == KC_ERROR_NO_DEVICE || error.status() == KC_ERROR_UNSUPPORTED;
      if (!areNamed && isRefusal) {
        skip(name, error.what());
        ++skipped;
      } else {
        fail(noticeOf(error), exitStatusOf(error));
      }
    }
    std::fflush(stdout);
  }
  failures.throwIfAny();
  if (skipped == names.size())
    throw Failure("no device can run " + quote(instance.name()), kNoDevice);
}

std::pair<std::string, std::string> splitAssignment(const std::string &text, const char *usage) {
  std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
    throw Failure("expected " + std::string(usage) + ", not " + quote(text), kBadUsage);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

} // namespace kernelc::cli
