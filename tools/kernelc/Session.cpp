#include "Session.h"

#include "Data/Files.h"

#include <cstdio>

namespace kernelc::cli {

Session::Session(const Invocation &invocation)
    : invocation(invocation), ownedOptions(create<kc_options>(kc_options_create)) {
  for (const std::string &define : invocation.defines) {
    auto [name, value] = splitAssignment(define, "-D NAME=VALUE");
    check(kc_options_define(ownedOptions.get(), name.c_str(), value.c_str()));
  }
  for (const std::string &folder : invocation.includes)
    setOption("include", folder);
  setOption("fp", invocation.fp);
  setOption("arch", invocation.arch);
  setOption("without", join(invocation.without, ","));
  setOption("remarks", invocation.remarks ? "1" : "");
  setOption("check", invocation.check ? "1" : "");
  setOption("threads", invocation.threads ? std::to_string(*invocation.threads) : "");
  kc_options_on_message(ownedOptions.get(), onMessage, this);
  ownedModule = create<kc_module>(kc_module_load_file, invocation.file.c_str(), options());
}

void Session::setOption(const char *name, const std::string &value) {
  if (!value.empty())
    check(kc_options_set(ownedOptions.get(), name, value.c_str()));
}

void Session::onMessage(kc_message_kind kind, const char *text, void *session) {
  std::string line = text;
  if (!line.ends_with('\n') || kind == KC_MESSAGE_PRINT)
    line += '\n';
  if (kind == KC_MESSAGE_PRINT) {
    if (!static_cast<Session *>(session)->isSilent)
      print(line);
    return;
  }
  std::string label = kind == KC_MESSAGE_REMARK ? "remark: " : "warning: ";
  if (line.find(label) == std::string::npos)
    line = "kernelc: " + label + line;
  std::fputs(line.c_str(), stderr);
}

Handle<kc_kernel> Session::kernel(const std::string &name) const {
  if (name.empty() && kc_module_kernel_count(module()) > 1) {
    std::vector<std::string> names;
    while (const char *next = kc_module_kernel_name(module(), names.size()))
      names.emplace_back(next);
    throw Failure(quote(invocation.file) +
                  " has several kernels; pick one with --kernel: " + join(names));
  }
  return create<kc_kernel>(kc_module_get_kernel, module(), name.empty() ? nullptr : name.c_str(),
                           options());
}

void Session::checkOutput(const std::string &path) const {
  if (isSameFile(path, invocation.file))
    throw Failure("the output would replace the input " + quote(invocation.file), kBadUsage);
  for (std::size_t i = 0; const char *import = kc_module_import_path(module(), i); ++i)
    if (isSameFile(path, import))
      throw Failure("the output would replace " + quote(import) + ", which " +
                        quote(invocation.file) + " imports",
                    kBadUsage);
  if (extensionOf(path) == ".kc" && isRegularFile(path))
    throw Failure("the output would replace the source " + quote(path), kBadUsage);
  checkWritable(path);
}

Handle<kc_device> Session::openDevice(const std::string &name, kc_kernel *instance) const {
  if (name == "auto")
    return create<kc_device>(kc_device_open_for, &instance, 1, options());
  return create<kc_device>(kc_device_open, name.c_str(), options());
}

void Session::forEachDevice(
    kc_kernel *instance, const std::function<void(kc_device *)> &use,
    const std::function<void(const std::string &name, const std::string &why)> &skip) const {
  std::vector<std::string> names = invocation.devices;
  bool areNamed = !names.empty();
  if (!areNamed)
    visitDevices([&](const kc_device_info &info) {
      if (!info.absent && std::string_view(info.name) != "ref")
        names.emplace_back(info.name);
    });

  Failures failures;
  std::size_t skipped = 0;
  for (const std::string &name : names) {
    try {
      use(openDevice(name, instance).get());
    } catch (const Failure &failure) {
      if (!areNamed && failure.isRefusal()) {
        skip(name, failure.what());
        ++skipped;
      } else {
        std::string message = failure.what();
        failures.add(message.find(name) == std::string::npos ? name + ": " + message : message,
                     failure.status);
      }
    }
    std::fflush(stdout);
  }
  failures.throwIfAny();
  if (skipped == names.size())
    throw Failure("no device can run " + quote(kc_kernel_name(instance)), kNoDevice);
}

std::pair<std::string, std::string> splitAssignment(const std::string &text, const char *usage) {
  std::size_t equals = text.find('=');
  if (equals == 0 || equals == std::string::npos || equals + 1 == text.size())
    throw Failure("expected " + std::string(usage) + ", not " + quote(text), kBadUsage);
  return {text.substr(0, equals), text.substr(equals + 1)};
}

void visitDevices(std::function<void(const kc_device_info &)> visit) {
  auto forward = [](const kc_device_info *info, void *user) {
    (*static_cast<decltype(visit) *>(user))(*info);
  };
  check(kc_device_list(forward, &visit));
}

} // namespace kernelc::cli
