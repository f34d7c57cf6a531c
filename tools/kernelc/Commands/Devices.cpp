// `kernelc devices`: what this machine can run kernels on, and why not the rest.

#include "Data/Files.h"
#include "Json.h"
#include "Session.h"

namespace kernelc::cli {

static std::string toJson(const kc_device_info &info) {
  std::vector<std::string> features;
  for (const char *feature : featuresOf(info))
    features.push_back(jsonString(feature));
  return jsonObject({{"name", jsonString(info.name)},
                     {"description", jsonString(info.description)},
                     {"target", jsonString(info.target)},
                     {"arch", jsonString(info.arch)},
                     {"is_gpu", info.is_gpu ? "true" : "false"},
                     {"features", "[" + join(features) + "]"},
                     {"max_group_size", std::to_string(info.max_group_size)},
                     {"max_shared_bytes", std::to_string(info.max_shared_bytes)},
                     {"max_view_bytes", std::to_string(info.max_view_bytes)}});
}

void devicesCommand(const Invocation &invocation) {
  std::vector<std::string> present, absent;
  Device::forEach([&](const kc_device_info &info) {
    std::string name = info.name;
    name.resize(std::max<std::size_t>(name.size() + 1, 10), ' ');
    if (info.absent)
      absent.push_back(name + info.absent + "\n");
    else
      present.push_back(invocation.json ? toJson(info) : name + info.description + "\n");
  });
  if (invocation.json)
    print(jsonLines(present));
  else
    print(join(present, "") + (absent.empty() ? "" : "\nNot available:\n") + join(absent, ""));
}

} // namespace kernelc::cli
