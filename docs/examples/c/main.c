/* Compiles a kernel and runs it, through the C API.
 *
 *   cc main.c $(pkg-config --cflags --libs kernelc) */

#include <kernelc/kernelc.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(kc_status status) {
  if (status != KC_OK) {
    fprintf(stderr, "%s\n", kc_last_error());
    exit(1);
  }
}

int main(void) {
  const char *source = "kernel square(x: []mut i32) { x[global_id(0)] *= x[global_id(0)]; }";
  int32_t values[] = {1, -2, 3};
  kc_device *device;
  kc_module *module;
  kc_kernel *kernel;
  kc_buffer *buffer;
  const kc_type *i32;

  check(kc_device_open("auto", NULL, &device));
  check(kc_module_load(source, strlen(source), "square.kc", NULL, &module));
  check(kc_module_get_kernel(module, "square", NULL, &kernel));
  check(kc_type_parse("i32", &i32));
  check(kc_buffer_allocate(device, i32, 3, &buffer));
  check(kc_buffer_write(buffer, values, sizeof values));

  kc_argument argument = {KC_ARGUMENT_BUFFER, NULL, {.buffer = buffer}};
  check(kc_kernel_launch(kernel, device, &argument, 1, NULL));
  check(kc_buffer_read(buffer, values, sizeof values));
  printf("%d %d %d\n", values[0], values[1], values[2]);

  kc_buffer_release(buffer);
  kc_kernel_release(kernel);
  kc_module_release(module);
  kc_device_release(device);
  return 0;
}
