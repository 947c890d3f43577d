/* Each CASE prints its name, its status and the error message, for test_from_c.py to judge. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "acl/acl.h"
#include "aclnn/aclnn_base.h"
#include "aclnnop/aclnn_echo.h"
#include "aclnnop/aclnn_foreach_div_scalar.h"
#include "aclnnop/aclnn_mrgba_custom.h"
#include "aclnnop/aclnn_nonzero.h"

#define OK(call) ((call) ? printf("line %d\t1\t%s\n", __LINE__, aclGetRecentErrMsg()) : 0)
#define CASE(name, call) show(name, call)
#define PLAN(name, op, ...) show(name, aclnn##op##GetWorkspaceSize(__VA_ARGS__, &size, &executor))
#define DIMS(...) (int64_t[]){__VA_ARGS__}, sizeof (int64_t[]){__VA_ARGS__} / sizeof(int64_t)
#define T(dtype, ...) tensor(dtype, NULL, DIMS(__VA_ARGS__))
#define GAPPED(dtype, ...) tensor(dtype, (int64_t[]){8, 2}, DIMS(__VA_ARGS__))
#define L(...) list((const aclTensor *[]){__VA_ARGS__, NULL})
#define F(...) T(ACL_FLOAT, __VA_ARGS__)
#define U(...) T(ACL_UINT8, __VA_ARGS__)
#define ROOM 1024

static uint64_t size;
static aclOpExecutor *executor;
static aclrtStream stream;
static void *last;

static void show(const char *name, int status) {
    printf("%s\t%d\t%s\n", name, status, aclGetRecentErrMsg());
}

static aclTensor *tensor(aclDataType dtype, const int64_t *strides, const int64_t *dims, size_t n) {
    OK(aclrtMalloc(&last, ROOM, ACL_MEM_MALLOC_HUGE_FIRST));
    return aclCreateTensor(dims, n, dtype, strides, 0, ACL_FORMAT_ND, dims, n, last);
}

static aclTensorList *list(const aclTensor **items) {
    return aclCreateTensorList(items, items[1] ? 2 : 1);
}

static void fill(const void *data, size_t bytes) {
    OK(aclrtMemcpy(last, ROOM, data, bytes, ACL_MEMCPY_HOST_TO_DEVICE));
}

static void print(const char *name, void *device, aclDataType dtype, int count) {
    union { float f[ROOM / 4]; int64_t i[ROOM / 8]; uint8_t u[ROOM]; } host;
    OK(aclrtMemcpyAsync(&host, ROOM, device, ROOM, ACL_MEMCPY_DEVICE_TO_HOST, stream));
    OK(aclrtSynchronizeStream(stream));
    printf("%s\t0\t", name);
    for (int n = 0; n < count; n++)
        printf(" %g", dtype == ACL_FLOAT ? host.f[n] : dtype == ACL_INT64 ? host.i[n] : host.u[n]);
    printf("\n");
}

static void error_tables(void) {
    PLAN("nonzero null self", Nonzero, NULL, T(ACL_INT64, 4, 1));
    PLAN("nonzero null out", Nonzero, F(4), NULL);
    PLAN("nonzero dtype", Nonzero, T(ACL_UINT32, 4), T(ACL_INT64, 4, 1));
    PLAN("nonzero out dtype", Nonzero, F(4), T(ACL_INT32, 4, 1));
    PLAN("nonzero out size", Nonzero, F(2, 2), T(ACL_INT64, 3, 2));
    CASE("null size", aclnnNonzeroGetWorkspaceSize(F(4), T(ACL_INT64, 4, 1), NULL, &executor));

    PLAN("mrgba null rgb", MrgbaCustom, NULL, U(4, 1), U(4, 3));
    PLAN("mrgba null alpha", MrgbaCustom, U(4, 3), NULL, U(4, 3));
    PLAN("mrgba null dst", MrgbaCustom, U(4, 3), U(4, 1), NULL);
    PLAN("mrgba rgb dtype", MrgbaCustom, F(4, 3), U(4, 1), U(4, 3));
    PLAN("mrgba alpha dtype", MrgbaCustom, U(4, 3), T(ACL_INT8, 4, 1), U(4, 3));
    PLAN("mrgba dst dtype", MrgbaCustom, U(4, 3), U(4, 1), F(4, 3));
    PLAN("mrgba rgb channels", MrgbaCustom, U(4, 4), U(4, 1), U(4, 4));
    PLAN("mrgba alpha channels", MrgbaCustom, U(4, 3), U(4, 3), U(4, 3));
    PLAN("mrgba alpha broadcast", MrgbaCustom, U(4, 3), U(5, 1), U(4, 3));
    PLAN("mrgba dst shape", MrgbaCustom, U(4, 3), U(4, 1), U(5, 3));
    PLAN("mrgba rgb strided", MrgbaCustom, GAPPED(ACL_UINT8, 4, 3), U(4, 1), U(4, 3));
    PLAN("mrgba alpha strided", MrgbaCustom, U(4, 3), GAPPED(ACL_UINT8, 4, 1), U(4, 3));
    PLAN("mrgba dst strided", MrgbaCustom, U(4, 3), U(4, 1), GAPPED(ACL_UINT8, 4, 3));

    aclTensor *deep = F(1, 1, 1, 1, 1, 1, 1, 1, 2), *half = T(ACL_FLOAT16, 2);
    aclTensor *brain = T(ACL_BF16, 2), *one = F(1);
    PLAN("div null x", ForeachDivScalar, NULL, one, L(F(2)));
    PLAN("div null scalar", ForeachDivScalar, L(F(2)), NULL, L(F(2)));
    PLAN("div null out", ForeachDivScalar, L(F(2)), one, NULL);
    PLAN("div x dtype", ForeachDivScalar, L(T(ACL_DOUBLE, 2)), one, L(F(2)));
    PLAN("div scalar dtype", ForeachDivScalar, L(brain), T(ACL_BF16, 1), L(brain));
    PLAN("div scalar unsuited", ForeachDivScalar, L(half), one, L(half));
    PLAN("div out dtype", ForeachDivScalar, L(F(2)), one, L(T(ACL_INT32, 2)));
    PLAN("div dtypes differ", ForeachDivScalar, L(F(2)), one, L(half));
    PLAN("div out small", ForeachDivScalar, L(F(2), F(3)), one, L(F(2), F(2)));
    PLAN("div lengths", ForeachDivScalar, L(F(2), F(2)), one, L(F(2)));
    PLAN("div x rank", ForeachDivScalar, L(deep), one, L(F(2)));
    PLAN("div out rank", ForeachDivScalar, L(F(2)), one, L(deep));
    PLAN("div x mixed", ForeachDivScalar, L(F(2), half), one, L(F(2), half));
    PLAN("div out mixed", ForeachDivScalar, L(F(2), F(2)), one, L(F(2), half));
    PLAN("div two scalars", ForeachDivScalar, L(F(2)), F(2), L(F(2)));
    PLAN("div empty scalar", ForeachDivScalar, L(F(2)), F(0), L(F(2)));
}

static void results(void) {
    aclTensor *x = F(2, 2);
    fill((float[]){0, 3, 6, 0}, 16);
    aclTensor *indices = T(ACL_INT64, 4, 2);
    int64_t *dims;
    uint64_t rank;
    OK(aclnnNonzeroGetWorkspaceSize(x, indices, &size, &executor));
    OK(aclnnNonzero(NULL, size, executor, stream));
    OK(aclrtSynchronizeStream(stream));
    OK(aclGetViewShape(indices, &dims, &rank));
    print("nonzero", last, ACL_INT64, rank == 2 ? dims[0] * dims[1] : 0);
    free(dims);
    CASE("spent", aclnnNonzero(NULL, size, executor, stream));

    aclTensor *scalar = F(1);
    fill((float[]){2}, 4);
    OK(aclnnForeachDivScalarGetWorkspaceSize(L(x), scalar, L(F(2, 2)), &size, &executor));
    OK(aclnnForeachDivScalar(NULL, size, executor, stream));
    print("div", last, ACL_FLOAT, 4);

    aclTensor *rgb = U(2, 3);
    fill((uint8_t[]){200, 255, 0, 1, 2, 3}, 6);
    aclTensor *alpha = U(2, 1);
    fill((uint8_t[]){130, 255}, 2);
    OK(aclnnMrgbaCustomGetWorkSpaceSize(rgb, alpha, U(2, 3), &size, &executor));
    OK(aclnnMrgbaCustom(NULL, size, executor, stream));
    print("mrgba", last, ACL_UINT8, 6);

    const aclScalar *item = aclCreateScalar((int16_t[]){-2}, ACL_INT16);
    void *workspace;
    OK(aclnnEchoGetWorkspaceSize(
        aclCreateScalar((aclFloat16[]){0x3e00}, ACL_FLOAT16), aclCreateScalarList(&item, 1),
        aclCreateIntArray(DIMS(3, 4)), aclCreateFloatArray((float[]){5.5f}, 1),
        aclCreateBoolArray((bool[]){true, false}, 2), -7, 8.25f, 9.5, "BSND", NULL, F(12), &size,
        &executor));
    OK(aclrtMalloc(&workspace, size, ACL_MEM_MALLOC_HUGE_FIRST));
    CASE("small workspace", aclnnEcho(workspace, size - 1, executor, stream));
    OK(aclnnEcho(workspace, size, executor, stream));
    print("echo", last, ACL_FLOAT, 12);
}

static void *stranger(void *unused) {
    void *memory;
    CASE("no device", aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_FIRST));
    return unused;
}

static void *worker(void *wrong) {
    aclrtStream own;
    aclOpExecutor *each;
    uint64_t bytes;
    void *memory;
    int64_t two = 2;
    OK(aclrtSetDevice(0));
    OK(aclrtCreateStream(&own));
    OK(aclrtMalloc(&memory, 8, ACL_MEM_MALLOC_HUGE_FIRST));
    aclTensorList *x = L(aclCreateTensor(&two, 1, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, &two, 1, memory));
    for (int n = 1; n <= 200; n++) {
        float values[] = {n, 3.0f * n};
        aclScalar *divisor = aclCreateScalar(values, ACL_FLOAT);
        OK(aclrtMemcpyAsync(memory, 8, values, 8, ACL_MEMCPY_HOST_TO_DEVICE, own));
        OK(aclnnForeachDivScalarV2GetWorkspaceSize(x, divisor, x, &bytes, &each));
        OK(aclnnForeachDivScalarV2(NULL, bytes, each, own));
        OK(aclrtSynchronizeStream(own));
        OK(aclrtMemcpy(values, 8, memory, 8, ACL_MEMCPY_DEVICE_TO_HOST));
        OK(aclDestroyScalar(divisor));
        *(int *)wrong += values[0] != 1 || values[1] != 3;
    }
    OK(aclrtDestroyStream(own));
    return NULL;
}

static void threads(void) {
    pthread_t ids[4];
    int wrong[4] = {0};
    for (int n = 0; n < 4; n++) pthread_create(&ids[n], NULL, n ? worker : stranger, &wrong[n]);
    for (int n = 0; n < 4; n++) pthread_join(ids[n], NULL);
    CASE("threads", wrong[1] + wrong[2] + wrong[3]);
}

static void habits(void) {
    aclrtPhysicalMemProp prop = {ACL_MEM_HANDLE_TYPE_NONE, ACL_MEM_ALLOCATION_TYPE_PINNED,
                                 ACL_HBM_MEM_HUGE, {0, ACL_MEM_LOCATION_TYPE_DEVICE}, 0};
    size_t granularity, left, total;
    CASE("second init", aclInit(NULL));
    CASE("granularity", aclrtMemGetAllocationGranularity(
                            &prop, ACL_RT_MEM_ALLOC_GRANULARITY_RECOMMENDED, &granularity));
    OK(aclrtGetMemInfo(ACL_HBM_MEM, &left, &total));
    CASE("memory info", !(0 < left && left < total));
    CASE("null extents", !aclCreateTensor(NULL, 2, ACL_FLOAT, NULL, 0, ACL_FORMAT_ND, NULL, 0, last));
    OK(aclrtFree(last));
    CASE("double free", aclrtFree(last));
    printf("soc\t0\t%s\n", aclrtGetSocName());
    OK(aclrtResetDevice(0));
    CASE("destroy after reset", aclrtDestroyStream(stream));
}

int main(void) {
    OK(aclInit(NULL));
    OK(aclrtSetDevice(0));
    OK(aclrtCreateStream(&stream));
    error_tables();
    results();
    threads();
    habits();
    return 0;
}
