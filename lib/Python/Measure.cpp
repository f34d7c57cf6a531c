// The functions of kernelc/measure.h, on the arguments of a Python call. kernelc/_measure.py makes
// the package's bench, verify and tune of them.

#include "Measure.h"

#include "kernelc/measure.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

namespace kernelc::python {
namespace {

using Options = Handle<kc_options>;
/// Each constant's name, with its values.
using Axes = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// Releasing frees device memory, and so may wait for another thread.
template <typename T, void (*Release)(T *)>
struct ReleaseUnlocked {
  void operator()(T *object) const {
    Unlocked unlocked(Duration::Short);
    Release(object);
  }
};
using Reference =
    std::unique_ptr<kc_reference, ReleaseUnlocked<kc_reference, kc_reference_release>>;
using Search = std::unique_ptr<kc_search, ReleaseUnlocked<kc_search, kc_search_release>>;

/// Calls a function that takes a kernel, a device, arguments and their count, then `rest`, and last
/// receives a new handle.
template <typename Owner, typename Function, typename... Rest>
Owner createFor(const LentCall &call, Function function, Rest... rest) {
  Owner owner;
  call.run([&] {
    typename Owner::pointer object = nullptr;
    kc_status status = function(call.kernel, call.device, call.arguments.data(),
                                call.arguments.size(), rest..., &object);
    owner.reset(object);
    return status;
  });
  return owner;
}

const char *nameOf(const kc_device *device) { return kc_device_get_info(device)->name; }

nb::tuple toRow(const kc_outcome &outcome) {
  return nb::make_tuple(+outcome.verdict, decode(outcome.text), outcome.passing_tolerance);
}

nb::object bench(nb::handle kernel, const nb::tuple &positional, const nb::dict &keywords) {
  nb::object row;
  lendCall(kernel, positional, keywords, [&](const LentCall &call) {
    kc_timing timing{};
    call.run([&] {
      return kc_kernel_bench(call.kernel, call.device, call.arguments.data(), call.arguments.size(),
                             call.grid, &timing);
    });
    row = nb::make_tuple(kc_kernel_name(timing.kernel), nameOf(call.device), timing.median_seconds,
                         timing.min_seconds, timing.max_seconds, timing.samples, timing.bytes);
  });
  return row;
}

/// Each of `devices` is a Device, or None for that of the call.
nb::list verify(nb::handle kernel, const nb::tuple &positional, const nb::dict &keywords,
                const Options &options, const nb::list &devices, bool maySkip) {
  nb::list rows;
  lendCall(kernel, positional, keywords, [&](const LentCall &call) {
    auto reference = createFor<Reference>(call, kc_reference_create, call.grid, options.get());
    for (nb::handle given : devices) {
      kc_device *device = given.is_none() ? call.device : nb::cast<Device &>(given).get();
      try {
        const kc_outcome *outcome = nullptr;
        call.run([&] { return kc_reference_compare(reference.get(), device, &outcome); });
        rows.append(nb::make_tuple(nameOf(device), toRow(*outcome)));
      } catch (const Failure &failure) {
        if (!maySkip || failure.status != KC_ERROR_UNSUPPORTED)
          throw Failure{failure.status,
                        "on " + std::string(nameOf(device)) + ": " + failure.message};
        rows.append(nb::make_tuple(nameOf(device),
                                   toRow({KC_VERDICT_SKIPPED, failure.message.c_str(), 0})));
      }
    }
  });
  return rows;
}

kc_status addCandidates(kc_search *search, const Axes &given) {
  std::vector<std::vector<const char *>> lists(given.size());
  std::vector<kc_axis> axes;
  for (const auto &[name, values] : given) {
    std::vector<const char *> &list = lists[axes.size()];
    for (const std::string &value : values)
      list.push_back(value.c_str());
    axes.push_back({name.c_str(), list.data(), list.size()});
  }
  return kc_search_add(search, axes.data(), axes.size());
}

nb::list candidatesOf(const kc_search *search) {
  nb::list rows;
  while (const kc_candidate *candidate = kc_search_candidate(search, rows.size())) {
    nb::dict constants;
    for (std::size_t i = 0; i < candidate->constant_count; ++i)
      constants[candidate->names[i]] = candidate->values[i];
    rows.append(nb::make_tuple(constants, toRow(candidate->outcome), candidate->seconds,
                               candidate == kc_search_get_info(search)->winner));
  }
  return rows;
}

/// Gives the failure of the last rounds or of storing, if any, since the candidates are still news.
Failure searchAndStore(const LentCall &call, kc_search *search, nb::handle onStep) {
  const kc_search_info &info = *kc_search_get_info(search);
  try {
    while (!info.winner) {
      call.run([&] { return kc_search_step(search); });
      // Python raises a pending KeyboardInterrupt here, before anything is stored.
      callPython(onStep, info.steps_done, info.step_count);
    }
    call.run([&] { return kc_search_store(search); });
    return {};
  } catch (const Failure &failure) {
    if (!info.winner && (info.steps_done == 0 || failure.status != KC_ERROR_CHECK))
      throw;
    return failure;
  }
}

nb::object tune(nb::handle kernel, const nb::tuple &positional, const nb::dict &keywords,
                const Options &options, const std::vector<Axes> &spaces, bool mayReuse,
                nb::handle onStep) {
  nb::object row;
  lendCall(kernel, positional, keywords, [&](const LentCall &call) {
    if (call.grid)
      refuse("a launch that gives its own grid is never tuned; give the kernel a @grid");
    auto search = createFor<Search>(call, kc_search_create, options.get());
    for (const Axes &axes : spaces)
      call.run([&] { return addCandidates(search.get(), axes); });
    if (mayReuse)
      call.run([&] { return kc_search_recall(search.get()); });
    const kc_search_info &info = *kc_search_get_info(search.get());
    Failure failure = info.winner ? Failure{} : searchAndStore(call, search.get(), onStep);
    row = nb::make_tuple(kc_kernel_name(info.kernel), nameOf(call.device),
                         candidatesOf(search.get()), +failure.status, decode(failure.message));
  });
  return row;
}

void forgetTuning(nb::handle kernel, const nb::tuple &positional, const nb::dict &keywords) {
  lendCall(kernel, positional, keywords, [&](const LentCall &call) {
    // A search finds the instance that these arguments select.
    auto search = createFor<Search>(call, kc_search_create, nullptr);
    kc_kernel *instance = kc_search_get_info(search.get())->kernel;
    call.run([&] { return kc_kernel_set_tuned(instance, call.device, nullptr); });
  });
}

} // namespace

void bindMeasure(nb::module_ &module) {
  module.def("bench", bench);
  module.def("verify", verify);
  module.def("tune", tune);
  module.def("forget_tuning", forgetTuning);
}

} // namespace kernelc::python
