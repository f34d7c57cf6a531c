// Reference counts for the objects behind the C API's handles.

#pragma once

#include <atomic>
#include <utility>

namespace kernelc {

template <class T>
class Counted {
public:
  void retain() const { count.fetch_add(1, std::memory_order_relaxed); }
  void release() const {
    if (count.fetch_sub(1, std::memory_order_acq_rel) == 1)
      delete static_cast<const T *>(this);
  }

private:
  friend T;
  Counted() = default;

  /// A new object belongs to its creator.
  mutable std::atomic<unsigned> count = 1;
};

/// Holds one more reference for as long as it lives.
template <class T>
class Ref {
public:
  explicit Ref(T &object) : object(object) { object.retain(); }
  Ref(const Ref &) = delete;
  Ref &operator=(const Ref &) = delete;
  ~Ref() { object.release(); }

  T &operator*() const { return object; }
  T *operator->() const { return &object; }

private:
  T &object;
};

} // namespace kernelc
