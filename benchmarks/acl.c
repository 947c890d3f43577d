/* Times aclnn calls for acl.py. Prints a name and a number on each line. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "acl/acl.h"
#include "aclnnop/aclnn_foreach_div_scalar.h"
#include "aclnnop/aclnn_mrgba_custom.h"
#include "aclnnop/aclnn_nonzero.h"
#include "aclnnop/aclnn_reduce_sum.h"

#define OK(call) ((call) ? exit(1) : (void)0)
#define LIST 4

typedef aclnnStatus Launch(void *, uint64_t, aclOpExecutor *, aclrtStream);

static aclrtStream stream;
static aclOpExecutor *executor;
static uint64_t size;
static aclTensor *x, *total, *rows, *columns, *rgb, *alpha, *dst, *scalar;
static aclTensorList *inputs, *outputs;
static aclIntArray *last;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + 1e-9 * time.tv_nsec;
}

static double peak_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
    return usage.ru_maxrss;
#else
    return usage.ru_maxrss * 1024.0;
#endif
}

/* Floats alternate between 0 and 1, and bytes are 200. */
static aclTensor *tensor(aclDataType dtype, int64_t height, int64_t width) {
    int64_t shape[] = {height, width};
    size_t count = height * width, bytes = count * (dtype == ACL_UINT8 ? 1 : dtype ? 8 : 4);
    void *device, *host = memset(malloc(bytes), 200, bytes);
    for (size_t n = 0; dtype == ACL_FLOAT && n < count; n++) ((float *)host)[n] = (count - n) % 2;
    OK(aclrtMalloc(&device, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    OK(aclrtMemcpy(device, bytes, host, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    free(host);
    return aclCreateTensor(shape, 2, dtype, NULL, 0, ACL_FORMAT_ND, shape, 2, device);
}

static Launch *plan(const char *name) {
    if (!strcmp(name, "ReduceSum")) {
        OK(aclnnReduceSumGetWorkspaceSize(x, last, true, ACL_FLOAT, total, &size, &executor));
        return aclnnReduceSum;
    }
    if (!strcmp(name, "Nonzero")) {
        OK(aclnnNonzeroGetWorkspaceSize(x, rows, &size, &executor));
        return aclnnNonzero;
    }
    if (!strcmp(name, "NonzeroV2")) {
        OK(aclnnNonzeroV2GetWorkspaceSize(x, columns, &size, &executor));
        return aclnnNonzeroV2;
    }
    if (!strcmp(name, "MrgbaCustom")) {
        OK(aclnnMrgbaCustomGetWorkspaceSize(rgb, alpha, dst, &size, &executor));
        return aclnnMrgbaCustom;
    }
    OK(aclnnForeachDivScalarGetWorkspaceSize(inputs, scalar, outputs, &size, &executor));
    return aclnnForeachDivScalar;
}

static void whole_call(const char *name) {
    Launch *launch = plan(name);
    OK(launch(NULL, size, executor, stream));
    OK(aclrtSynchronizeStream(stream));
}

static void best(const char *label, const char *name, Launch *relaunch, int count) {
    double least = 1e9;
    for (int round = 0; round < 15; round++) {
        double start = now();
        for (int n = 0; n < count; n++)
            relaunch ? OK(relaunch(NULL, size, executor, stream)) : whole_call(name);
        OK(aclrtSynchronizeStream(stream));
        double each = (now() - start) / count;
        least = each < least ? each : least;
    }
    printf("%s %g\n", label, least);
}

/* Whole calls of ReduceSum, with descriptors that last for one call. `step` moves each result. */
static void described(const char *label, int64_t step, int count) {
    int64_t shape[] = {4, 4}, kept[] = {4, 1}, axis = 1;
    float *memory;
    OK(aclrtMalloc((void **)&memory, 4 * (20 + step * count), ACL_MEM_MALLOC_HUGE_FIRST));
    double start = now();
    for (int n = 0; n < count; n++) {
        float *result = memory + 16 + step * n;
        x = aclCreateTensor(shape, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, shape, 2, memory);
        total = aclCreateTensor(kept, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, kept, 2, result);
        last = aclCreateIntArray(&axis, 1);
        whole_call("ReduceSum");
        OK(aclDestroyTensor(x) || aclDestroyTensor(total) || aclDestroyIntArray(last));
    }
    printf("%s %g\n", label, (now() - start) / count);
}

/* Arguments: an operator, the side of its square input, and the calls in each round. */
int main(int argc, char **argv) {
    const char *name = argv[1];
    int64_t side = atoi(argv[2]), axis = 1, count = atoi(argv[3]);
    const aclTensor *in[LIST], *out[LIST];
    OK(aclInit(NULL));
    OK(aclrtSetDevice(0));
    OK(aclrtCreateStream(&stream));
    if (!strcmp(name, "MrgbaCustom")) {
        rgb = tensor(ACL_UINT8, side * side, 3), dst = tensor(ACL_UINT8, side * side, 3);
        alpha = tensor(ACL_UINT8, side * side, 1);
    } else if (!strcmp(name, "ForeachDivScalar")) {
        for (int n = 0; n < LIST; n++)
            in[n] = tensor(ACL_FLOAT, side / LIST, side), out[n] = tensor(ACL_FLOAT, side / LIST, side);
        inputs = aclCreateTensorList(in, LIST), outputs = aclCreateTensorList(out, LIST);
        scalar = tensor(ACL_FLOAT, 1, 1);
    } else {
        x = tensor(ACL_FLOAT, side, side), total = tensor(ACL_FLOAT, side, 1);
        rows = columns = tensor(ACL_INT64, side * side, 2), last = aclCreateIntArray(&axis, 1);
    }
    whole_call(name);
    if (!count) return 0;
    best("whole", name, NULL, count);
    Launch *launch = plan(name);
    OK(aclSetAclOpExecutorRepeatable(executor));
    best("relaunch", name, launch, count);
    if (argc > 4) {
        double before = peak_bytes();
        for (int n = 0; n < 1000000; n++) OK(launch(NULL, size, executor, stream));
        for (int n = 0; n < 1000000; n++) whole_call(name);
        printf("growth %g\n", peak_bytes() - before);
        described("described", 0, 100000);
        described("moving", 4, 100000);
    }
    return 0;
}
