// What Binaryen, SPIRV-Tools and Dawn use of libraries newer than glibc 2.28 and GCC 8's libstdc++.
//
// The wheel gets those three already built, and backport.py points them here. Each function is
// written with the older libraries' own, so a process still has one C++ library. This file is
// C++17, in which `str()` names the older overload.

#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>
#include <memory>
#include <new>
#include <sstream>

#define DEFINES(symbol) asm(symbol) __attribute__((visibility("default")))

namespace kernelc::backports {

// A member function takes its object as the first argument.
void construct(std::ostringstream *stream)
    DEFINES("_ZNSt7__cxx1119basic_ostringstreamIcSt11char_traitsIcESaIcEEC1Ev");
void construct(std::stringstream *stream)
    DEFINES("_ZNSt7__cxx1118basic_stringstreamIcSt11char_traitsIcESaIcEEC1Ev");
std::string contents(const std::stringbuf *buffer)
    DEFINES("_ZNKRSt7__cxx1115basic_stringbufIcSt11char_traitsIcESaIcEE3strEv");
bool isMakeSharedTag(const std::type_info &type)
    DEFINES("_ZNSt19_Sp_make_shared_tag5_S_eqERKSt9type_info");
void throwBadArrayLength() DEFINES("_ZSt28__throw_bad_array_new_lengthv");
int fileStatus(int descriptor, void *status) DEFINES("fstat");
int waitUntil(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
              const timespec *deadline) DEFINES("pthread_cond_clockwait");
extern char isSingleThreaded DEFINES("__libc_single_threaded");

// False is always allowed: it makes reference counts atomic.
char isSingleThreaded = 0;

void construct(std::ostringstream *stream) { new (stream) std::ostringstream(std::ios::out); }

void construct(std::stringstream *stream) {
  new (stream) std::stringstream(std::ios::in | std::ios::out);
}

std::string contents(const std::stringbuf *buffer) { return buffer->str(); }

bool isMakeSharedTag(const std::type_info &type) {
  return type == typeid(std::_Sp_make_shared_tag);
}

void throwBadArrayLength() { throw std::bad_array_new_length(); }

int fileStatus(int descriptor, void *status) {
  return static_cast<int>(syscall(SYS_fstat, descriptor, status));
}

/// For a condition with the default attributes, as C++'s has, which counts in real time.
int waitUntil(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
              const timespec *deadline) {
  constexpr long kSecond = 1'000'000'000;
  timespec now{}, real{};
  if (clock_gettime(clock, &now) != 0)
    return EINVAL;
  clock_gettime(CLOCK_REALTIME, &real);
  // A second is borrowed, so that the remainder is not negative.
  const long nanoseconds = deadline->tv_nsec - now.tv_nsec + real.tv_nsec + kSecond;
  real.tv_sec += deadline->tv_sec - now.tv_sec + nanoseconds / kSecond - 1;
  real.tv_nsec = nanoseconds % kSecond;
  return pthread_cond_timedwait(condition, mutex, &real);
}

} // namespace kernelc::backports
