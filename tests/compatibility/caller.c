/* A C program as it was written against the first release. It is built with that release's header.
 */
#include <string.h>

#include "tdm/gemm/gemm.h"

int hipMalloc(void** memory, size_t bytes);
int hipMemcpy(void* to, const void* from, size_t bytes, int kind);
enum { to_device = 1, to_host = 2, m = 3, n = 5, k = 512 };

static void* filled(size_t count, uint16_t bits) {
  uint16_t values[n * k];
  void* memory = NULL;
  for (size_t i = 0; i < count; ++i) values[i] = bits;
  hipMalloc(&memory, 2 * count);
  hipMemcpy(memory, values, 2 * count, to_device);
  return memory;
}

int main(void) {
  tdm_gemm_problem problem = {sizeof problem, m, n, k, 1, "bf16", TDM_F32};
  problem.split_k = 2;
  problem.reduce = TDM_REDUCE_WORKSPACE;
  tdm_gemm_plan* plan = NULL;
  if (tdm_gemm_plan_create(&problem, &plan) != TDM_OK) return 1;
  if (strstr(tdm_gemm_plan_description(plan), "2 splits") == NULL) return 2;

  const float bias[n] = {0, 1, 2, 3, 4};
  void* bias_on_device = filled(2 * n, 0);
  hipMemcpy(bias_on_device, bias, sizeof bias, to_device);
  tdm_gemm_arguments arguments = {sizeof arguments};
  arguments.a.data = filled(m * k, 0x3f80); /* 1 */
  arguments.b.data = filled(n * k, 0x4000); /* 2 */
  arguments.c = filled(2 * m * n, 0);
  arguments.bias = bias_on_device;
  void* workspace = NULL;
  const size_t size = tdm_gemm_workspace_size(plan);
  hipMalloc(&workspace, size);
  if (tdm_gemm_run(plan, &arguments, workspace, size, NULL) != TDM_OK) return 3;

  float c[m * n];
  hipMemcpy(c, arguments.c, sizeof c, to_host);
  for (int i = 0; i < m * n; ++i) {
    if (c[i] != 2 * k + bias[i % n]) return 4;
  }
  if (tdm_gemm_run(plan, &arguments, workspace, 0, NULL) != TDM_INVALID_ARGUMENT) return 5;
  tdm_gemm_plan_destroy(plan);
  return strstr(tdm_last_error(), "workspace") != NULL ? 0 : 6;
}
