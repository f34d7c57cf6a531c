// The task system that ISPC's `launch` calls, on THREADS threads of OpenMP. A launch has finished
// when it returns, and each function of the peers syncs before it launches again.

#include <omp.h>
#include <stdint.h>
#include <stdlib.h>

typedef void Task(void *data, int thread, int threads, int task, int tasks, int x, int y, int z,
                  int countX, int countY, int countZ);

void *ISPCAlloc(void **handle, int64_t size, int32_t alignment) {
  return *handle = aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
}

void ISPCLaunch(void **handle, Task *run, void *data, int countX, int countY, int countZ) {
  // By default idle threads spin for 200 ms, which would slow whatever is measured next.
  kmp_set_blocktime(1);
  int tasks = countX * countY * countZ;
#pragma omp parallel for num_threads(THREADS) schedule(dynamic, tasks / (32 * THREADS) + 1)
  for (int task = 0; task < tasks; ++task)
    run(data, omp_get_thread_num(), THREADS, task, tasks, task % countX, task / countX % countY,
        task / (countX * countY), countX, countY, countZ);
}

void ISPCSync(void *handle) { free(handle); }
